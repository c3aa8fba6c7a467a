"""Only here for ``model_file``."""
