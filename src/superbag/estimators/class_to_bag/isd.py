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
from superbag.core.parameters import FLAG, GRID, POSITIVE, Rule, as_grid, at_least, one_of, optional, up_to
from superbag.core.resources import single_threaded_blas
from superbag.core.shared_work import digest_of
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
    sparse_simplex_weights,
)

GAMMAS = tuple(10.0**power for power in range(-5, 6))
# Residuals under about 0.3 count as fitted. A sharper loss rewards interpolating single bags.
_CALIBRATED_SMOOTHING = 0.1
_OF_THE_REGRESSION = ("p", "solver", "max_iter", "tol", "regress_on", "ties")
_MOST_SHARED = 50_000  # numbers per gamma and fold; more are not worth keeping for another method


class ISD(ClassToBag):
    """Weigh each training instance, per class, by a robust regression (Eq. 4 and 6, Algorithm 1).

    Parameters
    ----------
    variant : {"calibrated", "paper", "normalised"}, default="calibrated"
        "paper" is as printed, and "normalised" takes a mean for its sum. "calibrated" also regresses on
        all bags with an intercept, and decides as calibrated :class:`C2B` does.
    p : float, default=0.01
        The exponent of the loss. ``p=2`` is ISD-LS (Eq. 5).
    project : bool, default=False
        Measure distances after each class's projection: ISD-CD (Eq. 13 and 14).
    gamma : float or list of float, default=1e-5 to 1e5
        The ridge penalty. Inner folds choose from a list.
    solver : {"fast", "cvxpy"}, default="fast"
        Eq. 8 in closed form, or as a quadratic program.
    max_iter : int, optional
        By default there is no limit. The objective is positive, so ``tol`` always ends the iterations.
    tol : float, default=1e-3
        Stop when the objective falls by less than ``tol * p / 2`` per bag.
    regress_on : {"own", "all"}, default="own"
        A class's own bags, as in Eq. 5 and 6, or all bags, as Algorithm 1 sizes its matrices. The
        calibrated variant ignores it.
    ties : {"spread", "sparse"}, default="spread"
        Which optimum of Eq. 8 the solver "fast" takes: one near uniform weights, or one on two instances.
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
    converged_ : bool
        Whether every class's objective stopped falling before ``max_iter``; if not, the fit warns.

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
        "max_iter": optional(at_least(1)),
        "tol": POSITIVE,
        "regress_on": one_of("own", "all"),
        "ties": one_of("spread", "sparse"),
    }

    def __init__(
        self,
        variant: str = "calibrated",
        *,
        p: float = 0.01,
        project: bool = False,
        gamma: float | Sequence[float] = GAMMAS,
        solver: str = "fast",
        max_iter: int | None = None,
        tol: float = 1e-3,
        width: float | Sequence[float] = WIDTHS,
        cv: int = 5,
        memory_budget: float = 1.0,
        random_state: int | None = 0,
        class_weight: ClassWeight = None,
        regress_on: str = "own",
        ties: str = "spread",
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
        self.regress_on = regress_on
        self.ties = ties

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
        solve_simplex: SimplexSolver = simplex_weights if self.ties == "spread" else sparse_simplex_weights
        if self.solver == "cvxpy":
            from superbag.solvers import convex

            solve_simplex = convex.simplex_weights
        solve = partial(regress, p=self.p, max_iter=self.max_iter, tol=self.tol, solve_simplex=solve_simplex)
        is_own, is_other = train.Y[:, k] & fitting, ~train.Y[:, k] & fitting
        is_calibrated = self.variant == "calibrated"
        regressed = fitting if self.regress_on == "all" and not is_calibrated else is_own
        bags = train.bags[regressed]
        bags = bags.with_instances(bags.instances.astype(float, copy=False))
        solve = partial(solve, weights=train.weights_among(regressed))
        if not is_calibrated:
            targets = is_own[regressed]
            fits = (solve(bags, gamma, smoothing=SMOOTHING, targets=targets) for gamma in gammas)
            return (fit._replace(significance=fit.significance[targets[bags.owners]]) for fit in fits)
        return regress_against(
            bags,
            train.means[is_other].astype(float, copy=False),
            gammas,
            partial(solve, smoothing=_CALIBRATED_SMOOTHING),
            p=self.p,
            weights=train.weights_among(is_other),
        )

    def _shared_regressions(
        self, train: SuperBags, fitting: Array, gammas: list[float]
    ) -> dict[int, list[Regression]]:
        """By class and gamma. ISD-CD reuses those of ISD, and the mean those of the sum."""
        settings = [getattr(self, name) for name in _OF_THE_REGRESSION], self.variant == "calibrated", gammas
        key = f"ISD {settings} on {digest_of([fitting])} of {train.digest}"
        train.shared.asked_for.add(key)
        if key in train.shared.results:
            return train.shared.results[key]
        classes = np.flatnonzero(train.Y[fitting].any(axis=0)).tolist()
        with single_threaded_blas():  # the systems are too small to share between threads
            fits = {k: list(self._regressions(train, fitting, k, gammas)) for k in classes}
        if len(train.bags.instances) + len(classes) * train.bags.n_features <= _MOST_SHARED:
            train.shared.results[key] = fits
        return fits

    def _path(
        self, prototypes: Prototypes, fitting: Array, start: ClassDistance, gammas: list[float]
    ) -> Iterator[Learned]:
        train = prototypes.train
        rows = {k: train.bags.rows(own) for k, own in enumerate(train.Y.T & fitting) if own.any()}
        fits = self._shared_regressions(train, fitting, gammas)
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
        if not self.converged_:
            warnings.warn(
                f"ISD did not converge in max_iter={self.max_iter}.", ConvergenceWarning, stacklevel=2
            )

    @property
    def converged_(self) -> bool:
        return self.n_iter_ != self.max_iter
