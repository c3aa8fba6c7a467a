"""How often ``predict`` warns of unfamiliar bags: of spoilt ones, and of bags like the training ones.

Each draw trains on two thirds of a public set, and asks about the rest. Novelty does not depend on the
method, so the quickest one serves.
"""

import warnings

import numpy as np
import pandas as pd

from superbag import make_method
from superbag.datasets import load_dataset

SETS = (
    *("musk1", "musk2", "elephant", "fox", "tiger", "scene", "corel20", "reuters", "birds", "digits"),
    *("ucsb_breast", "mutagenesis1", "web1"),
)
DRAWS, SINGLE_BAGS = 10, 10
CHANGES = {
    "unchanged": lambda bag, rng: bag,
    "times 1000": lambda bag, rng: 1000 * bag,
    "noise": lambda bag, rng: rng.normal(size=bag.shape),
    "zeros": lambda bag, rng: 0 * bag,
    "features reversed": lambda bag, rng: bag[:, ::-1],
}


def answer(model, bags):
    """Whether it warns, and the mean percentile."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        percentiles = model.prediction_table(bags)["novelty_percentile"]
    return bool(caught), percentiles.mean()


def trials(name):
    data = load_dataset(name)
    for draw in range(DRAWS):
        rng = np.random.default_rng(draw)
        is_new = rng.permutation(len(data.bags)) % 3 == 0
        with warnings.catch_warnings(action="ignore"):
            model = make_method("prior").fit(data.bags[~is_new], data.y[~is_new])
        for change, spoil in CHANGES.items():
            bags = [spoil(bag, rng) for bag in data.bags[is_new]]
            warns, percentile = answer(model, bags)
            alone = np.mean([answer(model, [bag])[0] for bag in bags[:SINGLE_BAGS]])
            yield {"set": name, "change": change, "file": warns, "one bag": alone, "percentile": percentile}


if __name__ == "__main__":
    table = pd.DataFrame([trial for name in SETS for trial in trials(name)])
    print(table.pivot_table(["file", "percentile"], "set", "change", sort=False).round(2).to_string())
    print(table.drop(columns="set").groupby("change", sort=False).mean().round(3))
