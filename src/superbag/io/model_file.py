"""An MLflow model with a model file of version 1 imports this path when it loads."""

from superbag.persistence.model_file import load_model

__all__ = ["load_model"]
