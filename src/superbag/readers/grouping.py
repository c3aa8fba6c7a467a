"""Which rows make up which bag."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from superbag.core.bags import Array, Bags
from superbag.core.errors import InputError
from superbag.core.spelling import is_missing
from superbag.readers.tables.table import Table, feature_matrix

_GLANCE = 20  # rows of the first bag, which show of most columns that they vary


@dataclass(frozen=True, eq=False)
class Grouping:
    """Bags in the order of their first rows; ``owners`` gives each row's bag."""

    owners: Array
    bag_ids: Array

    @classmethod
    def of(cls, row_ids: Array) -> Grouping:
        owners, bag_ids = pd.factorize(np.asarray(row_ids, dtype=object))
        return cls(owners, bag_ids.astype(str))

    @classmethod
    def by_column(cls, table: Table, column: int, *, numbers_gaps: bool = False) -> Grouping:
        row_ids = table.texts(column)
        if (empty := row_ids == "").any() and not numbers_gaps:
            raise InputError(f"The bag id at {table.place(int(empty.argmax()), column)} is empty.")
        row_ids[empty] = [f"{table.line_word} {line}" for line in table.lines[empty]]
        return cls.of(row_ids)

    def keeping(self, rows: Array) -> Grouping:
        """The bags of the rows in a mask."""
        bags, owners = np.unique(self.owners[rows], return_inverse=True)
        return Grouping(owners, self.bag_ids[bags])

    def bag_of(self, row: int) -> str:
        return str(self.bag_ids[self.owners[row]])

    @cached_property
    def first_rows(self) -> Array:
        return np.unique(self.owners, return_index=True)[1]

    @cached_property
    def order(self) -> Array | slice:
        """Brings each bag's rows together; a slice, which copies nothing, if they already are."""
        return slice(None) if (np.diff(self.owners) >= 0).all() else np.argsort(self.owners, kind="stable")

    def bags(self, rows: Array, feature_names: tuple[str, ...] | None = None) -> Bags:
        return Bags.from_sizes(rows[self.order], np.bincount(self.owners), feature_names)

    def common_values(self, table: Table, column: int) -> pd.Series | None:
        """Each bag's one value, by its id, with NaN if it has none. None if the rows of some bag differ."""
        for rows in (np.flatnonzero(self.owners == self.owners[0])[:_GLANCE], np.arange(len(self.owners))):
            codes, distinct = pd.factorize(table.only(column).take(rows).texts(0))
            is_known = ~np.array([is_missing(text) for text in distinct])[codes]
            by_bag = pd.Series(codes).where(is_known).groupby(self.owners[rows])
            if (by_bag.max() > by_bag.min()).any():
                return None
        return pd.Series(by_bag.max().map(dict(enumerate(distinct))).to_numpy(object), self.bag_ids)

    def groups(self, table: Table, column: int) -> Array:
        """Each bag's one value in a column such as the patient."""
        values = table.texts(column)
        groups = values[self.first_rows]
        if (wrong := (values == "") | (values != groups[self.owners])).any():
            row = int(wrong.argmax())
            raise InputError(
                f"Bag {self.bag_of(row)!r} has {'a second' if values[row] else 'no'} group at "
                f"{table.place(row, column)}. Every row of a bag needs the same group."
            )
        return groups.astype(str)

    def weights(self, table: Table, column: int, decimal: str | None) -> Array:
        """Each bag's one number in a column of weights."""
        values = feature_matrix(table, [column], decimal, self.bag_of)[:, 0].astype(float)
        weights = values[self.first_rows]
        if (wrong := ~np.isfinite(values) | (values < 0) | (values != weights[self.owners])).any():
            row = int(wrong.argmax())
            raise InputError(
                f"Bag {self.bag_of(row)!r} has the weight {table.texts(column)[row]!r} at "
                f"{table.place(row, column)}. Every row of a bag needs the same weight, of at least 0."
            )
        return weights
