"""From covariates as users have them, with text and gaps, to columns of numbers. No label plays a part."""

from __future__ import annotations

import warnings
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from superbag.core.bags import Array
from superbag.core.covariates import named_columns
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.groups import Groups
from superbag.core.spelling import WHOLE_NUMBER, class_key, flag, is_missing

FORMS = LINES, CURVES, PRODUCTS = "lines", "curves", "products"  # each has the columns of those before it

_MOST_CODES = 10  # text with more different numbers than this is a measurement
_MOST_LEVELS, _FEWEST_GROUPS_OF_A_LEVEL = 100, 2  # a level of one patient teaches nothing, and may be a name
_TAIL = 0.01  # of the values at each end. An outlier counts as lying half their range beyond the others
_KNOTS = (0.25, 0.5, 0.75)
_MOST_CROSSED = 12  # columns, of which each pair has a product
_FURTHER_SCALE = 0.5  # of curves and products, which a ridge then holds back more than the lines


class Measurement(NamedTuple):
    """A covariate of numbers. A missing one counts as the median and, if training had any, gets a flag."""

    name: str
    median: float
    low: float
    high: float
    knots: Array
    has_gaps: bool

    @classmethod
    def fit(cls, name: str, values: Array) -> Measurement:
        known = values[~np.isnan(values)]
        low, high = np.quantile(known, [_TAIL, 1 - _TAIL], method="inverted_cdf")
        if low == high:  # a rare flag
            low, high = known.min(), known.max()
        knots = np.unique(np.quantile(known, _KNOTS, method="inverted_cdf"))
        ends = float(low - (high - low) / 2), float(high + (high - low) / 2)
        inner = knots[(low < knots) & (knots < high)]
        return cls(name, float(np.median(known)), *ends, inner, len(known) < len(values))

    def lines(self, cells: pd.Series) -> Array:
        values = _numbers(cells)
        return np.column_stack([self._filled(values), *([np.isnan(values)] if self.has_gaps else [])])

    def curves(self, cells: pd.Series) -> Array:
        return abs(self._filled(_numbers(cells))[:, None] - self.knots)

    def _filled(self, values: Array) -> Array:
        return np.where(np.isnan(values), self.median, values).clip(self.low, self.high)


class Category(NamedTuple):
    """A covariate of words, with a flag for each level. Being missing is the level ""."""

    name: str
    levels: tuple[str, ...]
    shares: Array

    @classmethod
    def fit(cls, name: str, keys: pd.Series, groups: Groups) -> Category:
        n_groups = pd.Series(groups.of).groupby(keys.to_numpy()).nunique()
        common = n_groups[n_groups >= _FEWEST_GROUPS_OF_A_LEVEL].nlargest(_MOST_LEVELS)
        levels = tuple(sorted(map(str, common.index)))
        return cls(name, levels, np.array([np.mean(keys == level) for level in levels]))

    def lines(self, cells: pd.Series) -> Array:
        """A level that training lacked gets the mean of the others."""
        return np.where(self.knows(cells)[:, None], self._flags(cells), self.shares)

    def curves(self, cells: pd.Series) -> Array:
        return np.empty((len(cells), 0))

    def knows(self, cells: pd.Series) -> Array:
        return np.asarray(self._flags(cells).any(axis=1))

    def _flags(self, cells: pd.Series) -> Array:
        return _keys(cells).to_numpy()[:, None] == np.array(self.levels, object)


class Encoding(NamedTuple):
    """Centred columns. Numbers have the deviation 1, and so has a flag that half of the bags have."""

    covariates: tuple[Measurement | Category, ...]
    means: dict[str, Array]
    units: dict[str, Array]

    @classmethod
    def fit(cls, table: pd.DataFrame, groups: Groups) -> Encoding:
        covariates = tuple(_kind_of(str(name), cells, groups) for name, cells in table.items())
        encoding = cls(covariates, {}, {})
        for form in FORMS:
            values = encoding._raw(form, table)
            is_flag, deviations = np.isin(values, (0, 1)).all(axis=0), values.std(axis=0)
            encoding.means[form] = values.mean(axis=0)
            units = np.where(is_flag & (form == LINES), 1 / 2, np.maximum(deviations, form == PRODUCTS))
            units[np.ptp(values, axis=0) == 0] = np.inf  # what training never varied has no say
            encoding.units[form] = units if form == LINES else units / _FURTHER_SCALE
        return encoding

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(covariate.name for covariate in self.covariates)

    def __call__(self, table: pd.DataFrame | None, form: str) -> Array:
        table = named_columns(table, self.names)
        return np.hstack([self._standard(each, table) for each in FORMS[: FORMS.index(form) + 1]])

    def warn_of_new_levels(self, table: pd.DataFrame | None) -> None:
        table = named_columns(table, self.names)
        for covariate in self.covariates:
            if not isinstance(covariate, Category):
                continue
            cells = table[covariate.name]
            if len(new := cells[~covariate.knows(cells) & (_keys(cells) != "")]):
                warnings.warn(
                    f"The covariate {covariate.name!r} has the values {listed(new.unique())}, which training "
                    f"lacked or had only once. They count as an average of {listed(covariate.levels)}.",
                    stacklevel=2,
                )

    def _standard(self, form: str, table: pd.DataFrame) -> Array:
        return (self._raw(form, table) - self.means[form]) / self.units[form]

    def _raw(self, form: str, table: pd.DataFrame) -> Array:
        if form == PRODUCTS:
            lines = self._standard(LINES, table).T
            pairs = combinations(lines, 2) if len(lines) <= _MOST_CROSSED else ()
            return np.column_stack([np.empty((len(table), 0)), *(first * second for first, second in pairs)])
        parts = [(each.lines if form == LINES else each.curves)(table[each.name]) for each in self.covariates]
        return np.hstack(parts, dtype=float)


def _kind_of(name: str, cells: pd.Series, groups: Groups) -> Measurement | Category:
    if cells.dtype.kind in "mM":
        raise InputError(f"The covariate {name!r} holds dates or durations. Give a number, such as an age.")
    keys = _keys(cells)
    if (keys == "").all():
        return Category(name, (), np.empty(0))
    numbers = pd.to_numeric(cells.astype(object), errors="coerce")
    n_different = numbers.nunique()
    is_measured = n_different > max(_MOST_CODES, keys.nunique() / 2)
    if cells.dtype.kind in "fiub" or is_measured:
        return Measurement.fit(name, _numbers(cells))
    return Category.fit(name, keys, groups)


def _numbers(cells: pd.Series) -> Array:
    if cells.dtype.kind in "fiub":
        values = cells.to_numpy(float, na_value=np.nan)
        is_odd = np.isinf(values)
    else:
        keys = _keys(cells)
        values = pd.to_numeric(keys, errors="coerce").to_numpy(float)
        is_odd = ~np.isfinite(values) & (keys != "").to_numpy()
    if is_odd.any():
        raise InputError(
            f"The covariate {cells.name!r} holds numbers, but also {listed(cells[is_odd].unique())}. "
            "Write a number there, or leave the cell empty."
        )
    return values


def _keys(cells: pd.Series) -> pd.Series:
    codes, values = pd.factorize(cells.astype(object))
    return pd.Series(np.array([*map(_key, values), ""], object)[codes], cells.index, object)


def _key(value: Any) -> str:
    """What the spellings of a value have in common: Male and male, 2 and 2.0, yes and 1."""
    text = str(value).strip()
    if is_missing(text):
        return ""
    if whole := WHOLE_NUMBER.fullmatch(text):
        return str(int(whole[1]))
    return class_key(text) if flag(text) is None else str(flag(text))
