"""Readers of users' files, and model files."""
