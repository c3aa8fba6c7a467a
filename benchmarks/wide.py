"""ISD on few instances with many features: the time of its regression in the primal and in the dual."""

import time
from functools import partial

import numpy as np

from superbag import ISD
from superbag.core.bags import Array, Bags
from superbag.core.resources import single_threaded_blas
from superbag.estimators.class_to_bag.isd import GAMMAS
from superbag.solvers.robust_regression import regress, regress_against

N_BAGS, BAG_SIZE = 20, 3
WIDTHS = (500, 2000, 5000)
P = 0.01


def wide_bags(n_features: int) -> tuple[Bags, Array]:
    """Normal noise. The first instance of every other bag is shifted."""
    y = np.arange(N_BAGS) % 2
    instances = np.random.default_rng(0).normal(size=(N_BAGS * BAG_SIZE, n_features))
    instances[::BAG_SIZE] += y[:, None]
    return Bags.from_sizes(instances, [BAG_SIZE] * N_BAGS), y


def timed_projections(bags: Bags, y: Array, *, dual: bool) -> tuple[float, Array]:
    """One class's regression for every gamma. A fit does this for each class and inner fold."""
    solve = partial(regress, p=P, max_iter=100, tol=1e-3, smoothing=0.1)
    other_means = np.array([bag.mean(axis=0) for bag in bags[y == 0]])
    started = time.perf_counter()
    fits = list(regress_against(bags[y == 1], other_means, GAMMAS, solve, p=P, dual=dual))
    return time.perf_counter() - started, np.array([fit.projection for fit in fits])


def main() -> None:
    ISD().fit(*wide_bags(WIDTHS[0]))  # compiles the kernels
    print(f"{N_BAGS * BAG_SIZE} instances, one thread")
    print("features  primal s  dual s  primal / dual  relative difference  whole ISD fit s")
    for n_features in WIDTHS:
        bags, y = wide_bags(n_features)
        primal_seconds, primal = timed_projections(bags, y, dual=False)
        dual_seconds, dual = timed_projections(bags, y, dual=True)
        ratio = primal_seconds / dual_seconds
        difference = np.abs(primal - dual).max() / np.abs(primal).max()
        started = time.perf_counter()
        ISD().fit(bags, y)
        fit_seconds = time.perf_counter() - started
        print(
            f"{n_features:8}  {primal_seconds:8.2f}  {dual_seconds:6.3f}  {ratio:13.0f}"
            f"  {difference:19.0e}  {fit_seconds:15.2f}"
        )


if __name__ == "__main__":
    with single_threaded_blas():
        main()
