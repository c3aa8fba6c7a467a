"""The instances that may matter to some searches, with the kernel among them computed once."""

from __future__ import annotations

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.estimators.witness.spaces import Space


class Shortlist:
    """Some ``rows`` of the instances, rising, with at least one of every bag."""

    def __init__(self, bags: Bags, space: Space, rows: Array) -> None:
        self.rows = rows
        self.is_complete = len(rows) == len(bags.instances)
        self.owners = bags.owners[rows]
        self.offsets = np.searchsorted(rows, bags.offsets)
        self._points = space.points(bags.instances[rows])
        self._kernel = space.kernel_with(self._points)
        self._columns: dict[int, Array] = {}

    def positions(self, rows: Array) -> Array:
        return np.searchsorted(self.rows, rows)

    def columns(self, rows: Array) -> Array:
        """(len(rows), len(self.rows)): the kernel between some of the shortlist and all of it."""
        if new := [row for row in rows.tolist() if row not in self._columns]:
            self._columns.update(
                zip(new, self._kernel(self._points[self.positions(np.array(new))]), strict=True)
            )
        return np.array([self._columns[row] for row in rows.tolist()])
