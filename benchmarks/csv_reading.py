"""The time to read a CSV of 40,000 x 100: by ``read_bags``, with its rows cut up in Python, and by pandas."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

from superbag import read_bags
from superbag.readers.tables.delimited import delimited_table

N_BAGS, BAG_SIZE, N_FEATURES, REPEATS = 400, 100, 100, 7


def row_by_row(path: Path) -> object:
    """As a label file is read, whose rows may need mending."""

    def in_python(*arguments):
        return delimited_table(*arguments[:-1], mend=list)

    with mock.patch("superbag.readers.tables.sources.delimited_table", in_python):
        return read_bags(path)


def best_time(read: Callable[[Path], object], path: Path) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        read(path)
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    bag = np.repeat(np.arange(N_BAGS), BAG_SIZE)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(len(bag), N_FEATURES))).add_prefix("f")
    table = table.assign(bag=[f"b{number}" for number in bag], label=bag % 2)
    with tempfile.TemporaryDirectory() as folder:
        for digits in (4, 17):
            path = Path(folder, "bags.csv")
            table.round(digits).to_csv(path, index=False)
            ours, slow, pandas = (best_time(read, path) for read in (read_bags, row_by_row, pd.read_csv))
            print(
                f"{digits} decimals: {ours:.2f} s. Row by row takes {slow / ours:.1f} times as long, "
                f"and pandas.read_csv {pandas / ours:.1f} times."
            )
