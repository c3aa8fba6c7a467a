"""Multi-instance learning by class-to-bag distance."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from superbag.io.model_file import load_model, save_model
    from superbag.methods.c2b import C2B
    from superbag.methods.isd import ISD
    from superbag.methods.kernel_c2b import KernelC2B
    from superbag.methods.m3i import M3I
    from superbag.names import make_method
    from superbag.reading import read_bags
    from superbag.scaling import BagScaler

__version__ = "0.1.0"
__all__ = [
    "C2B",
    "ISD",
    "M3I",
    "BagScaler",
    "KernelC2B",
    "load_model",
    "make_method",
    "read_bags",
    "save_model",
]

# Imported on first use, so that the command line starts without NumPy.
_HOMES = {
    "C2B": "methods.c2b",
    "ISD": "methods.isd",
    "M3I": "methods.m3i",
    "BagScaler": "scaling",
    "KernelC2B": "methods.kernel_c2b",
    "load_model": "io.model_file",
    "make_method": "names",
    "read_bags": "reading",
    "save_model": "io.model_file",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'superbag' has no attribute {name!r}")
    return getattr(import_module(f"superbag.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
