"""An MLflow model with a model file of version 1 imports this path when it loads."""

from superbag.core.errors import InputError

__all__ = ["InputError"]
