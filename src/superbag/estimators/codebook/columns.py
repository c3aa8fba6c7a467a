"""From a bag's summary to its row: five blocks of standardised columns."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from superbag.core.bags import Array, sample
from superbag.distances import typical_distance
from superbag.estimators.codebook.centres import Centres, Summary
from superbag.solvers.clustering import ward_nodes

BLOCKS = SHARES, CLOSENESS, MEANS, SPREADS, EXTREMES = "shares", "closeness", "means", "spreads", "extremes"

_EXAMINED_BAGS = 2000  # for the columns' means and deviations, and for which centres go together
_COUNTABLE = 50  # instances in a usual bag; with fewer, chance decides which centres go together
_SHRINKAGE = 0.2  # of a block's mean variance, added to each: a column that hardly varies stays quiet
_LEAST_UNIT = 1e-4  # what varies less than this is rounding
_FARTHEST = 5.0  # standard deviations


@dataclass(frozen=True, eq=False)
class Columns:
    """What the blocks hold. No label plays a part.

    - shares: log(share + ``least_share``) of each of the ``populations``, which are sets of centres.
    - closeness: exp(-E / ``width``), where E is a centre's distance to the bag (Eq. 2).
    - means: each feature's mean.
    - spreads: each feature's standard deviation, then their root mean square.
    - extremes: each feature's minimum, then its maximum.
    """

    populations: Array
    least_share: float
    width: float
    means: dict[str, Array]
    units: dict[str, Array]

    @classmethod
    def fit(cls, centres: Centres, summary: Summary) -> Columns:
        some = summary.of_bags(sample(len(summary.counts), _EXAMINED_BAGS))
        populations, usual_size = centres.members, float(np.median(some.sizes))
        if usual_size >= _COUNTABLE:
            # The centres of one kind of instance need not lie side by side, but they rise and fall together.
            roots = np.sqrt(some.counts / some.sizes)
            courses = (roots - roots.mean(axis=0)) / np.maximum(roots.std(axis=0), _LEAST_UNIT)
            populations = np.vstack([populations, ward_nodes(courses.T)])
        bare = cls(populations, 1 / usual_size, typical_distance(some.distances), {}, {})
        means, units = {}, {}
        for block in BLOCKS:
            values = bare._raw(block, some)
            variances = values.var(axis=0)
            means[block] = values.mean(axis=0)
            units[block] = np.sqrt(variances + _SHRINKAGE * variances.mean()).clip(_LEAST_UNIT)
        return replace(bare, means=means, units=units)

    def __call__(self, block: str, summary: Summary) -> Array:
        """(N, p) of one block."""
        values = self._raw(block, summary)
        values -= self.means[block]
        values /= self.units[block]
        return values.clip(-_FARTHEST, _FARTHEST, out=values)

    def _raw(self, block: str, summary: Summary) -> Array:
        if block == SHARES:
            shares = (summary.counts / summary.sizes) @ self.populations.T.astype(float)
            return np.log(shares + self.least_share)
        if block == CLOSENESS:
            return np.exp(summary.distances.astype(float) / -self.width)
        if block == EXTREMES:
            return np.hstack([summary.lowest, summary.highest], dtype=float)
        means = summary.sums / summary.sizes
        if block == MEANS:
            return means
        variances = np.maximum(summary.squares / summary.sizes - means**2, 0)
        return np.sqrt(np.column_stack([variances, variances.mean(axis=1)]))
