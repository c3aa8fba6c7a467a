"""What is to be learned of each bag, apart from the bags themselves."""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, Protocol, Self

from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.labels import check_labels, encode_labels
from superbag.core.positive import default_positive
from superbag.core.tasks import REGRESSION_ADVICE

_MOST_FRACTIONAL_CLASSES = 20  # a few fractions may be grades, as in 0, 0.5 and 1
_ENOUGH_BAGS_TO_TELL = 10
_WRITTEN_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*")


class Targets(Protocol):
    """What a training set needs of its targets, be they classes or measurements."""

    @property
    def values(self) -> Array:
        """(N, K) numbers."""

    @property
    def strata(self) -> Array:
        """(N, S) flags, each of which folds should share evenly."""

    def __getitem__(self, chosen: Array) -> Self:
        """The targets of some of the bags."""


@dataclass(frozen=True, eq=False)
class ClassTargets:
    """One class per bag, or a 0/1 matrix of labels.

    Attributes
    ----------
    labels : array
        As the user gave them.
    names : tuple of str, optional
        The columns of a label matrix.
    """

    labels: Array
    names: tuple[str, ...] | None = None

    @classmethod
    def checked(cls, y: Any, n_bags: int) -> ClassTargets:
        """Refuse what are not classes. A DataFrame's columns name its labels."""
        labels = check_labels(y, n_bags)
        if labels.ndim == 2:
            return cls(labels, tuple(map(str, y.columns)) if hasattr(y, "columns") else None)
        targets = cls(labels)
        _check_are_classes(targets.classes, n_bags)
        return targets

    def __getitem__(self, chosen: Array) -> ClassTargets:
        return ClassTargets(self.labels[chosen], self.names)

    @cached_property
    def _encoded(self) -> tuple[Array, Array]:
        return encode_labels(self.labels)

    @property
    def classes(self) -> Array:
        """The sorted classes, or the numbers of a matrix's columns."""
        return self._encoded[0]

    @property
    def values(self) -> Array:
        return self._encoded[1]

    @property
    def strata(self) -> Array:
        return self.values

    @property
    def is_matrix(self) -> bool:
        return self.labels.ndim == 2

    @property
    def are_all_alike(self) -> bool:
        return bool((self.values == self.values[0]).all())

    @property
    def class_names(self) -> list[str]:
        return [str(name) for name in self.names or self.classes]

    @property
    def positive(self) -> int | None:
        """Of two classes, the position of the one that is positive unless a user chooses."""
        if self.is_matrix or len(self.classes) != 2:
            return None
        return default_positive(self.class_names, self.values.sum(axis=0))


def find_class(wanted: Any, classes: Array, names: list[str]) -> int | None:
    """The position of a class, given itself or its name: a command line has only text."""
    spellings = names if isinstance(wanted, str) else classes.tolist()
    if wanted in spellings:
        return spellings.index(wanted)
    return names.index(str(wanted)) if str(wanted) in names else None


def _check_are_classes(classes: Array, n_bags: int) -> None:
    are_mostly_unique = len(classes) > max(2, n_bags / 2)
    fractions = [label for label in classes if _is_fraction(label)]
    # Text such as "250.1" may be a code, so only its uniqueness speaks against it.
    are_many = len(classes) > _MOST_FRACTIONAL_CLASSES and not isinstance(classes[0], str)
    if fractions and (are_mostly_unique or are_many):
        raise InputError(
            f"The labels are continuous measurements, not classes: {n_bags} bags have {len(classes)} values, "
            f"such as {listed(fractions, 3)}. {REGRESSION_ADVICE}"
        )
    if are_mostly_unique and n_bags >= _ENOUGH_BAGS_TO_TELL:
        warnings.warn(
            f"Nearly every bag has its own class: {n_bags} bags have {len(classes)} classes. If the "
            "labels are measurements or ids, a classifier cannot learn them. For measurements, give "
            "task='regression'.",
            stacklevel=2,
        )


def _is_fraction(label: Any) -> bool:
    if isinstance(label, str):
        return _WRITTEN_FRACTION.fullmatch(label) is not None
    return isinstance(label, Real | Decimal) and not float(label).is_integer()
