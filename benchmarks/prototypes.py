"""What prototypes cost in accuracy: each method on the same folds, with every instance and with a sample."""

from __future__ import annotations

import argparse
import warnings

import numpy as np
from joblib import Parallel, delayed

from superbag import make_method
from superbag.core.bag_data import BagData
from superbag.core.resources import GIB
from superbag.datasets import load_dataset
from superbag.estimators.prototypes import PrototypeWarning
from superbag.estimators.registry import METHODS
from superbag.experiment.folds import Split, split_bags
from superbag.metrics import average_precision

SCALES = {"reuters": "l2", "scene": "standard", "corel20": "standard"}


def score(method: str, scale: str, data: BagData, split: Split, prototypes: int | None) -> float:
    """Average precision or accuracy, under the memory budget that holds just so many prototypes."""
    warnings.simplefilter("ignore", PrototypeWarning)
    table = len(split.train) * (prototypes or len(data.bags.instances)) * data.bags.instances.itemsize
    model = make_method(
        method, scale=None if METHODS[method].scales_itself else scale, memory_budget=table / GIB
    )
    y, test = np.asarray(data.y), data.bags[split.test]
    model.fit(data.bags[split.train], y[split.train])
    if y.ndim == 2:
        return average_precision(y[split.test], model.decision_function(test))
    return model.score(test, y[split.test])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=["kernel-c2b", "auto", "c2b", "isd"])
    parser.add_argument("--prototypes", type=int, nargs="+", default=[4096, 1024])
    parser.add_argument("--folds", type=int, choices=range(1, 6), default=2, help="of the five")
    options = parser.parse_args()
    counts = [None, *options.prototypes]
    print(f"{'data':<10}{'method':<12}" + "".join(f"{count or 'all':>8}" for count in counts))
    for name, scale in SCALES.items():
        data = load_dataset(name)
        splits = split_bags(data, folds=5, repeats=1, seed=0)[: options.folds]
        for method in options.methods:
            tasks = (
                delayed(score)(method, scale, data, split, count) for count in counts for split in splits
            )
            means = np.reshape(Parallel(-1)(tasks), (len(counts), -1)).mean(axis=1)
            print(f"{name:<10}{method:<12}" + "".join(f"{mean:>8.3f}" for mean in means), flush=True)


if __name__ == "__main__":
    main()
