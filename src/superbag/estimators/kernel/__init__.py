"""Kernel C2B and ``auto``, the recommended methods."""
