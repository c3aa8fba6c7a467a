"""AnnData's .h5ad files, through anndata: ``obs`` and one matrix, as a table with a row per cell."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from superbag.core import limits
from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import decoding, listed
from superbag.core.resources import require_memory
from superbag.readers.columns import Convention
from superbag.readers.formats.arrays import float_type
from superbag.readers.formats.cells_extra import import_from_cells
from superbag.readers.long_tables import bags_from_table
from superbag.readers.options import ReadOptions
from superbag.readers.tables.sources import frame_table
from superbag.readers.tables.table import Table

_X, _RAW, _SPATIAL = "X", "raw/X", "obsm/spatial"
_COPIES = 3  # of the dense matrix: by columns, by rows, and sorted into bags
_MOST_LISTED = 20


def read_h5ad(path: Path, options: ReadOptions) -> BagData:
    import h5py  # slow to import

    import_from_cells("anndata")
    with decoding("an AnnData file"), h5py.File(path, "r") as file:
        elements = _Elements(path, file)
        chosen = elements.choose(options.matrix or options.remembered("anndata").get("matrix", _X))
        obs = elements.obs()
        names, matrix = elements.features(chosen, len(obs))
        places = elements.places(len(obs)) if chosen != _SPATIAL else {}
    options.plan.recipe["anndata"] = {"matrix": chosen}
    _tell_of_matrix(chosen, list(elements.matrices), options)
    table, convention = _as_table(obs, places, names, matrix)
    return bags_from_table(table, options, convention)


class _Elements:
    """The parts of an open file. Each is read only when it is asked for."""

    def __init__(self, path: Path, file: Any) -> None:
        from superbag.readers.formats.hdf5 import own_items  # slow to import

        self._path, self._items = path, own_items(file)
        for parent in ("layers", "obsm", "raw"):
            children = own_items(self._items[parent]) if _is_group(self._items.get(parent)) else {}
            self._items |= {f"{parent}/{name}": item for name, item in children.items()}
        self.matrices = {
            key: item
            for key, item in self._items.items()
            if (key in (_X, _RAW) or key.startswith(("layers/", "obsm/")))
            and item.attrs.get("encoding-type") != "null"
        }
        if not _is_group(self._items.get("obs")):
            raise InputError(
                "It has no table 'obs' as anndata 0.7 and later write it. "
                "If it is AnnData, open it with anndata and write it again."
            )

    def choose(self, name: str) -> str:
        """The matrix's place in the file, such as obsm/X_pca for X_pca."""
        spellings = (name, f"layers/{name}", f"obsm/{name}", f"{name}/X")
        found = [name] if name in self.matrices else [key for key in spellings if key in self.matrices]
        if len(found) > 1:
            raise InputError(f"Say which of {listed(found)} is meant, with matrix=.")
        if not found:
            others = listed(self.matrices, _MOST_LISTED) or "none"
            raise InputError(f"No matrix {name!r} is stored in it; it has {others}. Choose with matrix=.")
        return found[0]

    def obs(self) -> pd.DataFrame:
        return self._read("obs")

    def features(self, key: str, n_cells: int) -> tuple[list[str], Array]:
        """Their names, and their values as a dense matrix that is stored by columns."""
        self._check_fits(key, n_cells)
        values = self._read(key)
        if isinstance(values, pd.DataFrame):
            names, values = list(map(str, values.columns)), values.to_numpy()
        elif key.startswith("obsm/"):
            names = [f"{key.removeprefix('obsm/')}[{column}]" for column in range(values.shape[-1])]
        else:
            names = self._var_names("raw/var" if key == _RAW else "var")
        if values.shape != (n_cells, len(names)) or values.dtype.kind not in "fiub" or not names:
            raise InputError(
                f"{key} has shape {values.shape} and type {values.dtype}; "
                f"expected real numbers for {n_cells:,} cells and {len(names):,} features."
            )
        if sparse.issparse(values):
            values.check_format(full_check=True)  # SciPy would follow a damaged index out of the array
            return names, values.astype(float_type(values.dtype), copy=False).toarray(order="F")
        return names, np.asfortranarray(values, float_type(values.dtype))

    def places(self, n_cells: int) -> dict[str, Array]:
        """Each cell's x and y, by the names of their columns."""
        if _SPATIAL not in self.matrices:
            return {}
        names, matrix = self.features(_SPATIAL, n_cells)
        return {"spatial[0]": matrix[:, 0], "spatial[1]": matrix[:, 1]} if len(names) >= 2 else {}

    def _var_names(self, key: str) -> list[str]:
        """Gene symbols often repeat. anndata tells them apart as TBCE and TBCE-1."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Variable names are not unique")
            genes = import_from_cells("anndata").AnnData(var=self._read(key)[[]])
        genes.var_names_make_unique()
        return list(genes.var_names)

    def _check_fits(self, key: str, n_cells: int) -> None:
        """By the size that the matrix has once it is dense."""
        item = self.matrices[key]
        if "column-order" in item.attrs:  # a DataFrame
            shape, dtype = (n_cells, len(item.attrs["column-order"])), np.dtype(float)
        elif _is_group(item):
            shape, dtype = item.attrs["shape"], self._parts(key)[f"{item.name}/data"].dtype
        else:
            shape, dtype = item.shape, item.dtype
        n_values = int(shape[0]) * int(shape[-1])
        what = f"{key}, of {shape[0]:,} cells and {shape[-1]:,} features,"
        smaller = [
            other for other in self.matrices if other.startswith("obsm/") and other not in (key, _SPATIAL)
        ]
        advice = (
            f"Take one of {listed(smaller)} with matrix=, or save fewer features."
            if smaller
            else "Save fewer features, or compute principal components and give matrix='X_pca'."
        )
        if n_values > limits.MAX_VALUES or shape[-1] > limits.MAX_COLUMNS:
            raise InputError(
                f"{what} is past the limit of {limits.MAX_VALUES:,} values in {limits.MAX_COLUMNS:,} "
                f"columns. {advice}"
            )
        require_memory(n_values * np.dtype(float_type(dtype)).itemsize * _COPIES, f"Reading {what}", advice)

    def _parts(self, key: str) -> dict[str, Any]:
        from superbag.readers.formats.hdf5 import own_datasets  # slow to import

        if key not in self._items:
            raise InputError(f"No {key!r} is stored in it.")
        return own_datasets(self._items[key])

    def _read(self, key: str) -> Any:
        n_bytes = sum(dataset.nbytes for dataset in self._parts(key).values())
        limits.check_unpacked_size(self._path, n_bytes)
        require_memory(n_bytes, f"Reading {key}", "Save fewer cells, or free some memory.")
        return import_from_cells("anndata.io").read_elem(self._items[key])


def _is_group(item: Any) -> bool:
    return hasattr(item, "keys")


def _tell_of_matrix(chosen: str, matrices: list[str], options: ReadOptions) -> None:
    trained = options.remembered("anndata").get("matrix", chosen)
    others = [key for key in matrices if key not in (chosen, _SPATIAL)]
    if trained != chosen:
        warnings.warn(f"These features are {chosen}, but the model's were {trained}.", stacklevel=2)
    elif others and options.matrix is None and options.recipe is None:
        options.plan.notes.append(f"The features are X. For one of {listed(others)}, give matrix=.")


def _as_table(
    obs: pd.DataFrame, places: dict[str, Array], names: list[str], matrix: Array
) -> tuple[Table, Convention]:
    """The columns of ``obs``, then the cells' names, their places and the features."""
    # scanpy users copy genes into obs to plot them. The feature keeps the plain name.
    obs = obs.rename(columns={name: f"obs/{name}" for name in obs.columns.intersection(names)})
    described = frame_table(obs.assign(obs_names=obs.index, **places).reset_index(drop=True))
    table = replace(
        described, names=[*described.names, *names], columns=[*described.columns, *map(pa.array, matrix.T)]
    )
    convention = Convention(
        instance=described.find("obs_names"),
        coordinates=described.find_all(places),
        features=range(len(described.names), len(table.names)),
    )
    return table, convention
