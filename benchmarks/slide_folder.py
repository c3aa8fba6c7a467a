"""The time and peak memory of the commands on a gigabyte of made-up slides, a file for each."""

from __future__ import annotations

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

N_SLIDES, N_PATCHES, N_FEATURES, TUMOUR_DISTANCE = 100, 5000, 512, 10
WARM_UP_SLIDES, WARM_UP_PATCHES = 12, 1000


def write_slides(folder: Path, count: int, size: int) -> None:
    """The folders ``train`` and ``new``, with ``count`` slides and their labels in each."""
    data = make_slides(n_bags=2 * count, size=size, n_features=N_FEATURES, distance=TUMOUR_DISTANCE)
    for name, numbers in {"train": range(count), "new": range(count, 2 * count)}.items():
        (folder / name).mkdir(parents=True)
        for number in numbers:
            np.save(folder / name / f"{data.bag_ids[number]}.npy", data.bags[number])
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


def measure(folder: Path, count: int, size: int) -> list[str]:
    # A command's peak would include that of the process that starts it, so another one makes the slides.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(write_slides, folder, count, size).result()
    lines = [
        run(folder, "train", "train", "-o", "model.superbag"),
        run(folder, "predict", "model.superbag", "new", "-o", "predicted.csv"),
    ]
    truth, predicted = pd.read_csv(folder / "new/labels.csv"), pd.read_csv(folder / "predicted.csv")
    return [*lines, f"balanced accuracy: {balanced_accuracy_score(truth['label'], predicted['label']):.3f}"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder, "warm-up"), WARM_UP_SLIDES, WARM_UP_PATCHES)  # compiles
        print(*measure(Path(folder, "timed"), N_SLIDES, N_PATCHES), sep="\n")


if __name__ == "__main__":
    main()
