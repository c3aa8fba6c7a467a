"""The time to read a CSV of 40,000 x 100: by ``read_bags``, with its rows cut up in Python, and by pandas."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

from superbag import read_bags
from superbag.readers.tables import sources

N_BAGS, BAG_SIZE, N_FEATURES, REPEATS = 400, 100, 100, 5


def best_time(read: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        read()
        times.append(time.perf_counter() - start)
    return min(times)


def row_by_row(path: Path) -> object:
    """As a label file is read, whose rows may need mending."""
    with mock.patch.object(sources, "delimited_table", lambda *given: DELIMITED_TABLE(*given[:-1], list)):
        return read_bags(path)


DELIMITED_TABLE = sources.delimited_table

if __name__ == "__main__":
    bag = np.repeat(np.arange(N_BAGS), BAG_SIZE)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(len(bag), N_FEATURES))).add_prefix("f")
    table = table.assign(bag=[f"b{number}" for number in bag], label=bag % 2)
    with tempfile.TemporaryDirectory() as folder:
        for digits in (4, 17):
            path = Path(folder, "bags.csv")
            table.round(digits).to_csv(path, index=False)
            ours, *others = (best_time(partial(read, path)) for read in (read_bags, row_by_row, pd.read_csv))
            print(
                f"{digits} decimals: {ours:.2f} s. Row by row takes {others[0] / ours:.1f} times as long, "
                f"and pandas.read_csv {others[1] / ours:.1f} times."
            )
