"""Model files and their format versions."""
