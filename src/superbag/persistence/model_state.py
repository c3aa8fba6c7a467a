"""A fitted model as JSON values and arrays, and back. Only the schema's classes are ever rebuilt."""

from __future__ import annotations

import datetime
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.estimators.model import BagModel
from superbag.persistence.schema import BY_CLASS, BY_TAG, Stored

# Values that JSON lacks, mostly labels: their type, how to write one as text, and how to read it.
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "datetime": (datetime.datetime, str, datetime.datetime.fromisoformat),
    "timestamp": (pd.Timestamp, str, pd.Timestamp),
}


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
        if (stored := BY_CLASS.get(type(value))) is None:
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
