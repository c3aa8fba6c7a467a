"""MILES: a sparse linear SVM on each bag's similarity to the training instances."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from itertools import product
from typing import ClassVar

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.parameters import GRID, Rule, as_grid, at_least
from superbag.core.weights import ClassWeight
from superbag.distances import nearest_table
from superbag.distances.table import gaussian, in_float64, instance_spacing
from superbag.estimators.baselines.landmarks import distances_to, draw_landmarks
from superbag.estimators.baselines.tuning import choose
from superbag.estimators.explanation import InstanceScoring
from superbag.estimators.prototypes import PrototypeWarning
from superbag.estimators.super_bags import SuperBags
from superbag.solvers.sparse_svm import sparse_svm_path
from superbag.solvers.svm import Machines

_MOST_CELLS = 2**23  # of the table of bags x prototypes
_FEWEST_PROTOTYPES = 64


class MILES(InstanceScoring):
    """Multiple-instance learning via embedded instance selection.

    Each training instance p gives a bag the feature ``max_j exp(-|x_j - p|^2 / width)``. A linear SVM with
    an L1 penalty keeps a few of those. It has the squared hinge loss, where the paper has the hinge.

    Parameters
    ----------
    width : float or list of float
        In units of the median squared distance between instances. Inner folds choose from a list.
    penalty : float or list of float
        The L1 penalty, as a share of the smallest one that selects no instance.
    max_prototypes : int, default=5000
        A set with more instances gets a sample of them as features, and a warning.
    cv : int, default=5
        The number of inner folds.
    random_state : int or None, default=0
    class_weight : "balanced" or dict, optional
        A weight per class. It weighs the loss.

    References
    ----------
    Chen, Bi and Wang. MILES: Multiple-Instance Learning via Embedded Instance Selection. TPAMI 2006.

    Examples
    --------
    >>> bags = [[[0], [5]], [[1], [5]], [[0], [1]], [[1]]]
    >>> MILES(width=1, penalty=0.1).fit(bags, [1, 1, 0, 0]).predict([[[0], [4]], [[0]]]).tolist()
    [1, 0]
    """

    _rules: ClassVar[dict[str, Rule]] = {"width": GRID, "penalty": GRID, "max_prototypes": at_least(1)}

    def __init__(
        self,
        *,
        width: float | Sequence[float] = (2.0, 0.5, 0.125),
        penalty: float | Sequence[float] = (0.3, 0.1, 0.03, 0.01),
        max_prototypes: int = 5000,
        cv: int = 5,
        random_state: int | None = 0,
        class_weight: ClassWeight = None,
    ) -> None:
        self.width = width
        self.penalty = penalty
        self.max_prototypes = max_prototypes
        self.cv = cv
        self.random_state = random_state
        self.class_weight = class_weight

    @property
    def _weighs_loss(self) -> bool:
        return True

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        rows = self._prototype_rows(train, rng)
        prototypes, owners = train.bags.instances[rows], train.bags.owners[rows]
        distances = np.ascontiguousarray(distances_to(prototypes, train.bags).T)  # (P, N)
        unit = instance_spacing(train.bags)
        widths, penalties = as_grid(self.width), sorted(as_grid(self.penalty), reverse=True)

        def trial(fit: Array, labels: Array, held: Array) -> Iterator[Array]:
            # No new bag holds a prototype, so a held-out one must not either.
            is_allowed = ~np.isin(owners, held)
            allowed = distances[is_allowed] if is_allowed.any() else np.zeros_like(distances[:1])
            to_fit, to_held = allowed.take(fit, axis=1), allowed.take(held, axis=1)
            for width in widths:
                features, new = gaussian(to_fit, width * unit), gaussian(to_held, width * unit).T
                for machines in sparse_svm_path(features, labels, penalties, train.weights[fit]):
                    yield machines.scores(new)

        width, penalty = choose(list(product(widths, penalties)), trial, train.targets, self.cv, rng, train)
        self._width = width * unit
        path = [step for step in penalties if step >= penalty]
        *_, machines = sparse_svm_path(gaussian(distances, self._width), train.targets, path, train.weights)
        selected = np.flatnonzero(machines.coefficients.any(axis=1))
        self.best_params_.update(width=width, penalty=penalty, n_selected=len(selected))
        self._prototypes = prototypes[selected].astype(np.float64)
        self._machines = Machines(machines.coefficients[selected], machines.intercepts)

    def _prototype_rows(self, train: SuperBags, rng: np.random.Generator) -> Array:
        affordable = max(_MOST_CELLS // len(train.bags), _FEWEST_PROTOTYPES)
        rows = draw_landmarks(train, min(self.max_prototypes, affordable), rng)
        if len(rows) < len(train.bags.instances):
            warnings.warn(
                f"MILES selects among {len(rows)} of the {len(train.bags.instances)} training instances, "
                "to bound its time and memory.",
                PrototypeWarning,
                stacklevel=2,
            )
        return rows

    def _scores(self, bags: Bags) -> Array:
        distances = nearest_table(self._prototypes, in_float64(bags))
        return self._machines.scores(gaussian(distances, self._width))
