"""Folders of arrays, pictures or documents."""
