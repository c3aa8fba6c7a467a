"""Rules for estimators' parameters, declared in a table and checked at ``fit``."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from superbag.core.errors import InputError


class Rule(NamedTuple):
    expected: str
    holds: Callable[[Any], bool]


def _is_positive(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and float(value) > 0


def _is_grid(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray) and len(value) > 0 and all(map(_is_positive, value))


def _is_class_weight(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(_is_positive(weight) and np.isfinite(weight) for weight in value.values())
    return isinstance(value, str) and value == "balanced"


def at_least(minimum: int) -> Rule:
    return Rule(f"an integer of at least {minimum}", lambda v: isinstance(v, Integral) and int(v) >= minimum)


def up_to(maximum: float) -> Rule:
    return Rule(f"a number above 0 and at most {maximum}", lambda v: _is_positive(v) and v <= maximum)


def one_of(*options: str) -> Rule:
    return Rule(f"one of {', '.join(map(repr, options))}", lambda v: isinstance(v, str) and v in options)


def optional(rule: Rule) -> Rule:
    return Rule(f"None or {rule.expected}", lambda v: v is None or rule.holds(v))


POSITIVE = Rule("a positive number", _is_positive)
GRID = Rule("a positive number, or a list of them to choose from", lambda v: _is_positive(v) or _is_grid(v))
SEED = optional(at_least(0))
CLASS_WEIGHT = optional(Rule("'balanced' or a dict from classes to positive numbers", _is_class_weight))
FLAG = Rule("True or False", lambda v: isinstance(v, bool | np.bool_))


def check_parameters(estimator: Any, rules: Mapping[str, Rule]) -> None:
    """Hold each of the estimator's parameters that has a rule to it."""
    for name, value in estimator.get_params(deep=False).items():
        if name in rules and not rules[name].holds(value):
            raise InputError(
                f"{type(estimator).__name__}: {name} must be {rules[name].expected}; got {value!r}."
            )


def as_grid(value: Any) -> list[float]:
    """The candidates of a parameter that follows the ``GRID`` rule."""
    return [float(candidate) for candidate in np.atleast_1d(value)]
