"""``auto`` on made-up slides, keywords and noise, scored on new bags. Means over seeded draws."""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import balanced_accuracy_score, log_loss, roc_auc_score

from superbag import make_method
from superbag.core.bag_data import BagData
from superbag.datasets.planted import make_keywords, make_slides
from superbag.estimators.prototypes import PrototypeWarning

N_NEW, N_DRAWS = 120, 3


def with_tossed_labels(make: Callable[..., BagData], *, n_bags: int, seed: int) -> BagData:
    return replace(make(n_bags=n_bags, seed=seed), y=np.random.default_rng(seed).integers(2, size=n_bags))


# How to draw each problem, and how many of its bags are for training.
PROBLEMS: dict[str, tuple[Callable[..., BagData], int]] = {
    "slides": (make_slides, 60),
    "slides, faint": (partial(make_slides, distance=4), 60),
    "keywords": (make_keywords, 120),
    "slides, tossed labels": (partial(with_tossed_labels, make_slides), 20),
    "keywords, tossed labels": (partial(with_tossed_labels, make_keywords), 40),
}


def measure(method: str, problem: str, seed: int) -> dict[str, object]:
    warnings.simplefilter("ignore", PrototypeWarning)
    make, n_bags = PROBLEMS[problem]
    data = make(n_bags=n_bags + N_NEW, seed=seed)
    model = make_method(method).fit(data.bags[:n_bags], data.y[:n_bags])
    table, truth = model.prediction_table(data.bags[n_bags:]), data.y[n_bags:]
    return {
        "problem": problem,
        "method": method,
        "balanced accuracy": balanced_accuracy_score(truth, table["label"]),
        "AUC": roc_auc_score(truth, table["score_1"]),
        "log loss": log_loss(truth, table["probability_1"]) if "probability_1" in table else np.nan,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=["auto"])
    methods = parser.parse_args().methods
    rows = Parallel(-1)(
        delayed(measure)(method, problem, seed)
        for problem in PROBLEMS
        for method in methods
        for seed in range(N_DRAWS)
    )
    print(pd.DataFrame(rows).groupby(["problem", "method"], sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
