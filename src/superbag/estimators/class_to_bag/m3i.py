"""M3I: maximum margin multi-instance learning (Wang, Huang, Kamangar, Nie and Ding, NIPS 2011)."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from superbag.core.bags import Array
from superbag.core.parameters import GRID, Rule, as_grid, at_least, one_of, optional, up_to
from superbag.core.weights import ClassWeight
from superbag.estimators.class_to_bag.family import ClassToBag
from superbag.estimators.class_to_bag.m3i_stages import MetricStage, WeightStage
from superbag.estimators.class_to_bag.stages import Stage
from superbag.estimators.prototypes import Prototypes

METRIC_CS = (1.0, 10.0)
_ENOUGH_BAGS = 280
WEIGHT_CS = (1.0, 10.0, 100.0)
# The width is chosen before the weights, which have little to work with under a narrow one.
WIDTHS = (0.5, 1.0, 2.0, float("inf"))


class M3I(ClassToBag):
    """Learn a metric per class (Eq. 7), then a weight per class and instance (Eq. 10), by maximum margin.

    Parameters
    ----------
    variant : {"calibrated", "paper", "normalised"}, default="calibrated"
        "normalised" takes means for the paper's sums. "calibrated" also leaves a bag's own instances out
        of its margins, stops its solvers early on purpose, and decides as calibrated :class:`C2B` does.
    learn : {"both", "metric", "weights"}, default="both"
        M3I (Eq. 5), C2B-M (Eq. 4) or C2B-SC.
    metric_C, weight_C : float or list of float
        The cost of slack in Eq. 7 and in Eq. 10. Inner folds choose from a list.
    metric : {"auto", "full", "diagonal"}, default="auto"
        "auto" is a full matrix per class unless the solver's state would exceed ``memory_budget``.
    n_rounds : int, default=2
        How often Eq. 7 is solved, with neighbours found anew under the last metrics.
    solver : {"fast", "exact", "quick", "cvxpy"}, default="fast"
        "exact" takes Newton steps until the gap is below ``tol``. "quick" spends a fixed amount of
        arithmetic on L-BFGS, which ends far from the optimum on most real data. "fast" is "exact" up to a
        few thousand bags. "cvxpy" states both problems literally, and suits a few dozen bags with a few
        features. The calibrated variant takes a few L-BFGS steps, unless this is "cvxpy".
    max_iter : int, optional
        Steps per problem. By default 100 Newton steps, or as many of L-BFGS as its budget allows.
    tol : float, default=0.01
        The gap at which a problem counts as solved.
    memory_budget : float, default=1.0
        GiB per table. Past it, margins are imposed on a sample of the bags.
    width, cv, random_state, class_weight
        As for :class:`C2B`.

    Attributes
    ----------
    significance_ : array of shape (n_instances, K)
        The coefficients w_kj; the prior is 1.
    metrics_ : array of shape (K, d, d)
        The matrices M_k.
    metric_trace_, weight_trace_ : arrays
        The lowest objective of Eq. 7 (last round) and of Eq. 10 after each evaluation.
    objective_trace_ : array
        The trace of the last problem solved.
    gap_ : float
        The largest share of its objective that a better solution of Eq. 7 or Eq. 10 could still save, as
        proven by the dual. It is 1 where nothing is proven, and NaN for the calibrated variant.
    converged_ : bool
        Whether ``gap_`` is at most ``tol``; if not, the fit warns. For the calibrated variant, whether
        its steps stopped gaining.
    n_iter_ : int
        Evaluations of the objectives, in those traces.

    References
    ----------
    Wang, Huang, Kamangar, Nie and Ding. Maximum Margin Multi-Instance Learning. NIPS 2011.

    Examples
    --------
    >>> bags = [[[0.0, 9.0]], [[0.1, -9.0]], [[1.0, 8.0]], [[1.1, -8.0]]]
    >>> M3I(variant="paper", metric_C=10, weight_C=1).fit(bags, list("aabb")).predict([[[0.9, 9.0]]]).tolist()
    ['b']
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **ClassToBag._rules,
        "learn": one_of("both", "metric", "weights"),
        "metric_C": GRID,
        "weight_C": GRID,
        "metric": one_of("auto", "full", "diagonal"),
        "n_rounds": at_least(1),
        "solver": one_of("fast", "exact", "quick", "cvxpy"),
        "tol": up_to(1),
        "max_iter": optional(at_least(1)),
    }

    def __init__(
        self,
        variant: str = "calibrated",
        *,
        learn: str = "both",
        metric_C: float | Sequence[float] = METRIC_CS,
        weight_C: float | Sequence[float] = WEIGHT_CS,
        metric: str = "auto",
        n_rounds: int = 2,
        solver: str = "fast",
        max_iter: int | None = None,
        width: float | Sequence[float] = WIDTHS,
        cv: int = 5,
        memory_budget: float = 1.0,
        random_state: int | None = 0,
        class_weight: ClassWeight = None,
        tol: float = 0.01,
    ) -> None:
        self.variant = variant
        self.learn = learn
        self.metric_C = metric_C
        self.weight_C = weight_C
        self.metric = metric
        self.n_rounds = n_rounds
        self.solver = solver
        self.max_iter = max_iter
        self.width = width
        self.cv = cv
        self.memory_budget = memory_budget
        self.random_state = random_state
        self.class_weight = class_weight
        self.tol = tol

    def _stages(self, prototypes: Prototypes) -> list[Stage]:
        shared = prototypes, self.variant, self.solver, self.max_iter, self.tol, self.memory_budget
        # C2B-M and M3I begin alike, unless a random seed makes their inner folds differ.
        later = ("learn", "weight_C", "width")
        key = repr({name: value for name, value in self.get_params().items() if name not in later})
        metric = Stage(
            "metric_C",
            as_grid(self.metric_C),
            MetricStage(*shared, self.metric, self.n_rounds),
            enough_bags=_ENOUGH_BAGS,
            key=None if self.random_state is None else key,
        )
        enough_bags = np.inf if self.variant == "calibrated" else _ENOUGH_BAGS
        weights = Stage("weight_C", as_grid(self.weight_C), WeightStage(*shared), enough_bags)
        saturation = self._saturation(prototypes)
        return {
            "metric": [metric, *saturation],
            "weights": [*saturation, weights],
            "both": [metric, *saturation, weights],
        }[self.learn]

    def _has_learned_scale(self) -> bool:
        return True

    def _on_prototypes(self, prototypes: Prototypes, weights: Array) -> Array:
        return weights[prototypes.rows] > 0  # Eq. 7 and 10 take a class's own instances, weighted alike

    def _report(self, prototypes: Prototypes, attributes: dict[str, Any]) -> None:
        super()._report(prototypes, attributes)
        solutions = [attributes.get(name) for name in ("metric_solution", "weight_solution")]
        self.metric_trace_, self.weight_trace_ = (np.array(s.objectives if s else []) for s in solutions)
        self.objective_trace_ = self.metric_trace_ if self.learn == "metric" else self.weight_trace_
        self.n_iter_ = len(self.metric_trace_) + len(self.weight_trace_)
        self.converged_ = all(solution.converged for solution in solutions if solution)
        is_calibrated = self.variant == "calibrated"
        self.gap_ = np.nan if is_calibrated else float(np.max([each.gap for each in solutions if each]))
        if not self.converged_ and (self.max_iter is not None or not is_calibrated):
            warnings.warn(self._why_unconverged(), ConvergenceWarning, stacklevel=2)

    def _why_unconverged(self) -> str:
        limit = "" if self.max_iter is None else f" in max_iter={self.max_iter}"
        if self.variant == "calibrated":
            return f"M3I did not converge{limit}."
        advice = "a higher max_iter or memory_budget" if self.solver == "exact" else "solver='exact'"
        return (
            f"M3I did not converge{limit}: a better solution might save up to {self.gap_:.0%} of its "
            f"objective. This is not the paper's optimum; for that, try {advice}."
        )

    @property
    def metrics_(self) -> Array:
        metrics = np.tile(np.eye(self.n_features_in_), (len(self.classes_), 1, 1))
        if (transforms := self._distance.transforms) is not None:
            L = transforms.astype(float)
            metrics[self._seen] = L @ L.transpose(0, 2, 1) if L.ndim == 3 else metrics[0] * L[:, None] ** 2
        return metrics
