"""The time and peak memory of the commands on made-up slides, a file for each.

The default is a gigabyte. For ten, give ``--slides 330 --patches 10000 --features 768``. The temporary
folder needs room for twice as much.
"""

from __future__ import annotations

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score

from superbag.datasets.planted import make_slides

TUMOUR_DISTANCE = 10
WARM_UP_SLIDES, WARM_UP_PATCHES = 12, 1000
MOST_MADE_VALUES = 2**29  # beyond these, each patch is repeated with some noise
NOISE, NOISE_PATCHES = 0.3, 4096


def write_slides(folder: Path, count: int, size: int, n_features: int, distance: float) -> None:
    """The folders ``train`` and ``new``, with ``count`` slides and their labels in each."""
    repeats = math.ceil(2 * count * size * n_features / MOST_MADE_VALUES)
    data = make_slides(n_bags=2 * count, size=size // repeats, n_features=n_features, distance=distance)
    rng = np.random.default_rng(0)
    noise = NOISE * rng.standard_normal((NOISE_PATCHES, n_features), np.float32)
    for name, numbers in {"train": range(count), "new": range(count, 2 * count)}.items():
        (folder / name).mkdir(parents=True)
        for number in numbers:
            slide = np.tile(data.bags[number], (repeats, 1))
            if repeats > 1:
                slide += noise[rng.integers(NOISE_PATCHES, size=len(slide))]
            np.save(folder / name / f"{data.bag_ids[number]}.npy", slide)
        labels = pd.DataFrame({"bag": data.bag_ids[numbers], "label": data.y[numbers]})
        labels.to_csv(folder / name / "labels.csv", index=False)


def run(folder: Path, *arguments: str) -> str:
    start = time.perf_counter()
    command = [sys.executable, "-m", "superbag", *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"superbag {arguments[0]} failed.")
    peak_gb = usage.ru_maxrss * 1024 / 1e9  # Linux counts KiB
    return f"{arguments[0]}: {time.perf_counter() - start:.0f} s, {peak_gb:.2f} GB"


def measure(folder: Path, count: int, size: int, n_features: int, distance: float, method: str) -> list[str]:
    # A command's peak would include that of the process that starts it, so another one makes the slides.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(write_slides, folder, count, size, n_features, distance).result()
    lines = [
        run(folder, "train", "train", "--method", method, "-o", "model.superbag"),
        run(folder, "predict", "model.superbag", "new", "-o", "predicted.csv"),
    ]
    truth, predicted = pd.read_csv(folder / "new/labels.csv"), pd.read_csv(folder / "predicted.csv")
    return [*lines, f"balanced accuracy: {balanced_accuracy_score(truth['label'], predicted['label']):.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slides", type=int, default=100, help="to train on, and as many to predict")
    parser.add_argument("--patches", type=int, default=5000, help="of a slide, on average")
    parser.add_argument("--features", type=int, default=512)
    parser.add_argument(
        "--distance", type=float, default=TUMOUR_DISTANCE, help="of tumour from tissue; 0 hides it"
    )
    parser.add_argument("--method", default="auto")
    given = parser.parse_args()
    settings = given.features, given.distance, given.method
    with tempfile.TemporaryDirectory() as folder:
        # This compiles the numerical code.
        measure(Path(folder, "warm-up"), WARM_UP_SLIDES, WARM_UP_PATCHES, *settings)
        lines = measure(Path(folder, "timed"), given.slides, given.patches, *settings)
        print(*lines, sep="\n")


if __name__ == "__main__":
    main()
