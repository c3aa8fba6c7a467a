"""The targets of a survival task: how long each bag's patient was followed, and whether the event came."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.events import event_key, event_senses, look_like_events

_FEWEST_EVENTS = 2
_FORM = "an (n_bags, 2) table of time and event, or scikit-survival's records"
_ADVICE = "Give a column 'event', with 1 for an event and 0 for a censored time."


@dataclass(frozen=True, eq=False)
class SurvivalTargets:
    """``labels`` is (N, 2): the time, and 1 if the event came then or 0 if follow-up merely ended."""

    labels: Array
    names: tuple[str, ...] | None = None

    @classmethod
    def checked(cls, y: Any, n_bags: int) -> SurvivalTargets:
        """The two columns may come in either order. A named one of events is read as a file's is."""
        table, has_names = _as_table(y)
        if len(table) != n_bags:
            raise InputError(f"There are {n_bags} bags but {len(table)} times.")
        if (is_missing := table.isna().any(axis=1).to_numpy()).any():
            raise InputError(
                f"The time or event of bag {is_missing.argmax()} is missing. Leave such bags out."
            )
        times, events = table.iloc[:, 0], table.iloc[:, 1]
        if times.dtype == bool or (_are_events(times) and not _are_events(events)):
            times, events = events, times
        texts = events.astype(str)
        had_event = texts.map(
            event_senses(texts.unique(), str(events.name) if has_names else "event", _ADVICE)
        )
        labels = np.column_stack([_as_times(times), had_event.to_numpy(float)])
        return cls(labels, (str(times.name), "event") if has_names else None)

    def __getitem__(self, chosen: Array) -> SurvivalTargets:
        return SurvivalTargets(self.labels[chosen], self.names)

    @property
    def values(self) -> Array:
        return self.labels

    @property
    def truth(self) -> Array:
        return self.labels

    @property
    def times(self) -> Array:
        return self.labels[:, 0]

    @property
    def events(self) -> Array:
        return self.labels[:, 1] == 1

    @cached_property
    def strata(self) -> Array:
        """Early events, late events, and censored bags. ``deal_folds`` spreads each evenly."""
        is_early = self.times <= (np.median(self.times[self.events]) if self.events.any() else 0)
        return np.column_stack([self.events & is_early, self.events & ~is_early, ~self.events])

    def check_kind(self) -> None:
        self.check_vary()

    def check_vary(self) -> None:
        if (count := self.events.sum()) < _FEWEST_EVENTS:
            raise InputError(
                f"{count} of {len(self.labels):,} bags had the event, and it takes at least {_FEWEST_EVENTS} "
                "to learn a risk."
            )
        if self.events.all() and np.ptp(self.times) == 0:
            raise InputError("Every bag had its event at the same time, so there is nothing to learn.")


def _as_table(y: Any) -> tuple[pd.DataFrame, bool]:
    """And whether its columns have names."""
    if y is None:
        raise InputError(f"Times and events are required: {_FORM}.")
    has_names = hasattr(y, "columns") or getattr(getattr(y, "dtype", None), "names", None) is not None
    try:
        table = pd.DataFrame(y).infer_objects()
    except (TypeError, ValueError) as error:
        raise InputError(f"Expected {_FORM}. {error}") from error
    if table.shape[1] != 2:
        raise InputError(f"Expected {_FORM}; got the shape {np.shape(y)}.")
    if isinstance(y, np.ndarray) and has_names and table.iloc[:, 0].dtype == bool:
        table.columns = ["event", table.columns[1]]  # in those records True is the event, whatever its name
    return table, has_names


def _are_events(column: pd.Series) -> bool:
    return look_like_events({event_key(str(value)) for value in column.unique()})


def _as_times(column: pd.Series) -> Array:
    if column.dtype.kind == "M":
        raise InputError("The times are dates. Give the time from the start of follow-up, as a number.")
    if column.dtype.kind == "m":
        column = column / pd.Timedelta(days=1)
    times = pd.to_numeric(column, errors="coerce").to_numpy(float)
    if (is_odd := ~(np.isfinite(times) & (times >= 0))).any():
        bag = int(is_odd.argmax())
        raise InputError(f"The time of bag {bag} is {str(column.iloc[bag])!r}; expected a number from 0 up.")
    return times
