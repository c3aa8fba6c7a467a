"""The time of one fit of ``auto``, here and in other checkouts, and how it grows with the size of the bags.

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
from needles import BAG_SIZE, draw_bags, read_piles

from superbag.core.bags import Array, Bags
from superbag.datasets import load_dataset
from superbag.experiment.folds import split_bags

# It uses only what every release has. A first fit on a few bags loads the compiled code.
TIMER = """
import sys, timeit, numpy as np
from superbag import make_method
instances, offsets, y = np.load(sys.argv[1]).values()
bags = np.split(instances, offsets[1:-1])
some = slice(None, None, len(y) // 60 | 1)
make_method("auto").fit([bag[:100] for bag in bags[some]], y[some])
print(min(timeit.repeat(lambda: make_method("auto").fit(bags, y), number=1, repeat=int(sys.argv[2]))))
"""
SIZES = (240, 260, BAG_SIZE)  # 200 bags of 250 are the 50,000 instances at which prototypes begin


def problems(folder: Path) -> Iterator[tuple[str, Bags, Array, int]]:
    for name, repeats in {"musk1": 7, "reuters": 1}.items():
        data = load_dataset(name)
        train = split_bags(data, folds=5, repeats=1, seed=0)[0].train
        yield name, data.bags[train], np.asarray(data.y)[train], repeats
    piles = read_piles(folder)
    for size in SIZES:
        data = draw_bags(piles, "trouser", 0, size)[0]
        yield f"needles, {size} a bag", data.bags, data.y, 1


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
            others = [seconds(checkout, file, repeats) for checkout in options.beside]
            beside = "".join(f"   {here / other:.2f}x of {other:.2f} s" for other in others)
            print(f"{name:<22}{here:>7.2f} s{beside}", flush=True)


if __name__ == "__main__":
    main()
