"""A fitted model as JSON values and arrays, and back. Only the classes listed here are ever rebuilt."""

from __future__ import annotations

import dataclasses
import datetime
import math
from collections.abc import Callable
from decimal import Decimal
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from superbag.bags import Array, Bags
from superbag.errors import InputError
from superbag.gate import check_bags
from superbag.names import METHODS

# Files hold the tags, so a tag never changes; the class may move or be renamed.
_CLASSES = {
    **{name: f"{method.module}.{method.class_name}" for name, method in METHODS.items() if not method.fixed},
    "model": "model.BagModel",
    "scaler": "scaling.BagScaler",
    "bags": "bags.Bags",
    "bumps": "methods.decision.Bumps",
    "citation-vote": "baselines.citation.CitationVote",
    "class-distance": "methods.class_distance.ClassDistance",
    "class-pools": "baselines.class_neighbours.ClassPools",
    "forest": "methods.forest.Forest",
    "frame": "baselines.density.Frame",
    "head": "methods.similarities.Head",
    "landmark-ridge": "baselines.landmark_ridge.LandmarkRidge",
    "logistic-rule": "methods.decision.LogisticRule",
    "machines": "baselines.svm.Machines",
    "round": "baselines.mimlboost.Round",
    "similarity-model": "methods.similarities.SimilarityModel",
    "view": "methods.views.View",
    "weighted-bags": "baselines.set_kernel.WeightedBags",
}
_TAGS = {f"superbag.{home}": tag for tag, home in _CLASSES.items()}
# Without the settings of scikit-learn's Pipeline, which change between its releases.
_MODEL_STATE = {"steps", "recipe_", "label_names_", "training_bag_ids_"}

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
        kind = type(value)
        if (tag := _TAGS.get(f"{kind.__module__}.{kind.__qualname__}")) is None:
            raise InputError(
                f"A model file cannot hold a {kind.__qualname__}. It holds superbag's own scaler and "
                "estimators, with labels that are text, numbers or dates."
            )
        fitted = {}
        if isinstance(value, BaseEstimator):
            fields = value.get_params(deep=False)
            fitted = {
                name: item
                for name, item in vars(value).items()
                if name not in fields and not isinstance(getattr(kind, name, None), cached_property)
            }
        elif dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        else:
            fields = value._asdict()
        parts = {"fields": fields, "fitted": fitted}
        return {"type": tag} | {
            part: {name: self(item) for name, item in items.items() if tag != "model" or name in _MODEL_STATE}
            for part, items in parts.items()
        }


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
        case tag:
            fields, fitted = (
                {name: decode(item, array) for name, item in state[part].items()}
                for part in ("fields", "fitted")
            )
            return _rebuild(tag, fields, fitted)


def _scalar_type(name: str) -> Any:
    dtype = np.dtype(name)
    return dtype if dtype.kind in "biufmM" else {"U": str, "S": bytes}[dtype.kind]


def _rebuild(tag: str, fields: dict[str, Any], fitted: dict[str, Any]) -> Any:
    if tag not in _CLASSES:
        raise InputError(
            f"It holds a {str(tag)[:60]!r}, which this superbag does not know. Upgrade superbag."
        )
    module, _, name = _CLASSES[tag].rpartition(".")
    kind = getattr(import_module(f"superbag.{module}"), name)
    if tag == "model" and not {*fields, *fitted} <= _MODEL_STATE:
        raise ValueError("a model has no settings")
    rebuilt = kind(**fields)
    for attribute, value in fitted.items():
        is_taken = (
            attribute in fields or attribute.startswith("__") or callable(getattr(kind, attribute, None))
        )
        if is_taken or not isinstance(rebuilt, BaseEstimator):
            raise ValueError(f"{attribute!r} is no fitted attribute of {tag!r}")
        vars(rebuilt)[attribute] = value
    if tag in _IS_SOUND and not _IS_SOUND[tag](rebuilt):
        raise ValueError(f"the arrays of {tag!r} do not fit together")
    return rebuilt


def _are_sound_bags(bags: Bags) -> bool:
    try:
        check_bags(bags)
    except InputError:
        return False
    # Differences of extreme offsets would wrap around.
    in_range = 0 <= bags.offsets.min() <= bags.offsets.max() <= len(bags.instances)
    return bags.offsets.ndim == 1 and bags.offsets.dtype.kind == "i" and in_range


def _has_no_loop(forest: Any) -> bool:
    inner = np.flatnonzero(forest.features >= 0)
    return bool((forest.children[inner] > inner[:, None]).all())


# Compiled loops follow these stored indices without checking them.
_IS_SOUND: dict[str, Callable[[Any], bool]] = {
    "bags": _are_sound_bags,
    "class-pools": lambda pools: len(pools.Y) == len(pools.lifted),
    "forest": _has_no_loop,
}
