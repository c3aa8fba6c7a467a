"""Which column and which rows of a label or split file speak of which bags."""

from __future__ import annotations

import os
import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from superbag.core.bags import Array
from superbag.core.files import listed
from superbag.core.spelling import is_missing
from superbag.features.pictures import PICTURE_SUFFIXES
from superbag.readers import known_names
from superbag.readers.columns import Columns
from superbag.readers.grouping import Grouping
from superbag.readers.tables.headers import is_number
from superbag.readers.tables.table import Table

# A bag's own id loses only these: "case.A" and "case.B" are two bags.
_FILE_SUFFIXES = {
    *PICTURE_SUFFIXES,
    ".npy",
    ".npz",
    ".h5",
    ".hdf5",
    ".pt",
    ".fcs",
    ".svs",
    ".ndpi",
    ".mrxs",
    ".txt",
    ".md",
}
_ANY_SUFFIX = re.compile(r"\.([A-Za-z][A-Za-z0-9]{1,6}|0+)$")  # the zeros of 7.0 too
_SEPARATOR = re.compile(r"[-_. ]")
_MADE_DOTS = re.compile(r"[^\w/]")  # by R, which also puts an X before a first digit
_ZEROS_OR_X = re.compile(r"(?:^x(?=\d)0*|(?<!\d)0+)(?=\d)")
_AMBIGUOUS = _ABSENT = -1


def _as_path(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\\", "/")


def _tails(path: str) -> list[str]:
    """The path, and then without more and more of its folders."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _with_fewer_suffixes(path: str) -> Iterator[str]:
    yield path
    while _ANY_SUFFIX.search(path):  # as of slide.ome.tiff
        yield (path := _ANY_SUFFIX.sub("", path))


def _loosely(text: str) -> str:
    """Without what a spreadsheet, R or a typist changes in an id: case, leading zeros and punctuation."""
    return _ZEROS_OR_X.sub("", _MADE_DOTS.sub(".", text.casefold()))


class Match(NamedTuple):
    """Rows of a table, and the bag of each. With ``is_by_start``, an id may stand for several bags."""

    column: int
    rows: Array
    bags: Array
    is_by_start: bool
    respelled: dict[str, str]  # the ids that fit only loosely, and their bags'

    @property
    def n_bags(self) -> int:
        return len(set(self.bags))


class Matcher:
    """Finds a bag by its id, with any folder or extension, as long as no other bag fits too.

    ``files`` are the bags' own, if they have any. Their folders may name a patient, or settle a tie.
    """

    def __init__(self, bag_ids: Sequence[str], files: Sequence[Path] | None = None) -> None:
        self.bag_ids = np.array(bag_ids)
        self.ids = [_as_path(bag_id) for bag_id in bag_ids]
        self._paths = self.ids if files is None else [_as_path(os.path.abspath(file)) for file in files]
        self._indexes: dict[Any, Any] = {spell: self._index(spell) for spell in (str, _loosely)}

    def _index(self, spell: Callable[[str], str]) -> tuple[dict[str, int], dict[str, int]]:
        """The bags by their whole ids, and by those without some folders."""
        whole, tails = dict[str, int](), dict[str, int]()
        for bag, bag_id in enumerate(self.ids):
            stem, suffix = os.path.splitext(bag_id)
            for spelling in {spell(bag_id), spell(stem if suffix.lower() in _FILE_SUFFIXES else bag_id)}:
                for index, keys in ((whole, [spelling]), (tails, _tails(spelling)[1:])):
                    index.update({key: _AMBIGUOUS if key in index else bag for key in keys})
        return whole | ({bag_id: bag for bag, bag_id in enumerate(self.ids)} if spell is str else {}), tails

    def find(self, text: str, spell: Callable[[str], str] = str) -> int:
        """The bag's position, or -1. Either side may lack folders, but two different folders never match."""
        whole, tails = self._indexes[spell]
        for spelling in map(spell, _with_fewer_suffixes(_as_path(text).rstrip("/"))):
            for index, key in (
                (whole, spelling),
                (tails, spelling),
                *((whole, t) for t in _tails(spelling)[1:]),
            ):
                if key in index:
                    return index[key]
        return _ABSENT

    def match(self, texts: Sequence[str] | Array, column: int = 0, *, of_slides: bool = False) -> Match:
        """By the bags' ids, and then by how they start. A slide that is found stands for no other."""
        bag_of = {text: self.find(text) for text in dict.fromkeys(texts)}
        taken = set(bag_of.values())
        loose = {text: self.find(text, _loosely) for text, bag in bag_of.items() if bag < 0}
        claims = Counter(loose.values())
        loose = {
            text: bag for text, bag in loose.items() if bag >= 0 and bag not in taken and claims[bag] == 1
        }
        bag_of |= loose
        found = pd.DataFrame({"bag": [bag_of[text] for text in texts]}, dtype=int).query("bag >= 0")
        # Of train/s1 and test/s1, the one that fits the bag's path best wins.
        fit = pd.Series([self._fit(texts[row], bag) for row, bag in found["bag"].items()], found.index, float)
        found = found[fit == fit.groupby(found["bag"]).transform("max")]
        respelled = {text: self.ids[bag] for text, bag in loose.items()}
        match = Match(column, found.index.to_numpy(), found["bag"].to_numpy(), False, respelled)
        if match.n_bags == len(self.ids):
            return match
        starts = {text for text, bag in bag_of.items() if text and (bag < 0 or not of_slides)}
        return self._by_start(texts, starts, match)

    @cached_property
    def _bags_by_start(self) -> dict[str, list[tuple[int, int]]]:
        """For each start of a name, and each folder: the bags, and its rank among their starts."""
        found = defaultdict(list)
        for bag, (bag_id, path) in enumerate(zip(self.ids, self._paths, strict=True)):
            name = _tails(bag_id)[-1]
            starts = [name[: separator.start()] for separator in _SEPARATOR.finditer(name)]
            for rank, start in enumerate([*reversed(starts), *path.split("/")[-2:-1]]):
                found[start].append((bag, rank))
        return dict(found)

    @cached_property
    def _loose_starts(self) -> dict[str, str]:
        return _by_loose_spelling(set(self._bags_by_start))

    def _by_start(self, texts: Sequence[str] | Array, ids: set[str], whole: Match) -> Match:
        """Adds the bags whose name starts with an id, as P1-a does with P1, or whose folder has that name."""
        start_of = {text: self._loose_starts.get(key, text) for key, text in _by_loose_spelling(ids).items()}
        claims = [
            (*claim, text) for text in ids for claim in self._bags_by_start.get(start_of.get(text, text), ())
        ]
        taken = set(whole.bags)
        id_of = {bag: text for bag, _, text in sorted(claims, reverse=True) if bag not in taken}
        if not id_of:
            return whole
        rows_of = pd.Series(texts).groupby(np.asarray(texts, object)).indices
        rows, bags = np.array([(row, bag) for bag, text in sorted(id_of.items()) for row in rows_of[text]]).T
        respelled = {text: start_of[text] for text in id_of.values() if start_of.get(text, text) != text}
        return Match(
            whole.column,
            np.append(whole.rows, rows),
            np.append(whole.bags, bags),
            True,
            whole.respelled | respelled,
        )

    def keep_rows(self, columns: Columns, match: Match) -> Grouping:
        """Cut the table down to the rows that matched, with one for each bag that a row stands for."""
        bags, owners = np.unique(match.bags, return_inverse=True)
        columns.table = columns.table.take(match.rows)
        return Grouping(owners, self.bag_ids[bags])

    def _fit(self, text: str, bag: int) -> float:
        if _as_path(text) == self.ids[bag]:
            return np.inf
        named, own = (path.rpartition("/")[0] for path in (_as_path(text), self._paths[bag]))
        return len(set(_tails(named)) & set(_tails(own)) - {""})


def _by_loose_spelling(texts: set[str]) -> dict[str, str]:
    """Only those that share it with no other."""
    keys = {text: _loosely(text) for text in texts}
    uses = Counter(keys.values())
    return {key: text for text, key in keys.items() if uses[key] == 1}


def best_match(columns: Columns, matcher: Matcher, expected: list[int]) -> Match:
    """In the ``expected`` columns, or in any other. A table of slides says nothing of unlisted ones."""
    table = columns.table
    slides, patients = table.matching(known_names.SLIDES), table.matching(known_names.PATIENTS)
    matches = [matcher.match(table.texts(column), column, of_slides=column in slides) for column in expected]
    best = max(matches, key=lambda match: match.n_bags)
    if 2 * best.n_bags > len(matcher.ids) and not best.is_by_start:
        return best
    for column in sorted(set(columns.free()) - {*expected, *table.matching(known_names.LABELS)}):
        texts = table.texts(column)
        # Numbers in other columns, such as ages, may equal ids by chance.
        if column in (*slides, *patients) or not all(
            is_number(text) or is_missing(text) for text in set(texts)
        ):
            matches.append(matcher.match(texts, column, of_slides=column in slides))
    found = [match for match in matches if match.n_bags]
    of_patients = [match for match in found if match.column in patients]
    # A column that repeats itself may be the diagnosis, after which slides are often named.
    of_slides = [
        match
        for match in found
        if match.column not in patients
        and (match.column in slides or not match.is_by_start or pd.Index(table.texts(match.column)).is_unique)
    ]
    return max(of_slides or of_patients or [best], key=lambda match: match.n_bags)


def report_match(table: Table, match: Match, path: Path) -> None:
    """Warn of the ids that were taken loosely, and of those without a bag."""
    if match.respelled:
        written, own = next(iter(match.respelled.items()))
        warnings.warn(
            f"{len(match.respelled):,} id(s) in {path} differ from their bags' in letter case, leading "
            f"zeros or punctuation, as {written!r} does from {own!r}. They are matched, one to one.",
            stacklevel=2,
        )
    if len(unused := np.delete(table.texts(match.column), match.rows)):
        warnings.warn(
            f"{len(unused):,} of the {len(table.lines):,} rows of {path} have no bag: {listed(unused, 5)}.",
            stacklevel=2,
        )
