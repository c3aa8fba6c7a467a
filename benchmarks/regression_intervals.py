"""How often the regressors' 90% intervals hold the truth on made-up bags unlike the public sets.

Each figure is a mean over 16 draws. It takes about five minutes on two cores.
"""

import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from superbag import make_method
from superbag.core.validation import check_bags

METHODS = ("auto", "kernel-c2b", "pooled-svm", "pooled-trees")
DRAWS = 16


def few_bags(rng):
    """Returns the bags, their targets and groups, and how many are for training."""
    bags = rng.normal(size=(340, 6, 8))
    return bags, bags[:, :, 0].max(axis=1) + 0.5 * rng.normal(size=340), None, 40


def pure_noise(rng):
    return rng.normal(size=(340, 6, 8)), rng.normal(size=340), None, 40


def alike_within_groups(rng):
    groups = np.repeat(np.arange(240), 6)
    originals = rng.normal(size=(240, 6, 8))
    y = originals[:, :, 0].max(axis=1) + 0.5 * rng.normal(size=240)
    bags = originals[groups] + 0.3 * rng.normal(size=(len(groups), 6, 8))
    return bags, y[groups] + 0.1 * rng.normal(size=len(groups)), groups, 240


def share_of_tiles(rng):
    bags, y = rng.standard_normal((260, 60, 128), dtype=np.float32), rng.random(260) / 2
    bags[:, :, :8] += 2 * (rng.random((260, 60, 1)) < y[:, None, None])
    return bags, y, None, 60


def share_of_a_topic(rng):
    topics, shares = rng.dirichlet(np.full(600, 0.02), 10), rng.dirichlet(np.ones(10), 400)
    bags = [rng.multinomial(20, topics[rng.choice(10, 8, p=own)]) for own in shares]
    return bags, shares[:, 0], None, 100


def coverage(problem, method, seed):
    bags, y, groups, n = problem(np.random.default_rng(seed))
    bags = check_bags(bags)
    with warnings.catch_warnings(action="ignore"):
        model = make_method(method, task="regression").fit(
            bags[:n], y[:n], None if groups is None else groups[:n]
        )
        low, high = model.predict_interval(bags[n:]).T
    return np.mean((low <= y[n:]) & (y[n:] <= high))


if __name__ == "__main__":
    table = {
        problem.__name__: {
            method: np.mean(Parallel(-1)(delayed(coverage)(problem, method, seed) for seed in range(DRAWS)))
            for method in METHODS
        }
        for problem in (few_bags, pure_noise, alike_within_groups, share_of_tiles, share_of_a_topic)
    }
    print(pd.DataFrame(table).T.round(3).to_string())
