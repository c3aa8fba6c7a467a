"""Follow-up in a table: which columns hold the time and the event, and what each bag's are."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.events import event_key, event_senses, look_like_events
from superbag.core.files import listed
from superbag.core.spelling import is_missing, name_key
from superbag.readers import known_names
from superbag.readers.columns import Columns
from superbag.readers.grouping import Grouping
from superbag.readers.options import ReadOptions, as_names
from superbag.readers.plan import USUAL_NAME, Role
from superbag.readers.tables.headers import is_number
from superbag.readers.tables.table import numbers_in
from superbag.tasks import REGRESSION, SURVIVAL

EVENTS = "events"  # the part of a recipe that says what each value of the event's column means
_ADVICE = "Name the values that do with event_values=. All others then count as censored."
_MOST_SPELLINGS = 12  # of an event
_MOSTLY = 0.9  # of the censored bags: if so many lack a time, it stands in another column


def _key(name: str) -> str:
    return re.sub(r"[()\[\]]", "", name_key(name))


def is_named_like_a_time(name: str) -> bool:
    return bool(re.fullmatch(f"{known_names.FOLLOW_UPS}|{known_names.TIMES}", _key(name)))


def is_named_like_an_event(name: str) -> bool:
    return bool(re.fullmatch(known_names.EVENTS, _key(name)))


def is_named_like_an_outcome(name: str, values: Array) -> bool:
    """Of a column of numbers. Survivin is a marker, and no event has many values."""
    is_event = is_named_like_an_event(name) and np.isin(values[~np.isnan(values)], (0, 1, 2)).all()
    return bool(is_event) or is_named_like_a_time(name)


def _spellings(texts: Array) -> list[str]:
    return [text for text in pd.unique(texts) if not is_missing(text)]


def _holds_events(texts: Array) -> bool:
    return len(spellings := _spellings(texts)) <= _MOST_SPELLINGS and look_like_events(spellings)


def _holds_times(texts: Array) -> bool:
    return not _holds_events(texts) and any(map(is_number, _spellings(texts)))


def _event_columns(columns: Columns, among: Iterable[int]) -> list[int]:
    table = columns.table
    return [c for c in among if is_named_like_an_event(table.names[c]) and _holds_events(table.texts(c))]


def follow_outcome_names(columns: Columns, options: ReadOptions) -> None:
    """Unless the options or the recipe name both: the one time and the one event that have usual names."""
    table, named = columns.table, list(columns[Role.LABEL])
    if options.task != SURVIVAL or len(named) > 1 or not options.labelled:
        return
    times = [
        c for c in columns.free() if is_named_like_a_time(table.names[c]) and _holds_times(table.texts(c))
    ]
    events = _event_columns(columns, columns.free())
    if named and _holds_times(table.texts(named[0])):
        times = named
    elif named:
        events = named
    if len(times) != 1 or len(events) != 1:
        raise columns.ask_for("the time and the event", Role.LABEL)
    columns.give([*times, *events], Role.LABEL, USUAL_NAME)


def refuse_censored_times(columns: Columns, grouping: Grouping, options: ReadOptions) -> None:
    """A censored time is only a lower bound. Regressed, it teaches a model who was enrolled late."""
    table, labels = columns.table, columns[Role.LABEL]
    if options.task != REGRESSION or not options.is_training_data:
        return
    times = [c for c in labels if is_named_like_a_time(table.names[c]) and _holds_times(table.texts(c))]
    kept = table.find_all(as_names(options.keep_columns))
    unused = [c for c in (*labels, *columns.free(), *columns[Role.FEATURE]) if c not in kept] if times else []
    for column in _event_columns(columns, unused):
        if (values := grouping.common_values(table, column)) is not None and values.nunique() > 1:
            time, event = columns.names([times[0], column])
            raise InputError(
                f"Column {event!r} seems to say which of the times in {time!r} are censored. A regression "
                f"would take those for measured. Give task='survival' and label_columns={[time, event]}. If "
                f"no time is censored, give ignore_columns={[event]}."
            )


def bag_follow_up(
    cells: Mapping[str, Array], grouping: Grouping, options: ReadOptions
) -> tuple[Array, str, str]:
    """(N, 2) times and events, with NaN where one is missing; and what the two are called.

    Of two columns of times, as days_to_death and days_to_last_follow_up, the first that is filled counts.
    """
    if len(cells) not in (2, 3):
        raise InputError(
            f"Survival takes a time and an event, but the labels are {listed(cells)}. "
            "Name both with label_columns=."
        )
    # The last column is the event, unless it holds times and another does not.
    event = next((name for name in reversed(list(cells)) if not _holds_times(cells[name])), list(cells)[-1])
    first, *second = names = [name for name in cells if name != event]
    times = _times(first, cells[first], grouping, options)
    for name in second:
        times = np.where(np.isnan(times), _times(name, cells[name], grouping, options), times)
    senses = _senses(event, _spellings(cells[event]), options)
    events = _one_each(event, pd.Series(cells[event]).map(senses).to_numpy(float), cells[event], grouping)
    if (events == 0).any() and np.isnan(times[events == 0]).mean() >= _MOSTLY:
        raise InputError(
            f"The censored bags have no time in {listed(names)}, and leaving them out would bias the model. "
            "Name the column of their last follow-up too, in label_columns=."
        )
    if options.labelled:
        happened = sorted(text for text, sense in senses.items() if sense)
        note = f"The time is {listed(names)}. The event is {listed(happened) or 'in no row'} in {event!r}."
        if not any(each.startswith("The time is") for each in options.plan.notes):
            options.plan.notes.append(f"{note} For other values, give event_values=.")
    return np.column_stack([times, events]), "time" if second else first, event


def _times(name: str, texts: Array, grouping: Grouping, options: ReadOptions) -> Array:
    values, is_bad = numbers_in(pa.array(texts, pa.large_string()), options.decimal or ".")
    is_negative = values < 0
    if (is_odd := is_bad | np.isinf(values) | (is_negative & (not options.skip_bad))).any():
        row = int(is_odd.argmax())
        advice = " To leave out such bags, give skip_bad=." if is_negative[row] else ""
        raise InputError(
            f"Bag {grouping.bag_of(row)!r} has {texts[row][:60]!r} in column {name!r}, but a time is a "
            f"number from 0 up, counted from the start of follow-up.{advice}"
        )
    return _one_each(name, np.where(is_negative, np.nan, values), texts, grouping)


def _one_each(name: str, values: Array, texts: Array, grouping: Grouping) -> Array:
    """No rule joins rows that disagree: the time of one does not go with the event of another."""
    by_bag = pd.Series(values).groupby(grouping.owners)
    if (is_torn := by_bag.max() > by_bag.min()).any():
        bag = int(is_torn.argmax())
        raise InputError(
            f"The rows of bag {str(grouping.bag_ids[bag])!r} disagree in column {name!r}: "
            f"{listed(_spellings(texts[grouping.owners == bag]), 4)}. Give each bag one time and one event."
        )
    return by_bag.max().to_numpy()


def _senses(name: str, spellings: Collection[str], options: ReadOptions) -> dict[str, bool]:
    """By the option; else as in training, if the column and its values are the same; else by themselves."""
    trained, keys = options.remembered(EVENTS), {text: event_key(text) for text in spellings}
    if named := [event_key(value) for value in as_names(options.event_values)]:
        if options.recipe is None and (absent := set(named) - set(keys.values())):
            raise InputError(
                f"event_values= names {listed(sorted(absent))}, but {name!r} holds {listed(spellings)}."
            )
        senses = {text: key in named for text, key in keys.items()}
    elif trained.get("column") == _key(name) and set(keys.values()) <= trained["senses"].keys():
        senses = {text: trained["senses"][key] for text, key in keys.items()}
    else:
        senses = event_senses(spellings, name, _ADVICE)
    options.plan.recipe[EVENTS] = {
        "column": _key(name),
        "senses": {keys[text]: senses[text] for text in senses},
    }
    return senses
