"""Which rows of a label or split file speak of which bags."""

from __future__ import annotations

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from superbag.core.bags import Array
from superbag.features.pictures import PICTURE_SUFFIXES

# A bag's own id loses only these: "case.A" and "case.B" are two bags.
_FILE_SUFFIXES = PICTURE_SUFFIXES | {
    ".npy",
    ".npz",
    ".h5",
    ".hdf5",
    ".pt",
    ".svs",
    ".ndpi",
    ".mrxs",
    ".txt",
    ".md",
}
_ANY_SUFFIX = re.compile(r"\.([A-Za-z][A-Za-z0-9]{1,6}|0+)$")  # the zeros of 7.0 too
_SEPARATOR = re.compile(r"[-_. ]")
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


class Matcher:
    """Finds a bag by its id, with any folder or extension, as long as no other bag fits too.

    ``files`` are the bags' own, if they have any. Their folders may name a patient, or settle a tie.
    """

    def __init__(self, bag_ids: Sequence[str], files: Sequence[Path] | None = None) -> None:
        self.ids = [_as_path(bag_id) for bag_id in bag_ids]
        self._paths = self.ids if files is None else [_as_path(os.path.abspath(file)) for file in files]
        self._whole: dict[str, int] = {}
        self._tails: dict[str, int] = {}
        for bag, bag_id in enumerate(self.ids):
            stem, suffix = os.path.splitext(bag_id)
            for spelling in {bag_id, stem if suffix.lower() in _FILE_SUFFIXES else bag_id}:
                for index, keys in ((self._whole, [spelling]), (self._tails, _tails(spelling)[1:])):
                    index.update({key: _AMBIGUOUS if key in index else bag for key in keys})
        self._whole.update({bag_id: bag for bag, bag_id in enumerate(self.ids)})

    def find(self, text: str) -> int:
        """The bag's position, or -1. Either side may lack folders, but two different folders never match."""
        for spelling in _with_fewer_suffixes(_as_path(text).rstrip("/")):
            for index, key in ((self._whole, spelling), (self._tails, spelling)):
                if key in index:
                    return index[key]
            for key in _tails(spelling)[1:]:
                if key in self._whole:
                    return self._whole[key]
        return _ABSENT

    def pairs(self, texts: Sequence[str] | Array) -> tuple[Array, Array]:
        """Rows, and the bag of each. Of train/s1 and test/s1, the one that fits the bag's path best wins."""
        found = pd.DataFrame({"bag": [self.find(text) for text in texts]}, dtype=int).query("bag >= 0")
        fit = pd.Series([self._fit(texts[row], bag) for row, bag in found["bag"].items()], found.index, float)
        found = found[fit == fit.groupby(found["bag"]).transform("max")]
        return found.index.to_numpy(), found["bag"].to_numpy()

    def _fit(self, text: str, bag: int) -> float:
        if _as_path(text) == self.ids[bag]:
            return np.inf
        named, own = (path.rpartition("/")[0] for path in (_as_path(text), self._paths[bag]))
        return len(set(_tails(named)) & set(_tails(own)) - {""})

    def patient_pairs(self, texts: Sequence[str] | Array) -> tuple[Array, Array]:
        """The same where rows name patients: how a bag's name starts, as P1 in P1-a, or else its folder."""
        rows_of = defaultdict(list)
        for row, text in enumerate(texts):
            rows_of[text].append(row)
        pairs = []
        for bag, (bag_id, path) in enumerate(zip(self.ids, self._paths, strict=True)):
            name = _tails(bag_id)[-1]
            starts = [name[: separator.start()] for separator in _SEPARATOR.finditer(name)]
            candidates = [name, *reversed(starts), *path.split("/")[-2:-1]]
            patient = next((text for text in candidates if text and text in rows_of), None)
            pairs += [] if patient is None else [(row, bag) for row in rows_of[patient]]
        rows, bags = np.array(pairs, int).reshape(-1, 2).T
        return rows, bags
