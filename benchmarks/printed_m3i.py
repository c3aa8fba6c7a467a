"""The time of the three printed M3I methods on the folds of VOC, here and in another checkout.

Both checkouts get the same folds, and fit them as a pipeline does.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path

# It uses only what every release has. A first run on a few images loads the compiled code.
TIMER = """
import sys, time, warnings
from superbag.experiment.scoring import scored
from superbag import M3I
from superbag.datasets import load_dataset
from superbag.experiment.cross_validation import Runner, cross_validate, Result
from superbag.experiment.folds import scaled_folds, split_bags
from superbag.experiment.workers import Workers

def run(data, folds, **parameters):
    splits = split_bags(data, folds=5, repeats=1, seed=0)[:folds]
    scaled = scaled_folds(data, splits, "standard")
    start, scores = time.perf_counter(), []
    for learn in ("metric", "weights", "both"):
        estimator = M3I("paper", learn=learn, **parameters)
        result = cross_validate(Result("voc", learn, "paper"), estimator, scaled, Runner(Workers(-1)))
        result = scored(result, data, splits)
        assert all(fold.arrays["converged"] for fold in result.fold_results), result.warnings
        scores.append(sum(fold["average_precision"] for fold in result.scores) / folds)
    return time.perf_counter() - start, *scores

warnings.simplefilter("ignore")
folds = int(sys.argv[1])
run(load_dataset("voc", n_images=100, min_per_class=5), folds, metric_C=1, weight_C=1, n_rounds=1)
print(*run(load_dataset("voc"), folds))
"""


def measure(checkout: Path, folds: int) -> float:
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
    output = subprocess.check_output([sys.executable, "-c", TIMER, str(folds)], env=environment)
    seconds, *precisions = map(float, output.split())
    scores = ", ".join(f"{precision:.3f}" for precision in precisions)
    print(f"{checkout}: {seconds:.0f} s; c2b-m, c2b-sc and m3i have {scores}", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    parser.add_argument("--folds", type=int, choices=range(1, 6), default=5, help="how many of the five")
    options = parser.parse_args()
    if options.beside and not (options.beside / "src/superbag").is_dir():
        parser.error(f"{options.beside} is no checkout of superbag.")
    here = measure(Path(__file__).parents[1], options.folds)
    if options.beside:
        print(f"{measure(options.beside, options.folds) / here:.1f} times as fast here")


if __name__ == "__main__":
    main()
