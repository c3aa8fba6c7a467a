"""ISD: instance specific distance (Wang, Nie and Huang, AAAI 2011)."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from superbag.core.bags import Array
from superbag.core.parameters import FLAG, GRID, POSITIVE, Rule, as_grid, at_least, one_of, up_to
from superbag.core.resources import single_threaded_blas
from superbag.core.weights import ClassWeight
from superbag.estimators.class_to_bag.class_distance import ClassDistance
from superbag.estimators.class_to_bag.family import WIDTHS, ClassToBag
from superbag.estimators.class_to_bag.stages import Learned, Stage
from superbag.estimators.prototypes import Prototypes
from superbag.estimators.super_bags import SuperBags
from superbag.solvers.robust_regression import (
    SMOOTHING,
    Regression,
    SimplexSolver,
    regress,
    regress_against,
    simplex_weights,
)

GAMMAS = tuple(10.0**power for power in range(-5, 6))
# Residuals under about 0.3 count as fitted. A sharper loss rewards interpolating single bags.
_CALIBRATED_SMOOTHING = 0.1


class ISD(ClassToBag):
    """Weigh each training instance, per class, by a robust regression (Eq. 4 and 6, Algorithm 1).

    Parameters
    ----------
    variant : {"calibrated", "paper"}, default="calibrated"
        "paper" regresses on a class's own bags, as printed. "calibrated" regresses on all bags with an
        intercept, and decides as calibrated :class:`C2B` does.
    p : float, default=0.01
        The exponent of the loss. ``p=2`` is ISD-LS (Eq. 5).
    project : bool, default=False
        Measure distances after each class's projection: ISD-CD (Eq. 13 and 14).
    gamma : float or list of float, default=1e-5 to 1e5
        The ridge penalty. Inner folds choose from a list.
    solver : {"fast", "cvxpy"}, default="fast"
        Eq. 8 in closed form, or as a quadratic program.
    max_iter : int, default=100
    tol : float, default=1e-3
        Stop when the objective falls by less than ``tol * p / 2`` per bag.
    width, cv, memory_budget, random_state, class_weight
        As for :class:`C2B`.

    Attributes
    ----------
    significance_ : array of shape (n_instances, K)
        The coefficients s_ikj, which add up to 1 over each bag of a class.
    projections_ : array of shape (K, d)
        The vectors w_k.
    objective_trace_ : array of shape (n_iter_,)
        The smoothed Eq. 6, summed over the classes, after each iteration.
    n_iter_ : int

    References
    ----------
    Wang, Nie and Huang. Learning Instance Specific Distance for Multi-Instance Classification. AAAI 2011.

    Examples
    --------
    >>> bags = [[[1.0, 0.0], [0.0, 0.0]], [[0.9, 0.1]], [[0.0, 1.0]], [[0.1, 0.9], [0.0, 0.0]]]
    >>> ISD(variant="paper", p=2, gamma=1).fit(bags, [0, 0, 1, 1]).significance_[:2, 0].tolist()
    [1.0, 0.0]
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **ClassToBag._rules,
        "p": up_to(2),
        "project": FLAG,
        "gamma": GRID,
        "solver": one_of("fast", "cvxpy"),
        "max_iter": at_least(1),
        "tol": POSITIVE,
    }

    def __init__(
        self,
        variant: str = "calibrated",
        *,
        p: float = 0.01,
        project: bool = False,
        gamma: float | Sequence[float] = GAMMAS,
        solver: str = "fast",
        max_iter: int = 100,
        tol: float = 1e-3,
        width: float | Sequence[float] = WIDTHS,
        cv: int = 5,
        memory_budget: float = 1.0,
        random_state: int | None = 0,
        class_weight: ClassWeight = None,
    ) -> None:
        self.variant = variant
        self.p = p
        self.project = project
        self.gamma = gamma
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.width = width
        self.cv = cv
        self.memory_budget = memory_budget
        self.random_state = random_state
        self.class_weight = class_weight

    def _stages(self, prototypes: Prototypes) -> list[Stage]:
        regression = [Stage("gamma", as_grid(self.gamma), partial(self._path, prototypes))]
        # A width is measured in the space of the distances, so a projection has to come first.
        saturation = self._saturation(prototypes)
        return regression + saturation if self.project else saturation + regression

    def _has_learned_scale(self) -> bool:
        return self.project

    def _regressions(
        self, train: SuperBags, fitting: Array, k: int, gammas: list[float]
    ) -> Iterator[Regression]:
        solve_simplex: SimplexSolver = simplex_weights
        if self.solver == "cvxpy":
            from superbag.solvers import convex

            solve_simplex = convex.simplex_weights
        solve = partial(regress, p=self.p, max_iter=self.max_iter, tol=self.tol, solve_simplex=solve_simplex)
        is_own, is_other = train.Y[:, k] & fitting, ~train.Y[:, k] & fitting
        own = train.bags[is_own]
        own = own.with_instances(own.instances.astype(float, copy=False))
        solve = partial(solve, weights=train.weights_among(is_own))
        if self.variant == "paper":
            return (solve(own, gamma, smoothing=SMOOTHING) for gamma in gammas)
        return regress_against(
            own,
            train.means[is_other].astype(float, copy=False),
            gammas,
            partial(solve, smoothing=_CALIBRATED_SMOOTHING),
            p=self.p,
            weights=train.weights_among(is_other),
        )

    def _path(
        self, prototypes: Prototypes, fitting: Array, start: ClassDistance, gammas: list[float]
    ) -> Iterator[Learned]:
        train = prototypes.train
        rows = {k: train.bags.rows(own) for k, own in enumerate(train.Y.T & fitting) if own.any()}
        with single_threaded_blas():  # the systems are too small to share between threads
            fits = {k: list(self._regressions(train, fitting, k, gammas)) for k in rows}
        for step in range(len(gammas)):
            significance = np.zeros(train.membership.shape)
            projections = np.zeros((train.Y.shape[1], train.bags.n_features))
            for k, fit in fits.items():
                significance[rows[k], k], projections[k] = fit[step].significance, fit[step].projection
            weights = self._normalised(prototypes.gather(train.weighed_in_class(significance)))
            distance = replace(
                start, weights=weights, transforms=projections[:, :, None] if self.project else None
            )
            solved = [fit[step] for fit in fits.values()]
            yield distance, {"significance": significance, "projections": projections, "solved": solved}

    def _report(self, prototypes: Prototypes, attributes: dict[str, Any]) -> None:
        super()._report(prototypes, attributes)
        traces = [fit.objectives for fit in attributes["solved"]]
        self.projections_ = self._all_classes(attributes["projections"].T, 0).T
        self.n_iter_ = max(map(len, traces))
        self.objective_trace_ = sum(
            np.pad(trace, (0, self.n_iter_ - len(trace)), mode="edge") for trace in traces
        )
        if not all(fit.converged for fit in attributes["solved"]):
            warnings.warn(
                f"ISD did not converge in max_iter={self.max_iter}.", ConvergenceWarning, stacklevel=2
            )
