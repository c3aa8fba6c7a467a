"""Time ``instance_to_bag`` beside the bare blocked BLAS product of the same shape, type and threads.

The product gets its best tile size, and its best way to use the threads. Each time is the least of
several runs, taken in turn.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from threadpoolctl import threadpool_info

from superbag.core.bags import Array, Bags
from superbag.core.resources import thread_count, thread_map
from superbag.distances import instance_to_bag

# bags, instances, features
SHAPES = {"reuters": (2000, 7119, 243), "musk2": (102, 6598, 166), "scene": (2000, 18_000, 15)}
TILES = (256, 512, 1024, 2048)
RUNS = 5


def bare_product(instances: Array, tile: int, own_threads: bool) -> None:
    """Every tile of instances @ instances.T, written to a buffer and dropped."""
    others = instances.copy()  # or NumPy would spot the symmetry on the diagonal

    def strip(top: int) -> None:
        rows, buffer = instances[top : top + tile], np.empty(tile * tile, instances.dtype)
        for left in range(0, len(others), tile):
            columns = others[left : left + tile]
            np.matmul(rows, columns.T, out=buffer[: len(rows) * len(columns)].reshape(len(rows), -1))

    list((thread_map if own_threads else map)(strip, range(0, len(instances), tile)))


def seconds(work: Callable[[], object]) -> float:
    time.sleep(0.15)  # BLAS's idle threads spin for a while, and would slow the next run
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    cores = {library["architecture"] for library in threadpool_info() if "architecture" in library}
    print(f"{thread_count()} threads; BLAS kernels: {', '.join(cores)}")
    print(f"{'shape':<10}{'type':<10}{'ours s':>9}{'BLAS s':>9}{'ratio':>8}")
    rng = np.random.default_rng(0)
    for name, (n_bags, n_instances, n_features) in SHAPES.items():
        sizes = 1 + rng.multinomial(n_instances - n_bags, np.full(n_bags, 1 / n_bags))
        for dtype in ("float32", "float64"):
            instances = rng.normal(size=(n_instances, n_features)).astype(dtype)
            ours = partial(instance_to_bag, instances, Bags.from_sizes(instances, sizes))
            products = [
                partial(bare_product, instances, tile, own) for tile in TILES for own in (False, True)
            ]
            product = min(products, key=seconds)
            our_time, their_time = np.min([[seconds(ours), seconds(product)] for _ in range(RUNS)], axis=0)
            print(f"{name:<10}{dtype:<10}{our_time:>9.3f}{their_time:>9.3f}{our_time / their_time:>7.2f}x")


if __name__ == "__main__":
    main()
