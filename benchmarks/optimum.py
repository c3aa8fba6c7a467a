"""How near M3I as printed comes to the optimum of Eq. 7 and Eq. 10, and what that does to its test score.

Each problem is solved on one training fold with C = 1: on a budget, by default, and with ten times the
default's steps. That last run ends early once it is proven within a hundredth of the default's tolerance.
"""

from __future__ import annotations

import argparse
import time
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from superbag import M3I, BagScaler
from superbag.datasets import load_dataset
from superbag.experiment.folds import split_bags
from superbag.metrics import average_precision

SCALES = {"musk1": "standard", "corel20": "standard", "reuters": "l2", "voc": "standard"}
PROBLEMS: dict[str, dict[str, Any]] = {
    "7": {"learn": "metric", "metric_C": 1.0, "n_rounds": 1},
    "10": {"learn": "weights", "weight_C": 1.0},
}
LONGER, TIGHT_GAP = 10, 1e-4


class Fold:
    def __init__(self, name: str) -> None:
        data = load_dataset(name)
        train, test = split_bags(data, folds=5, repeats=1, seed=0)[0]
        scaler = BagScaler(SCALES[name]).fit(data.bags[train])
        self.bags, self.y = scaler.transform(data.bags[train]), np.asarray(data.y)[train]
        self.test_bags, self.test_y = scaler.transform(data.bags[test]), np.asarray(data.y)[test]

    def solve(self, title: str, **parameters: Any) -> M3I:
        start = time.perf_counter()
        model = M3I("paper", **parameters).fit(self.bags, self.y)
        seconds = time.perf_counter() - start
        if self.y.ndim == 2:
            score = average_precision(self.test_y, model.decision_function(self.test_bags))
        else:
            score = model.score(self.test_bags, self.test_y)
        figures = f"{model.objective_trace_[-1]:>12.6g}{model.gap_:>9.3%}{model.n_iter_:>7}{seconds:>9.1f}"
        print(f"{title:<26}{figures}{score:>7.3f}", flush=True)
        return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", default=list(SCALES))
    warnings.simplefilter("ignore", ConvergenceWarning)
    names = parser.parse_args().datasets
    print(f"{'':<26}{'objective':>12}{'gap':>9}{'steps':>7}{'seconds':>9}{'score':>7}")
    for name in names:
        fold = Fold(name)
        for equation, problem in PROBLEMS.items():
            title = f"{name}, Eq. {equation}"
            fold.solve(f"{title}, quick", solver="quick", **problem)
            steps = fold.solve(f"{title}, default", **problem).n_iter_
            fold.solve(f"{title}, longer", tol=TIGHT_GAP, max_iter=LONGER * steps, **problem)


if __name__ == "__main__":
    main()
