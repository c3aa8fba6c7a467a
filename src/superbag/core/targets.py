"""Class labels: their checks, their (N, K) matrix, and which of two classes is the positive one."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from scipy import sparse

from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.spelling import class_key, flag

_YES = re.compile(r"\+?1(\.0*)?|true|yes|t|y|pos|positive|\+")
_NO = re.compile(r"0(\.0*)?|-1(\.0*)?|false|no|n|-")
_CONTROL_WORDS = frozenset(
    {
        *("absent", "background", "baseline", "benign", "control", "controls", "ctl", "ctr", "ctrl"),
        *("decoy", "decoys", "hc", "healthy", "inactive", "inactives", "inert", "mock", "neg", "negative"),
        *("negatives", "none", "normal", "normals", "other", "others", "placebo", "reference", "sham"),
        *("unaffected", "untreated", "vehicle", "well", "wild", "wildtype", "wt"),
    }
)
_NEGATING_WORDS = ("no", "non", "not", "without")
_NEGATING_PREFIXES = (*_NEGATING_WORDS, "un", "in", "ab")
NOT = "not "  # before a lone label, it names the bags that lack it
REGRESSION_ADVICE = "To predict how much, give task='regression'; or turn them into classes by a threshold."
_MOST_FRACTIONAL_CLASSES = 20  # a few fractions may be grades, as in 0, 0.5 and 1
_ENOUGH_BAGS_TO_TELL = 10
_WRITTEN_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*")


def check_labels(y: Any, n_bags: int) -> Array:
    """Return ``y`` as 1-D labels or an (N, K) 0/1 matrix. A single column counts as 1-D labels.

    A matrix may have gaps, for labels that a bag was not tested for. It then holds floats, with NaN in those.
    """
    if y is None:
        raise InputError("Labels are required: one per bag, or an (n_bags, n_labels) 0/1 matrix.")
    try:
        labels = y.toarray() if sparse.issparse(y) else np.asarray(y)
    except ValueError as error:
        raise InputError(
            "Label lists of unequal length: give an (n_bags, n_labels) 0/1 matrix (see MultiLabelBinarizer). "
            "If they label the instances, give one label for each bag, such as their maximum."
        ) from error
    if labels.dtype.kind == "U" and labels.ndim == 1 and not all(isinstance(label, str) for label in y):
        labels = np.array(list(y), dtype=object)  # NumPy would turn 1 and NaN into text
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim not in (1, 2):
        raise InputError(f"Labels have shape {labels.shape}; expected (n_bags,) or (n_bags, n_labels).")
    if len(labels) != n_bags:
        raise InputError(f"There are {n_bags} bags but {len(labels)} labels.")
    missing = pd.isna(labels)
    if np.ma.isMaskedArray(y):
        missing = missing | np.ma.getmaskarray(y).reshape(labels.shape)
    if (is_unlabelled := missing if labels.ndim == 1 else missing.all(axis=1) & missing.any(axis=1)).any():
        raise InputError(f"The label of bag {is_unlabelled.argmax()} is missing.")
    labels = np.where(missing, 0, labels) if missing.any() else labels
    if labels.ndim == 2 and (odd := (labels != 0) & (labels != 1)).any():
        bag, column = np.argwhere(odd)[0]
        raise InputError(
            f"A label matrix holds 0 and 1 only, but bag {bag} has {labels[bag, column]}. "
            "For several measurements, give task='regression'."
        )
    return np.where(missing, np.nan, labels.astype(float)) if missing.any() else labels


def warn_of_labels_per_instance(shape: tuple[int, ...], bag_sizes: Array) -> None:
    """For labels whose columns have no names. In bags of one size, instance labels look like a matrix."""
    if len(shape) == 2 and shape[1] > 1 and (bag_sizes == shape[1]).all():
        warnings.warn(
            f"Every bag has {shape[1]} instances and {shape[1]} labels, which count as {shape[1]} separate "
            "labels of the bag. If they label its instances, give one label for each bag, such as their "
            "maximum. If not, name the labels, by a DataFrame's columns or a file's 'label_names'.",
            stacklevel=4,
        )


def encode_labels(labels: Array) -> tuple[Array, Array]:
    """The sorted classes of checked labels, and the (N, K) boolean matrix ``Y`` of both papers."""
    if labels.ndim == 2:
        return np.arange(labels.shape[1]), np.asarray(labels == 1)
    codes, classes = pd.factorize(labels, sort=True)
    return np.asarray(classes, dtype=labels.dtype), codes[:, None] == np.arange(len(classes))


def per_class(decision: Array) -> Array:
    """A column of scores for each class, also where there are two."""
    return np.column_stack([-decision, decision]) if decision.ndim == 1 else decision


def default_positive(names: Sequence[str], counts: Array | None = None) -> int:
    """Its position: 1, true or yes; else the class opposite a control; else the rarer; else the second.

    >>> [default_positive(names) for names in (["case", "control"], ["active", "inactive"], ["a", "b"])]
    [0, 0, 1]
    """
    if (marked := _marked_positive(names)) is not None:
        return marked
    return 0 if counts is not None and counts[0] < counts[1] else 1


def _marked_positive(names: Sequence[str]) -> int | None:
    keys = [name.strip().casefold() for name in names]
    first, second = ("".join(_words(key)) for key in keys)
    for marks_positive in (
        [_YES.fullmatch(key) is not None for key in keys],
        [not is_control(key) for key in keys],
        [not _negates(first, second), not _negates(second, first)],
        [not _starts_with_negation(key) for key in keys],
        [not key.endswith("-") for key in keys],  # HER2-
    ):
        if sum(marks_positive) == 1:
            return marks_positive.index(True)
    return None


def is_control(name: str) -> bool:
    """Whether a class is called what controls usually are."""
    key = name.strip().casefold()
    has_word = not _CONTROL_WORDS.isdisjoint(_words(key)) and not _starts_with_negation(key)
    return has_word or _NO.fullmatch(key) is not None


def _words(key: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", key)


def _starts_with_negation(key: str) -> bool:
    return len(words := _words(key)) > 1 and words[0] in _NEGATING_WORDS


def _negates(name: str, other: str) -> bool:
    return any(name == prefix + other for prefix in _NEGATING_PREFIXES)


class Targets(Protocol):
    """What is to be learned of each bag, be it classes or numbers."""

    @property
    def labels(self) -> Array:
        """In the form of the user's ``y``."""

    @property
    def names(self) -> tuple[str, ...] | None:
        """Of its columns, if the user named them."""

    @property
    def values(self) -> Array:
        """(N, K) flags or numbers."""

    @property
    def truth(self) -> Array:
        """The same as the metrics take them, with NaN where a value is unknown."""

    @property
    def strata(self) -> Array:
        """(N, S) flags, each of which folds should share evenly."""

    def __getitem__(self, chosen: Array) -> Self:
        """The targets of some of the bags."""

    def check_kind(self) -> None:
        """Refuse what was meant for another task."""

    def check_vary(self) -> None:
        """Refuse targets from which nothing can be learned."""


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
        targets = cls.named(y, n_bags)
        targets.check_kind()
        return targets

    @classmethod
    def named(cls, y: Any, n_bags: int) -> ClassTargets:
        labels = check_labels(y, n_bags)
        has_names = labels.ndim == 2 and hasattr(y, "columns")
        return cls(labels, tuple(map(str, y.columns)) if has_names else None)

    @staticmethod
    def has_gaps_in(y: Any) -> bool:
        """Of a user's ``y``, before the number of bags is known."""
        n_bags = y.shape[0] if getattr(y, "shape", ()) else len(y) if isinstance(y, list | tuple) else None
        return n_bags is not None and ClassTargets(check_labels(y, n_bags)).has_gaps

    def check_kind(self) -> None:
        if not self.is_matrix:
            _check_are_classes(self.classes, len(self.labels))

    def check_vary(self) -> None:
        if self.are_all_alike:
            label = self.labels[:1].tolist()[0]
            raise InputError(f"Every bag has the same label, {label!r}: a single class is too few.")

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
    def has_gaps(self) -> bool:
        """Whether some bags were not tested for some labels. ``values`` has False there."""
        return self.is_matrix and bool(pd.isna(self.labels).any())

    @property
    def truth(self) -> Array:
        return self.labels if self.has_gaps else self.values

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

    @property
    def named_positive(self) -> int | None:
        """Of two classes, the position of the one whose name marks it as positive, as in active and inert."""
        if self.positive is None:
            return None
        marked = _marked_positive(self.class_names)
        is_counted_from_one = marked == 0 and self.class_names[0][:1].isdecimal()  # 1 and 2 go either way
        return None if is_counted_from_one else marked


def find_class(wanted: Any, classes: Array, names: list[str]) -> int | None:
    """The position of a class, given itself or its name: a command line has only text."""
    spellings = names if isinstance(wanted, str) else classes.tolist()
    if wanted in spellings:
        return spellings.index(wanted)
    return names.index(str(wanted)) if str(wanted) in names else None


def position_among(name: str, own: Sequence[str], given: list[str]) -> int | None:
    """Of one of the ``given`` classes: by its name; in another case or spacing; or as 1.0 and yes are 1."""
    are_flags = all(flag(each) is not None for each in (*own, *given))
    # A model of 0 and 1 may meet -1 and 1; but beside 0, -1 is a class of its own.
    are_flags &= len(set(map(flag, given))) == len(given)
    for key in (str, class_key, _as_number, *([flag] if are_flags else [])):
        if len(found := [k for k, known in enumerate(own) if key(known) == key(name)]) == 1:
            return found[0]
    return None


def _as_number(name: str) -> float | str:
    try:
        return float(name)
    except ValueError:
        return name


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
