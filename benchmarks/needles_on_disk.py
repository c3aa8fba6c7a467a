"""The needles of ``needles.py``, in bags that ``auto`` holds in memory and in the same bags on disk.

The pictures keep all their components, so that the sample of the bags on disk is about a fifth of them.
"""

from __future__ import annotations

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from needles import PIXELS, draw_bags, read_piles
from sklearn.metrics import roc_auc_score

from superbag import make_method, read_bags
from superbag.core.bag_data import BagData
from superbag.estimators.prototypes import PrototypeWarning

TARGETS = ["trouser", "dress", "sandal", "sneaker", "bag", "boot"]  # the others are at chance in memory too


def as_files(data: BagData, folder: Path) -> BagData:
    for name, bag in zip(data.bag_ids, data.bags, strict=True):
        np.save(folder / f"{name}.npy", bag)
    pd.DataFrame({"bag": data.bag_ids, "label": data.y}).to_csv(folder / "labels.csv", index=False)
    return read_bags(folder)


def auc(train: BagData, test: BagData) -> float:
    return roc_auc_score(test.y, make_method("auto").fit(train.bags, train.y).decision_function(test.bags))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of Fashion-MNIST")
    piles = read_piles(parser.parse_args().folder, PIXELS)
    warnings.simplefilter("ignore", PrototypeWarning)
    aucs = pd.DataFrame(index=["in memory", "on disk"])
    for target in TARGETS:
        train, test = draw_bags(piles, target, draw=0)
        with tempfile.TemporaryDirectory() as folder:
            aucs[target] = auc(train, test), auc(as_files(train, Path(folder)), test)
    print(aucs.assign(mean=aucs.mean(axis=1)).round(3).to_string())


if __name__ == "__main__":
    main()
