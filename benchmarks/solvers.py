"""Time the fast solvers of M3I Eq. 7 and 10 beside cvxpy, on one problem made of real bags.

Both times are of a whole ``fit`` of the "paper" variant with C fixed. Ours stops at a proven gap.
"""

from __future__ import annotations

import argparse
import time
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from superbag import M3I, BagScaler
from superbag.core.bags import Array, Bags, sample
from superbag.datasets import load_dataset

# the estimator's parameters, the tolerance, and the default numbers of bags and features
PROBLEMS = {
    "7": ({"learn": "metric", "metric_C": 1.0, "n_rounds": 1}, 0.01, 300, 45),
    "10": ({"learn": "weights", "weight_C": 1.0}, 0.001, 700, 243),
}


def reuters(n_bags: int, n_features: int) -> tuple[Bags, Array]:
    data = load_dataset("reuters")
    chosen = sample(len(data.bags), n_bags, np.random.default_rng(0))
    bags = BagScaler("l2").fit_transform(data.bags[chosen])
    components = PCA(n_features, svd_solver="full").fit_transform(bags.instances.astype(float))
    return bags.with_instances(components), np.asarray(data.y)[chosen]


def solve(bags: Bags, y: Array, **parameters: Any) -> tuple[float, float]:
    start = time.perf_counter()
    objective = M3I("paper", **parameters).fit(bags, y).objective_trace_[-1]
    return objective, time.perf_counter() - start


def compare(equation: str, n_bags: int | None, n_features: int | None) -> None:
    parameters, tolerance, *size = PROBLEMS[equation]
    bags, y = reuters(n_bags or size[0], n_features or size[1])
    solve(bags, y, tol=tolerance, **parameters)  # compiles
    optimum, slow = solve(bags, y, solver="cvxpy", **parameters)
    objective, fast = solve(bags, y, tol=tolerance, **parameters)
    print(
        f"Eq. {equation} on {bags}: cvxpy reaches {optimum:.6g} in {slow:.1f} s; "
        f"ours ends {objective / optimum - 1:.3%} above it in {fast:.3f} s, {slow / fast:.0f}x",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--equation", choices=PROBLEMS)
    parser.add_argument("--bags", type=int)
    parser.add_argument("--features", type=int)
    options = parser.parse_args()
    for equation in [options.equation] if options.equation else PROBLEMS:
        compare(equation, options.bags, options.features)


if __name__ == "__main__":
    main()
