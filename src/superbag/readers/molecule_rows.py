"""Bags of conformers from a table's column of SMILES. Importing this needs RDKit."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.features.chemistry.descriptors import BLOCKS, FEATURE_NAMES
from superbag.features.chemistry.molecules import Shapes, shapes_of
from superbag.features.chemistry.structures import Parent, parent_of, scaffold_of
from superbag.features.recipe import settle_recipe
from superbag.readers.grouping import Grouping
from superbag.readers.options import ReadOptions
from superbag.readers.tables.table import Table

_GIVEN, _EMBEDDED = "given in a file", "embedded from SMILES"


def structure_ids(texts: Array) -> Array:
    """One spelling for each molecule. A faulty one stays as it is, to be named later."""
    ids = texts.copy()
    for row, text in enumerate(texts):
        with suppress(InputError):
            ids[row] = parent_of(text).smiles
    return ids


class MoleculeRows:
    """The molecule of each row. Under ``skip_bad``, a bag with a row that cannot be used is left out."""

    def __init__(self, table: Table, column: int, grouping: Grouping, options: ReadOptions) -> None:
        self.table, self.grouping, self.options = table, grouping, options
        self.recipe = settle_recipe("molecules", options.recipe or None)
        self.is_bad = np.zeros(len(grouping.bag_ids), bool)
        self.parents: dict[Any, Parent] = {}
        for row, text in enumerate(table.texts(column)):  # all are parsed before the long work starts
            try:
                self.parents[row] = parent_of(text, keeps_metals=self.recipe.keeps_metals)
            except InputError as error:
                self._reject(row, str(error))
        found = shapes_of(list(self.parents.values()), self.recipe)
        self.shapes: dict[Any, Shapes] = dict(zip(self.parents, found, strict=True))
        for row, shapes in self.shapes.items():
            if not len(shapes.conformers):
                self._reject(row, f"No conformer could be embedded for {listed([self.parents[row].smiles])}.")
        options.check_some_are_left((~self.is_bad).sum())

    def _place(self, row: int) -> str:
        return f"{self.table.line_word} {self.table.lines[row]}"

    def _reject(self, row: int, reason: str) -> None:
        bag, place = self.grouping.bag_of(row), self._place(row)
        self.options.leave_out([bag], f"At {place}: {reason}", f"Molecule {bag!r}, at {place}: {reason}")
        self.is_bad[self.grouping.owners[row]] = True

    def bags(self) -> BagData:
        """Of the usable rows, without labels. Replicates that are joined give their conformers once."""
        is_used = ~self.is_bad[self.grouping.owners]
        if self.options.joins_replicates:
            keys = pd.DataFrame({"bag": self.grouping.owners})
            is_used &= ~keys.assign(parent=pd.Series(self.parents, dtype=object)).duplicated().to_numpy()
        rows, grouping = np.flatnonzero(is_used), self.grouping.keeping(is_used)
        sizes = [len(self.shapes[row].conformers) for row in rows]
        instances = Grouping(np.repeat(grouping.owners, sizes), grouping.bag_ids)
        firsts = rows[grouping.first_rows]
        molecules = np.array([self.parents[row].smiles for row in firsts], object)
        self._warn(rows, firsts[grouping.owners])
        data = BagData(
            instances.bags(np.concatenate([self.shapes[row].features for row in rows]), FEATURE_NAMES),
            None,
            grouping.bag_ids,
            blocks=BLOCKS,
            recipe=self.recipe.as_json() | self._conformer_source(rows),
            molecules=molecules,
            conformers=np.concatenate([self.shapes[row].conformers for row in rows])[instances.order],
        )
        if "scaffolds" in self.options.plan.recipe:
            return replace(data, groups=np.array([scaffold_of(smiles) for smiles in molecules]))
        repeats = len(molecules) - len(set(molecules))
        if repeats and self.options.is_training_data and self.options.has_numeric_targets:
            self.options.plan.notes.append(
                f"{repeats:,} bag(s) repeat another's molecule. To join the rows that have one name, or that "
                "have no names and one structure, give on_label_conflict='mean' or 'median'."
            )
        return data

    def _conformer_source(self, rows: Array) -> dict[str, Any]:
        are_given = np.mean([self.parents[row].has_conformer for row in rows]) > 1 / 2
        source = _GIVEN if are_given else _EMBEDDED
        if (trained := self.options.remembered("conformers").get("source", source)) != source:
            warnings.warn(
                f"These conformers are {source}, but the model's were {trained}. If the two differ in kind, "
                "as docked poses do from free shapes, its predictions suffer.",
                stacklevel=2,
            )
        return {"conformers": {"source": source}}

    def _warn(self, rows: Array, firsts: Array) -> None:
        """``firsts`` holds the first row of each row's bag."""
        parents = self.parents
        findings: dict[str, Iterable[int]] = {
            "Of several organic parts that are no known salt, the largest was kept": (
                row for row in rows if parents[row].was_mixture
            ),
            "Compounds of a metal are kept whole, and their shapes are rough"
            if self.recipe.keeps_metals
            else "This model strips molecules of their metals, as it did in training": (
                row for row in rows if parents[row].had_metal
            ),
            "No shape was found with the stereocentres as written, so the conformers may have others": (
                row for row in rows if not self.shapes[row].keeps_stereocentres
            ),
            "A bag's rows hold different molecules, whose conformers are pooled": (
                row
                for row, first in zip(rows, firsts, strict=True)
                if parents[row].smiles != parents[first].smiles
            ),
        }
        for finding, found in findings.items():
            if places := list(map(self._place, found)):
                warnings.warn(f"{finding}: {listed(places, 5)}.", stacklevel=3)
