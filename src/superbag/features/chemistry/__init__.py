"""Molecules as bags of conformers. Every module here needs RDKit, from the extra ``chem``."""

from importlib.util import find_spec

from superbag.core.errors import InputError

if find_spec("rdkit") is None:
    raise InputError("Molecules need RDKit: install superbag with its extra, 'superbag[chem]'.")
