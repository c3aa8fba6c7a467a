"""The scikit-learn-style estimators, and the table of their names."""

import lazy_loader

# The names in __init__.pyi are imported on first use, so that listing the methods loads no numerical code.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
