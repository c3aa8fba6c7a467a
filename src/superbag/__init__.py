"""Multi-instance learning by class-to-bag distance."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from superbag.assessment.evaluating import evaluate
    from superbag.estimators.base import BagClassifier
    from superbag.estimators.class_to_bag.c2b import C2B
    from superbag.estimators.class_to_bag.isd import ISD
    from superbag.estimators.class_to_bag.m3i import M3I
    from superbag.estimators.kernel.kernel_c2b import KernelC2B
    from superbag.estimators.registry import make_method
    from superbag.estimators.regression.base import BagRegressor
    from superbag.estimators.scaling import BagScaler
    from superbag.persistence.model_file import load_model, save_model
    from superbag.readers.reading import read_bags

__version__ = "0.1.0"
__all__ = [
    "C2B",
    "ISD",
    "M3I",
    "BagClassifier",
    "BagRegressor",
    "BagScaler",
    "KernelC2B",
    "evaluate",
    "load_model",
    "make_method",
    "read_bags",
    "save_model",
]

# Imported on first use, so that the command line starts without NumPy.
_HOMES = {
    "C2B": "estimators.class_to_bag.c2b",
    "ISD": "estimators.class_to_bag.isd",
    "M3I": "estimators.class_to_bag.m3i",
    "BagClassifier": "estimators.base",
    "BagRegressor": "estimators.regression.base",
    "BagScaler": "estimators.scaling",
    "KernelC2B": "estimators.kernel.kernel_c2b",
    "evaluate": "assessment.evaluating",
    "load_model": "persistence.model_file",
    "make_method": "estimators.registry",
    "read_bags": "readers.reading",
    "save_model": "persistence.model_file",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'superbag' has no attribute {name!r}")
    return getattr(import_module(f"superbag.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
