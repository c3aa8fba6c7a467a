"""The time of one fit of ``auto``, here and in other checkouts, and how it grows with the bags.

FOLDER holds Fashion-MNIST, as for needles.py.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from needles import draw_bags, read_piles

from superbag.core.bags import Array, Bags
from superbag.core.validation import check_bags
from superbag.datasets import load_dataset
from superbag.datasets.planted import make_slides
from superbag.experiment.folds import split_bags

# It uses only what every release has. A first fit on a few bags loads the compiled code.
TIMER = """
import sys, timeit, numpy as np
from superbag import make_method
instances, offsets, y = np.load(sys.argv[1]).values()
bags = np.split(instances, offsets[1:-1])
some = np.random.default_rng(0).permutation(len(y))[:60]
make_method("auto").fit([bags[number][:100] for number in some], y[some])
print(min(timeit.repeat(lambda: make_method("auto").fit(bags, y), number=1, repeat=int(sys.argv[2]))))
"""
SMALL_COUNTS, SMALL_SHAPE, MOST_COMPARED = (200, 2000, 20_000), (10, 30), 2000
WIDE_COUNT, WIDE_SHAPE = 1600, (32, 1024)


def small_bags(count: int) -> tuple[Bags, Array]:
    """Noise, in which the class shifts one instance of each bag."""
    rng, y = np.random.default_rng(0), np.arange(count) % 2
    shifts, values = rng.normal(size=(2, SMALL_SHAPE[1])), rng.normal(size=(count, *SMALL_SHAPE))
    values[:, 0] += shifts[y]
    return check_bags(values), y


def problems(folder: Path) -> Iterator[tuple[str, Bags, Array, int]]:
    for name, repeats in {"musk1": 7, "reuters": 1}.items():
        data = load_dataset(name)
        train = split_bags(data, folds=5, repeats=1, seed=0)[0].train
        yield name, data.bags[train], np.asarray(data.y)[train], repeats
    data = draw_bags(read_piles(folder), "trouser", 0)[0]
    yield "needles", data.bags, data.y, 1
    data = make_slides(n_bags=WIDE_COUNT, size=WIDE_SHAPE[0], n_features=WIDE_SHAPE[1])
    yield "{} x {} x {}".format(WIDE_COUNT, *WIDE_SHAPE), data.bags, data.y, 1
    for count in SMALL_COUNTS:
        yield "{} x {} x {}".format(count, *SMALL_SHAPE), *small_bags(count), 1


def seconds(checkout: Path, file: Path, repeats: int) -> float:
    command = [sys.executable, "-W", "ignore", "-c", TIMER, str(file), str(repeats)]
    return float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(checkout / "src")}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--beside", type=Path, nargs="+", default=[], metavar="CHECKOUT")
    options = parser.parse_args()
    for checkout in options.beside:
        if not (checkout / "src/superbag").is_dir():
            parser.error(f"{checkout} is no checkout of superbag.")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "bags.npz")
        for name, bags, y, repeats in problems(options.folder):
            np.savez(file, bags.instances, bags.offsets, y)
            here = seconds(Path(__file__).parents[1], file, repeats)
            checkouts = options.beside if len(bags) <= MOST_COMPARED else []
            others = [seconds(checkout, file, repeats) for checkout in checkouts]
            beside = "".join(f"   {other / here:.1f} times as fast as {other:.2f} s" for other in others)
            print(f"{name:<22}{here:>7.2f} s{beside}", flush=True)


if __name__ == "__main__":
    main()
