"""One to three Fashion-MNIST pictures of one class, among about a thousand of the nine others.

FOLDER holds the four *-ubyte.gz files of Fashion-MNIST. Test bags are made of the test pictures.
"""

from __future__ import annotations

import argparse
import gzip
import warnings
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import roc_auc_score

from superbag import make_method
from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.datasets.planted import make_needles
from superbag.estimators.prototypes import PrototypeWarning

CLASSES = ["T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot"]
CLOSELY_STUDIED = ["trouser", "bag"]
N_COMPONENTS, N_BAGS, BAG_SIZE, N_DRAWS = 64, 200, 1000, 3
SIZES = (30, 100, 300, 1000, 2000)
PLOTTED = {"auto": "o", "attention": "s", "mi-net": "^"}
TOLD = "told the needles"
TOLD_BACKGROUND, TOLD_ROUNDS, TOLD_STRENGTH = 1000, 5, 0.1
PICTURE_HEADER, LABEL_HEADER, PIXELS = 16, 8, 28 * 28


class Pile(NamedTuple):
    pictures: Array
    classes: Array


class Trial(NamedTuple):
    method: str
    target: str
    draw: int
    size: int


def read_piles(folder: Path, n_components: int = N_COMPONENTS) -> list[Pile]:
    """The training and the test pictures, on the principal components of the first."""

    def read(name: str, header: int) -> Array:
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header)

    piles = [
        Pile(
            read(f"{part}-images-idx3-ubyte.gz", PICTURE_HEADER).reshape(-1, PIXELS) / np.float32(255),
            read(f"{part}-labels-idx1-ubyte.gz", LABEL_HEADER),
        )
        for part in ("train", "t10k")
    ]
    components = PCA(n_components, svd_solver="covariance_eigh").fit(piles[0].pictures)
    return [Pile(components.transform(pile.pictures), pile.classes) for pile in piles]


def draw_bags(piles: list[Pile], target: str, draw: int, size: int = BAG_SIZE) -> list[BagData]:
    """Training bags and test bags."""
    number = CLASSES.index(target)
    rng = np.random.default_rng([draw, number])
    return [make_needles(*pile, number, n_bags=N_BAGS, size=size, rng=rng) for pile in piles]


def told_scores(train: BagData, test: BagData) -> list[Array]:
    """A yardstick: Gaussian kernel ridge that is told which training pictures are the needles."""
    pictures, is_needle = train.bags.instances, train.instance_labels[:, 1]
    background = np.random.default_rng(0).choice(len(pictures), TOLD_BACKGROUND)
    rows = np.union1d(np.flatnonzero(is_needle), background)
    model = KernelRidge(TOLD_STRENGTH, kernel="rbf", gamma=1 / pictures.var(axis=0).sum())
    for _ in range(TOLD_ROUNDS):
        model.fit(pictures[rows], is_needle[rows].astype(np.float32))
        hardest = [model.predict(bag).argmax() for bag in train.bags]
        rows = np.union1d(rows, train.bags.offsets[:-1] + hardest)
    return [model.predict(bag) for bag in test.bags]


def measure(piles: list[Pile], trial: Trial) -> dict[str, object]:
    warnings.simplefilter("ignore", PrototypeWarning)
    train, test = draw_bags(piles, trial.target, trial.draw, trial.size)
    if trial.method == TOLD:
        instance_scores = told_scores(train, test)
        scores = [values.max() for values in instance_scores]
    else:
        model = make_method(trial.method).fit(train.bags, train.y)
        scores = model.decision_function(test.bags)
        # Scoring each picture as a bag takes long, so it is done only where it is reported.
        is_reported = trial.target in CLOSELY_STUDIED and trial.size == BAG_SIZE
        instance_scores = model.instance_scores(test.bags) if is_reported else []
    tops = [
        start + values.argmax() for start, values in zip(test.bags.offsets, instance_scores, strict=False)
    ]
    hits = test.instance_labels[tops, 1].sum() / test.y.sum() if tops else np.nan
    return trial._asdict() | {"AUC": roc_auc_score(test.y, scores), "top instance": hits}


def plot(aucs: pd.DataFrame, path: Path) -> None:
    """``aucs`` has a row for each target and size, and a column for each method."""
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    panels = figure.subplots(1, len(CLOSELY_STUDIED), sharey=True)
    for panel, target in zip(panels, CLOSELY_STUDIED, strict=True):
        panel.axhline(0.5, color="grey", linestyle=":", linewidth=1)
        for method, marker in PLOTTED.items():
            panel.plot(aucs.loc[target, method], marker=marker, label=method)
        panel.set(title=f"needle: {target}", xscale="log", xlabel="mean pictures in a bag", ylim=(0.35, 1.02))
        panel.set_xticks(SIZES, map(str, SIZES))
        panel.minorticks_off()
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("AUC on test bags")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)


def means(results: pd.DataFrame, trials: Iterable[Trial], value: str, rows: list[str]) -> pd.DataFrame:
    chosen = results.set_index(list(Trial._fields)).loc[list(trials)]
    return chosen.pivot_table(value, rows, "method", sort=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="+", default=["auto", "attention", "mi-net", TOLD])
    parser.add_argument("--plot", type=Path, metavar="FILE.png", help="also vary the size of the bags")
    options = parser.parse_args()

    def trials(*choices: Iterable) -> list[Trial]:
        return [Trial(*choice) for choice in product(*choices)]

    by_class = trials(options.methods, CLASSES, [0], [BAG_SIZE])
    by_draw = trials(options.methods, CLOSELY_STUDIED, range(N_DRAWS), [BAG_SIZE])
    by_size = trials(PLOTTED, CLOSELY_STUDIED, [0], SIZES) if options.plot else []
    piles = read_piles(options.folder)
    tasks = (delayed(measure)(piles, trial) for trial in dict.fromkeys(by_class + by_draw + by_size))
    results = pd.DataFrame(Parallel(-1, verbose=5)(tasks))

    aucs = means(results, by_class, "AUC", ["target"])
    aucs.loc["mean"] = aucs.mean()
    print("AUC, first draw", aucs.round(3).to_string(), sep="\n")
    for value in ("AUC", "top instance"):
        print(f"\n{value}, {N_DRAWS} draws", means(results, by_draw, value, ["target"]).round(3), sep="\n")
    if options.plot:
        aucs = means(results, by_size, "AUC", ["target", "size"]).sort_index()
        print("\nAUC by size, first draw", aucs.round(3), sep="\n")
        plot(aucs, options.plot)


if __name__ == "__main__":
    main()
