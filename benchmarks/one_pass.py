"""The codebook's pass over one bag, beside the bare BLAS products that it needs, at their best tile size."""

from __future__ import annotations

import timeit
from collections.abc import Callable
from functools import partial

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.resources import thread_count, thread_map
from superbag.estimators.codebook.centres import Centres

SHAPES = {
    "cells": (100_000, 10),
    "more markers": (100_000, 32),
    "tiles": (10_000, 768),
    "wider": (30_000, 1024),
}
TILES, REPEATS = (256, 1024, 4096), 15


def products(centres: Centres, instances: Array, tile: int) -> None:
    """The projection, if there is one, and the product with the centres. Nothing is done with them."""

    def of_part(part: Array) -> None:
        for start in range(0, len(part), tile):
            points = part[start : start + tile]
            (points if centres.axes is None else points @ centres.axes) @ centres.points.T

    thread_map(of_part, np.array_split(instances, thread_count()))


def seconds(function: Callable[[], object]) -> float:
    return min(timeit.repeat(function, number=1, repeat=REPEATS))


def main() -> None:
    rng = np.random.default_rng(0)
    for name, shape in SHAPES.items():
        bag = Bags.from_sizes(rng.standard_normal(shape, np.float32), shape[:1])
        centres = Centres.fit(bag, rng)
        ours = seconds(partial(centres.summarise, bag))
        bare = min(seconds(partial(products, centres, bag.instances, tile)) for tile in TILES)
        print(f"{name:<14}{shape!s:<16}{1000 * ours:6.1f} ms   {ours / bare:.2f}x of {1000 * bare:.1f} ms")


if __name__ == "__main__":
    main()
