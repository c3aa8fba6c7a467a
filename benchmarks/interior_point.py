"""Time our interior-point solver of M3I Eq. 10 beside Clarabel, called directly on the same problem."""

import time
from collections.abc import Callable

import clarabel
import numpy as np
from scipy import sparse

from superbag import BagScaler
from superbag.core.bags import Array
from superbag.datasets import load_dataset
from superbag.estimators.super_bags import SuperBags
from superbag.solvers import interior_point
from superbag.solvers.margin_problems import POSITIVE, WeightProblem

DATASETS = ("musk1", "elephant", "musk2")
C = 1.0
REPEATS = 3


def problem_of(name: str) -> WeightProblem:
    """Eq. 10 as printed, on all the bags of a two-class set."""
    data = load_dataset(name)
    train = SuperBags.build(BagScaler().fit_transform(data.bags), data.y)
    table = np.hstack([train.table[:, members] for members in train.membership.T])
    edges = np.append(0, np.cumsum(train.membership.sum(axis=0)))
    return WeightProblem(table, edges, train.Y.astype(np.int8))


def margins_of(problem: WeightProblem) -> Array:
    """A row per bag, whose product with w is the other class's distance less its own."""
    classes = np.repeat([0, 1], np.diff(problem.edges))
    return problem.table * np.where(problem.roles[:, classes] == POSITIVE, -1, 1)


def by_clarabel(problem: WeightProblem, method: str) -> Array:
    """The variables are w, then the slacks. Each constraint is a row of A x <= b."""
    margins = margins_of(problem)
    n_triplets, n_weights = margins.shape
    curvature = sparse.diags(np.repeat([1.0, 0.0], [n_weights, n_triplets]), format="csc")
    slope = np.repeat([-1.0, C], [n_weights, n_triplets])
    A = -sparse.vstack([sparse.hstack([margins, sparse.eye(n_triplets)]), sparse.eye(len(slope))], "csc")
    b = np.repeat([-1.0, 0.0], [n_triplets, len(slope)])
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.direct_solve_method = False, method
    solver = clarabel.DefaultSolver(curvature, slope, A, b, [clarabel.NonnegativeConeT(len(b))], settings)
    return np.maximum(solver.solve().x[:n_weights], 0)


def fastest(solve: Callable[..., Array], *arguments: object) -> tuple[float, Array]:
    seconds = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        point = solve(*arguments)
        seconds.append(time.perf_counter() - started)
    return min(seconds), point


if __name__ == "__main__":
    for name in DATASETS:
        problem = problem_of(name)
        ours, our_point = fastest(lambda p: interior_point.solve_weights(p, C, 100).point, problem)
        timings = [fastest(by_clarabel, problem, method) for method in ("qdldl", "faer")]
        theirs, their_point = min(timings, key=lambda timing: timing[0])
        objectives = [problem.objective(point, C, 1.0)[0] for point in (our_point, their_point)]
        print(
            f"{name}: ours {ours:.3f} s, Clarabel {theirs:.3f} s, {theirs / ours:.1f}x; "
            f"objectives {objectives[0]:.6g} and {objectives[1]:.6g}"
        )
