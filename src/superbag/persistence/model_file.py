"""Model files: a zip archive of a JSON document and ``.npy`` arrays. Opening one runs no code from it."""

from __future__ import annotations

import datetime
import json
import math
import warnings
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo, is_zipfile

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from superbag import __version__
from superbag.core import limits
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import FilePath, blaming, decoding
from superbag.core.outputs import MODEL, MODEL_DOCUMENT, check_replaceable
from superbag.core.resources import require_memory
from superbag.core.writing import atomic_path
from superbag.estimators.bag_estimator import BagEstimator
from superbag.estimators.model import BagModel, blank_bag
from superbag.estimators.registry import as_model
from superbag.persistence.migrations import upgrade
from superbag.persistence.schema import BY_TAG, Stored, stored_as

FORMAT_VERSION = 10
_MAX_DOCUMENT_BYTES = 256 * limits.MIB
# Values that JSON lacks, mostly labels: their type, how to write one as text, and how to read it.
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "datetime": (datetime.datetime, str, datetime.datetime.fromisoformat),
    "timestamp": (pd.Timestamp, str, pd.Timestamp),
}


def save_model(model: Pipeline | BagEstimator, path: FilePath, *, force: bool = False) -> None:
    """Write a fitted model, whole or not at all. The training bags' ids and groups are kept only as digests.

    Parameters
    ----------
    model
        From ``make_method``, or one of superbag's estimators. Fit it on what ``read_bags`` returns, as in
        ``make_method("auto").fit(data)``, for the file to keep the recipe.
    path
        Any name; ``.superbag`` is the usual extension.
    force : bool
        Replace a file that is no model.
    """
    estimator = as_model(model)[-1]
    if not isinstance(estimator, BagEstimator):
        raise InputError(
            f"Expected one of superbag's classifiers or regressors; got {type(estimator).__name__}."
        )
    try:
        check_is_fitted(estimator)
    except NotFittedError as error:
        raise InputError("The model is not fitted. Call its fit before saving it.") from error
    if not force:
        check_replaceable(Path(path).expanduser(), MODEL)
    encode = Encoder()
    state = encode(as_model(model).without_names() if isinstance(model, Pipeline) else model)
    document = {"format_version": FORMAT_VERSION, "written_by": __version__, "model": state}
    # Not compressed, so that no honest model can look like an archive bomb.
    with atomic_path(Path(path).expanduser()) as temporary, ZipFile(temporary, "w") as archive:
        archive.writestr(ZipInfo(MODEL_DOCUMENT), json.dumps(document, allow_nan=False))
        for number, array in enumerate(encode.arrays):
            with archive.open(ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load_model(path: FilePath) -> Any:
    """The model that :func:`save_model` or ``superbag train`` wrote, ready to predict.

    A file that is cut short, damaged, of another kind or of a newer format raises ``InputError``.
    """
    file = Path(path).expanduser()
    with blaming(path):
        _check_is_archive(file)
        with decoding("a superbag model"), ZipFile(file) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            limits.check_unpacked_size(file, unpacked)
            require_memory(unpacked, "Opening it", "Free some memory.")

            @cache
            def array(number: int) -> Array:
                with archive.open(f"{number}.npy") as member:
                    return np.lib.format.read_array(member, allow_pickle=False)

            model = decode(_read_model(archive), array)
            _try_out(as_model(model))
    return model


def _check_is_archive(file: Path) -> None:
    with file.open("rb") as stream:
        start = stream.read(2)
    if not b"PK".startswith(start):
        raise InputError("It is not a superbag model file. `superbag train` and save_model write those.")
    if not is_zipfile(file):
        raise InputError("It is truncated: the end of the file is missing. Copy it again, or train again.")


def _read_model(archive: ZipFile) -> Any:
    """The model's JSON values, in today's format."""
    if MODEL_DOCUMENT not in archive.namelist():
        raise InputError(f"It is a zip archive, but not a superbag model file: it lacks {MODEL_DOCUMENT}.")
    limits.check_count(archive.getinfo(MODEL_DOCUMENT).file_size, _MAX_DOCUMENT_BYTES, "bytes of JSON")
    document = json.loads(archive.read(MODEL_DOCUMENT))
    if document["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"It has the newer format version {document['format_version']}, from superbag "
            f"{document.get('written_by')}. This is superbag {__version__}, which reads up to version "
            f"{FORMAT_VERSION}. Upgrade superbag."
        )
    return upgrade(document["model"], document["format_version"])


def _try_out(model: BagModel) -> None:
    """Predict one bag, so that a file with missing or ill-fitting parts fails now, under its own name."""
    if not isinstance(model[-1], BagEstimator) or not isinstance(model.recipe_, dict | None):
        raise ValueError("it holds no classifier or regressor")
    limits.check_values(model.n_features_in_)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):  # zeros are unfamiliar
        model.prediction_table(*blank_bag(model))


class Encoder:
    """Call it on a model for JSON values, which refer to ``arrays`` by position."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._positions: dict[int, int] = {}

    def __call__(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return [self(item) for item in value]
        if kind is tuple:
            return {"type": "tuple", "items": self(list(value))}
        if kind is dict:
            return {"type": "dict", "items": [[self(key), self(item)] for key, item in value.items()]}
        if isinstance(value, np.generic):  # unlike a Python number, it decides the precision of a product
            return {"type": "scalar", "dtype": value.dtype.str, "value": self(value.item())}
        if isinstance(value, np.ndarray):
            return self._array(value)
        for tag, (known, write, _) in _AS_TEXT.items():
            if kind is known:
                return {"type": tag, "text": write(value)}
        return self._object(value)

    def _array(self, array: Array) -> dict[str, Any]:
        if array.dtype.hasobject:  # .npy would pickle it
            return {"type": "objects", "shape": list(array.shape), "items": self(array.ravel().tolist())}
        if id(array) not in self._positions:
            self._positions[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return {"type": "array", "number": self._positions[id(array)]}

    def _object(self, value: Any) -> dict[str, Any]:
        if (stored := stored_as(value)) is None:
            raise InputError(
                f"A model file cannot hold a {type(value).__qualname__}. It holds superbag's own scaler and "
                "estimators, with labels that are text, numbers or dates."
            )
        state = {name: getattr(value, attribute) for name, attribute in stored.state.items()}
        if not stored.is_estimator:
            return {"type": stored.tag, "state": self._each(state)}
        if isinstance(value, BagModel):
            # Without the settings of scikit-learn's Pipeline, which change between its releases.
            parameters, extras = {"steps": value.steps}, {}
        else:
            parameters = value.get_params(deep=False)
            known = {*parameters, *stored.state.values()}
            extras = {
                name: item for name, item in vars(value).items() if name not in known and name[0] != "_"
            }
        parts = {"parameters": parameters, "state": state, "extras": extras}
        return {"type": stored.tag} | {part: self._each(items) for part, items in parts.items()}

    def _each(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self(item) for name, item in values.items()}


def decode(state: Any, array: Callable[[int], Array]) -> Any:
    """Rebuild what :class:`Encoder` described. ``array`` gives the array at a position."""
    if isinstance(state, list):
        return [decode(item, array) for item in state]
    if not isinstance(state, dict):
        return state
    match state["type"]:
        case "tuple":
            return tuple(decode(state["items"], array))
        case "dict":
            return dict(decode(state["items"], array))
        case "scalar":
            return np.array(decode(state["value"], array), _scalar_type(state["dtype"]))[()]
        case "array":
            return array(state["number"])
        case "objects":
            return np.fromiter(decode(state["items"], array), object).reshape(state["shape"])
        case tag if tag in _AS_TEXT:
            return _AS_TEXT[tag][2](state["text"])
        case tag if tag in BY_TAG:
            parts = (
                {name: decode(item, array) for name, item in state.get(part, {}).items()}
                for part in ("parameters", "state", "extras")
            )
            return _rebuild(BY_TAG[tag], *parts)
        case tag:
            raise InputError(
                f"It holds a {str(tag)[:60]!r}, which this superbag does not know. Upgrade superbag."
            )


def _scalar_type(name: str) -> Any:
    dtype = np.dtype(name)
    return dtype if dtype.kind in "biufmM" else {"U": str, "S": bytes}[dtype.kind]


def _rebuild(
    stored: Stored, parameters: dict[str, Any], state: dict[str, Any], extras: dict[str, Any]
) -> Any:
    if odd := sorted(state.keys() ^ stored.state.keys()):
        raise ValueError(f"{stored.tag!r} {'has no' if odd[0] in state else 'lacks its'} {odd[0]!r}")
    attributes = {stored.state[name]: value for name, value in state.items()}
    if not stored.is_estimator:
        rebuilt = stored.kind(**attributes)
        if stored.is_sound is not None and not stored.is_sound(rebuilt):
            raise ValueError(f"the arrays of {stored.tag!r} do not fit together")
        return rebuilt
    if issubclass(stored.kind, BagModel) and (set(parameters) != {"steps"} or extras):
        raise ValueError("a model has no settings")
    rebuilt = stored.kind(**parameters)
    vars(rebuilt).update(attributes)
    for name, value in extras.items():
        if name in vars(rebuilt) or hasattr(stored.kind, name):
            raise ValueError(f"{name!r} is no fitted attribute of {stored.tag!r}")
        vars(rebuilt)[name] = value
    return rebuilt
