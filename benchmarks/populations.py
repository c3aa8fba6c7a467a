"""``find_populations`` on made-up cytometry: is the planted cell type first, and is noise left alone?

Each model is asked about its own training bags, as most users will ask, and about new ones.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from superbag import BagData, Bags, find_populations, make_method
from superbag.datasets.planted import PLANTED_CELL_TYPE, make_cells

N_PATIENTS, N_CELLS, TUBES = 40, 2000, 2
RATIO, NO_DIFFERENCE = 3.0, 1.0
NEW_SEEDS = 1_000_000  # added to a draw's seed for its new bags
MOSTLY = 0.8  # of the first population is the planted type, and of that type is in the population


def draw(ratio: float, seed: int, *, grouped: bool) -> BagData:
    """If ``grouped``, each patient's blood is parted into tubes, which are far from independent."""
    data = make_cells(n_bags=N_PATIENTS, size=N_CELLS, ratio=ratio, seed=seed)
    if not grouped:
        return data
    sizes = [len(tube) for sample in data.bags for tube in np.array_split(sample, TUBES)]
    patients = np.repeat(np.arange(N_PATIENTS), TUBES)
    return replace(
        data,
        bags=Bags.from_sizes(data.bags.instances, sizes, data.bags.feature_names),
        y=data.y[patients],
        bag_ids=np.arange(len(sizes)).astype(str),
        groups=patients.astype(str),
    )


def is_planted_first(model: object, data: BagData) -> bool:
    tables = find_populations(model, data)
    if tables.populations.empty:
        return False
    planted = tables.annotations.set_index("annotation").loc[PLANTED_CELL_TYPE]
    purity = planted["part_of_population_1"]
    n_members = tables.shares["population_1"] @ tables.shares["size"]
    return bool(purity >= MOSTLY and purity * n_members >= MOSTLY * planted["instances"])


def has_finding(model: object, data: BagData) -> bool:
    return not find_populations(model, replace(data, annotations=None)).populations.empty


def measure(method: str, ratio: float, seed: int, grouped: bool) -> list[dict[str, object]]:
    warnings.simplefilter("ignore", UserWarning)
    training = draw(ratio, seed, grouped=grouped)
    model = make_method(method).fit(training)
    is_noise = ratio == NO_DIFFERENCE
    return [
        {
            "outcome": "pure noise has a finding" if is_noise else "the planted population is first",
            "bags": f"{name}, grouped" if grouped else name,
            "happened": (has_finding if is_noise else is_planted_first)(model, data),
        }
        for name, data in {
            "training": training,
            "new": draw(ratio, seed + NEW_SEEDS, grouped=grouped),
        }.items()
    ]


def draws(n_planted: int, n_noise: int, first_seed: int) -> Iterator[tuple[float, int, bool]]:
    """Every second draw has grouped bags."""
    for ratio, count in ((RATIO, n_planted), (NO_DIFFERENCE, n_noise)):
        for number in range(count):
            yield ratio, first_seed + number, number % 2 == 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--planted", type=int, default=10, help="draws with a planted population")
    parser.add_argument("--noise", type=int, default=20, help="draws of pure noise")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    parts = Parallel(options.jobs)(
        delayed(measure)(options.method, *each)
        for each in draws(options.planted, options.noise, options.first_seed)
    )
    rows = pd.DataFrame([row for part in parts for row in part])
    print(rows.groupby(["outcome", "bags"], sort=False)["happened"].agg(times="sum", of="count").to_string())


if __name__ == "__main__":
    main()
