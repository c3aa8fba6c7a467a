"""Fit and predict on 100,000 bags of ten 64-feature instances, and on a tenth of that.

Each row runs in a process of its own. Its peak memory includes Python and the data, and it predicts as
many new bags as it fitted, from a memory map.
"""

from __future__ import annotations

import argparse
import resource
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from superbag import make_method
from superbag.core.bags import Array, Bags
from superbag.estimators.prototypes import PrototypeWarning

CLASSES, CLUSTERS, FEATURES, BAG_SIZE = 5, 40, 64, 10


def make_bags(count: int, seed: int, dtype: str) -> tuple[Bags, Array]:
    """Instances from shared Gaussian clusters; one in each bag is from one of its class's four instead."""
    centres = np.random.default_rng(0).normal(0, 0.7, (CLUSTERS + 4 * CLASSES, FEATURES))
    rng = np.random.default_rng(seed)
    y, clusters = rng.integers(CLASSES, size=count), rng.integers(CLUSTERS, size=(count, BAG_SIZE))
    clusters[:, 0] = CLUSTERS + 4 * y + rng.integers(4, size=count)
    instances = centres.astype(dtype)[clusters.ravel()]
    instances += rng.standard_normal(instances.shape, np.float32)
    return Bags.from_sizes(instances, np.full(count, BAG_SIZE)), y


def measure(method: str, count: int, dtype: str) -> tuple[float, float, float, float]:
    warnings.simplefilter("ignore", PrototypeWarning)
    bags, y = make_bags(100, 1, dtype)
    make_method(method).fit(bags, y).predict(bags)  # compiles
    with tempfile.TemporaryDirectory() as folder:
        bags, truth = make_bags(count, 2, dtype)
        np.save(path := Path(folder, "new.npy"), bags.instances)
        bags, y = make_bags(count, 1, dtype)
        start = time.perf_counter()
        model = make_method(method).fit(bags, y)
        fitted = time.perf_counter()
        accuracy = model.score(Bags(np.load(path, mmap_mode="r"), bags.offsets), truth)
        predicted = time.perf_counter()
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux counts KiB
    return fitted - start, predicted - fitted, peak_gb, accuracy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=["kernel-c2b", "auto", "c2b", "isd"])
    parser.add_argument("--bags", type=int, default=100_000)
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float64")
    options = parser.parse_args()
    print(
        f"{'method':<12}{'bags':>8}{'fit s':>9}{'predict s':>11}{'peak GB':>9}{'accuracy':>10}{'growth':>12}"
    )
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for method in options.methods:
            totals = []
            for count in (options.bags // 10, options.bags):
                fit, predict, peak, accuracy = pool.submit(measure, method, count, options.dtype).result()
                totals.append(fit + predict)
                figures = f"{fit:>9.1f}{predict:>11.1f}{peak:>9.2f}{accuracy:>10.3f}"
                print(f"{method:<12}{count:>8}{figures}{totals[-1] / totals[0]:>11.1f}x", flush=True)


if __name__ == "__main__":
    main()
