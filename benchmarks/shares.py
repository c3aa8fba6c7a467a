"""Bags in which the share of one kind of instance decides, or their spread: the AUC of bags and instances.

FOLDER holds Fashion-MNIST, as for needles.py. Test bags are made of the test pictures. With --cohort, a file
of bags that has a fixed split is measured too.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from needles import CLASSES, Pile, read_piles
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from superbag import make_method, read_bags
from superbag.core.bag_data import BagData
from superbag.core.bags import Bags
from superbag.core.pooling import pool
from superbag.datasets.planted import make_cells, make_shares

N_COMPONENTS, N_BAGS, BAG_SIZE, N_DRAWS = 32, (80, 200), 3000, 3
# The usual shares of a negative bag and of a positive one, and so on in turn.
PROBLEMS = {
    "bag .5% to 1.5%": [{"bag": 0.005}, {"bag": 0.015}],
    "sandal 2% to 5%": [{"sandal": 0.02}, {"sandal": 0.05}],
    "dress 3% to 1%": [{"dress": 0.03}, {"dress": 0.01}],
    "trouser and bag": [
        {"trouser": 0.01},
        {"trouser": 0.01, "bag": 0.01},
        {"bag": 0.01},
        {"trouser": 0.01, "bag": 0.01},
    ],
}
INSTANCE_SIZES, SCORED_BAGS = (500, 5000), 20
SPREAD_BAGS, SPREAD_SHAPE, WIDER, OFFSET = (100, 400), (10, 10), 0.15, 2.0
POOLED = "logistic regression on pooled bags"


def picture_bags(piles: list[Pile], problem: str, size: int, draw: int) -> list[BagData]:
    """Training bags and test bags."""
    rng = np.random.default_rng([draw, list(PROBLEMS).index(problem)])
    turns = [{CLASSES.index(name): share for name, share in each.items()} for each in PROBLEMS[problem]]
    return [
        make_shares(*pile, turns * (count // len(turns)), size=size, rng=rng)
        for pile, count in zip(piles, N_BAGS, strict=True)
    ]


def cell_bags(size: int, draw: int) -> list[BagData]:
    data = make_cells(n_bags=100, size=size, seed=draw)
    return [data.subset(np.arange(40)), data.subset(np.arange(40, 100))]


def spread_bags(draw: int) -> list[BagData]:
    """Each bag has its own offset, and the positive ones are a little more spread out."""
    rng, (size, width), parts = np.random.default_rng(draw), SPREAD_SHAPE, []
    for count in SPREAD_BAGS:
        y = np.arange(count) % 2
        values = rng.normal(size=(count, size, width)) * (1 + WIDER * y[:, None, None])
        values += OFFSET * rng.normal(size=(count, 1, width))
        parts.append(BagData(Bags.from_sizes(np.vstack(values), [size] * count), y, np.arange(count)))
    return parts


def cohort_bags(path: Path, draw: int) -> list[BagData]:
    data = read_bags(path)
    return [data.subset(~data.is_test), data.subset(data.is_test)]


def measure(method: str, make: Callable[[int], list[BagData]], draw: int) -> dict[str, float]:
    warnings.simplefilter("ignore")
    train, test = make(draw)
    if method == POOLED:
        model = make_pipeline(FunctionTransformer(pool), StandardScaler(), LogisticRegression())
    else:
        model = make_method(method)
    scores = model.fit(train.bags, train.y).decision_function(test.bags)
    found = {"AUC": roc_auc_score(test.y, scores)}
    if hasattr(model, "instance_scores") and test.instance_labels is not None:
        some = test.subset(np.arange(SCORED_BAGS))
        is_deciding, counts = some.instance_labels[:, 1], test.bags.sum(1.0 * test.instance_labels[:, 1])
        # A kind that is rarer in positive bags should get the lowest scores.
        sign = np.sign(np.corrcoef(counts / test.bags.sizes, test.y)[0, 1])
        by_instance = sign * np.concatenate(model.instance_scores(some.bags))
        found["instance AUC"] = roc_auc_score(is_deciding, by_instance)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="+", default=["auto", POOLED])
    parser.add_argument("--cohort", type=Path, nargs="+", default=[], metavar="FILE")
    options = parser.parse_args()
    piles = read_piles(options.folder, N_COMPONENTS)
    makers = {name: partial(picture_bags, piles, name, BAG_SIZE) for name in PROBLEMS}
    for size in INSTANCE_SIZES:
        for name in PROBLEMS:
            makers[f"{name}, among {size}"] = partial(picture_bags, piles, name, size)
        makers[f"cells, {size} a sample"] = partial(cell_bags, size)
    makers["spread"] = spread_bags
    trials = list(product(makers, options.methods, range(N_DRAWS)))
    makers |= {path.parent.name: partial(cohort_bags, path) for path in options.cohort}
    trials += product([path.parent.name for path in options.cohort], options.methods, [0])
    found = Parallel(-1)(delayed(measure)(method, makers[name], draw) for name, method, draw in trials)
    results = pd.DataFrame(found, pd.MultiIndex.from_tuples(trials, names=["problem", "method", "draw"]))
    means = results.groupby(["problem", "method"], sort=False).mean().unstack(sort=False)
    means.loc["mean of the first four"] = means.loc[list(PROBLEMS)].mean()
    print(means.dropna(axis=1, how="all").round(3).to_string())


if __name__ == "__main__":
    main()
