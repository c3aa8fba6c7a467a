import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from toy import random_bags

from superbag.core.bags import Bags
from superbag.core.errors import InputError
from superbag.core.validation import check_bags
from superbag.distances import (
    blas_kernel,
    fused_kernel,
    instance_to_bag,
    maximal_hausdorff,
    minimal_hausdorff,
    nearest_rows,
)
from superbag.distances.table import _centre


def literal_table(instances, bags):
    return np.array([cdist(bag, instances, "sqeuclidean").min(axis=0) for bag in bags])


@pytest.fixture(params=["fused", "blas"])
def kernel(request, monkeypatch):
    monkeypatch.setattr(fused_kernel, "MAX_FEATURES", 10**6 if request.param == "fused" else 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("probes", "count", "features", "largest"),
    [(1, 1, 1, 1), (64, 7, 3, 1), (65, 40, 15, 9), (333, 3, 70, 2500), (1100, 300, 130, 12)],
)
def test_the_table_and_its_rows_match_a_loop(kernel, dtype, probes, count, features, largest):
    bags = check_bags([bag.astype(dtype) for bag in random_bags(probes, count, features, largest)])
    instances = np.random.default_rng(1).normal(size=(probes, features)).astype(dtype)
    expected, tolerance = literal_table(instances, bags), 100 * features * np.finfo(dtype).eps
    table, (same, rows) = instance_to_bag(instances, bags), nearest_rows(instances, bags)
    assert table.dtype == dtype
    assert_allclose(table, expected, atol=tolerance)
    assert_array_equal(same, table)
    assert (bags.owners[rows] == np.arange(count)[:, None]).all()
    assert_allclose(((bags.instances[rows] - instances) ** 2).sum(axis=2), expected, atol=tolerance)


def test_data_far_from_the_origin_does_not_cancel(kernel):
    bags = [(bag + 1e4).astype(np.float32) for bag in random_bags(0, count=60)]
    table = instance_to_bag(np.concatenate(bags), bags)
    assert table.min() >= 0
    assert_allclose(table, literal_table(np.concatenate(bags), bags), atol=1e-4)


def test_strided_read_only_and_mixed_types_are_taken(kernel):
    instances = np.asfortranarray(np.random.default_rng(0).normal(size=(200, 6)))[::2, ::2]
    instances.flags.writeable = False
    bags = Bags.from_sizes(np.asfortranarray(instances[:9], np.float32), [4, 5])
    assert_allclose(instance_to_bag(instances, bags), literal_table(instances, bags), atol=1e-6)


def test_repeated_instances_are_measured_once_and_copied(monkeypatch):
    instances = np.eye(5)[np.random.default_rng(0).integers(5, size=12_000)]
    bags = Bags.from_sizes(instances, [2] * 50 + [11_900])
    measured, fill = set(), blas_kernel.fill

    def counting(block, norms, offsets, probes, *rest):
        measured.add(len(probes))
        fill(block, norms, offsets, probes, *rest)

    monkeypatch.setattr(fused_kernel, "MAX_FEATURES", 0)
    monkeypatch.setattr(blas_kernel, "fill", counting)
    assert_allclose(instance_to_bag(instances[:99], bags), literal_table(instances[:99], bags), atol=1e-12)
    assert measured == {5}


def test_no_matrix_of_instances_by_instances_is_held(kernel):
    instances = np.random.default_rng(0).normal(size=(8000, 4))
    instance_to_bag(instances[:99], [instances[:9]])  # compiles
    tracemalloc.start()
    instance_to_bag(instances, [instances])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 8000**2 / 20


def test_a_table_too_large_for_memory_is_refused_with_advice():
    instances = np.zeros((3_000_000, 1), np.float32)
    with pytest.raises(InputError, match=r"needs about .* GiB.*kernel-c2b"):
        instance_to_bag(instances, instances[:, None])


def test_wrong_instances_are_named():
    with pytest.raises(InputError, match="`instances` holds infinity"):
        instance_to_bag([[np.inf]], [[[1.0]]])
    with pytest.raises(InputError, match="bag 0 has 1 features; expected 2"):
        instance_to_bag([[1, 2]], [[[1.0]]])


def test_hausdorff_distances_match_a_loop():
    first, second = check_bags(random_bags(0, 7)), check_bags(random_bags(1, 9))
    pairs = [[cdist(a, b) for b in second] for a in first]
    assert_allclose(minimal_hausdorff(first, second), [[d.min() for d in row] for row in pairs])
    farthest = [[max(d.min(axis=0).max(), d.min(axis=1).max()) for d in row] for row in pairs]
    assert_allclose(maximal_hausdorff(first, second), farthest)


@pytest.mark.parametrize("n_features", [9, 16])
def test_no_bit_depends_on_where_the_arrays_lie_in_memory(n_features):
    rng = np.random.default_rng(0)
    points, centre = rng.normal(size=(12, n_features)), rng.normal(size=n_features)
    # Nothing is freed, so once the heap's holes are filled, each result lies right after its centre.
    centres = (centre.copy() for _ in range(20_000))
    kept = [(copy, *_centre(points, copy, 1.0)) for copy in centres]
    assert len({norms.tobytes() for _, _, norms in kept}) == 1
