"""The fast parts of the witness search, each beside its formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from toy import random_bags

from superbag.core.groups import Groups
from superbag.core.validation import check_bags
from superbag.estimators.kernel.scalings import Scaling
from superbag.estimators.witness import search
from superbag.estimators.witness.instance_model import Space, expansions, spaces_for, top_mean, top_rows
from superbag.estimators.witness.search import Candidates, _count_votes, contrast_direction, standard_votes


def unscaled(n_features):
    return Scaling("none", np.zeros(n_features), np.ones(n_features))


@pytest.mark.parametrize("count", [1, 3, 24])
def test_the_top_of_each_bag_is_what_sorting_gives(count):
    bags = check_bags(random_bags(0, count=30, largest=30))
    values = bags.instances[:, 0].round(1)  # with ties
    rows, means = top_rows(values, bags.offsets, count), top_mean(values, bags.offsets, count)
    for number, own in enumerate(bags.split(values)):
        best = np.argsort(-own, kind="stable")[:count]
        assert rows[number].tolist() == [*(bags.offsets[number] + best), *[-1] * (count - len(best))]
        assert means[number] == pytest.approx(own[best].mean())


@pytest.mark.parametrize("width", [None, 0.7], ids=["linear", "radial"])
def test_expansions_follow_the_kernels_formulas(width):
    rng = np.random.default_rng(0)
    instances, coefficients = rng.normal(size=(5000, 3)), rng.normal(size=(6, 2))
    support, space = instances[:6], Space(unscaled(3), width, 1.5)
    if width is None:
        lengths = np.linalg.norm(instances, axis=1) - 1.5
        kernel = instances @ support.T + np.outer(lengths, lengths[:6])
    else:
        kernel = (1 + cdist(instances, support, "sqeuclidean") / (8 * width)) ** -8
    found = expansions(space, space.place(support), coefficients, instances, np.float64)
    assert_allclose(found, kernel @ coefficients, atol=1e-9)


def nearest_by_table(bags, groups):
    table = np.array([cdist(bags.instances, bag, "sqeuclidean").min(axis=1) for bag in bags]).T
    table[groups.of[bags.owners, None] == groups.of] = np.inf
    return table


def test_the_nearest_bags_of_a_small_set_are_exact_and_of_other_groups():
    bags, groups = check_bags(random_bags(0, count=30)), Groups.named(np.arange(30) // 2)
    found = search.nearest_bags(bags, groups, unscaled(3), np.random.default_rng(0))
    table = nearest_by_table(bags, groups)
    assert_array_equal(found.bags, np.argsort(table, axis=1)[:, :10])
    assert_allclose(found.distances, np.sort(table, axis=1)[:, :10], atol=1e-5)


def test_cells_find_most_nearest_bags_of_a_large_set():
    bags, groups = check_bags(np.random.default_rng(0).normal(size=(30, 300, 3))), Groups.singletons(30)
    found = search.nearest_bags(bags, groups, unscaled(3), np.random.default_rng(0))
    assert np.mean(found.bags[:, 0] == nearest_by_table(bags, groups).argmin(axis=1)) > 0.97


def test_faded_votes_are_added_and_the_first_negative_bag_is_found():
    bags = np.array([[0, 1, 2], [0, 3, 0], [1, 0, 0]])
    distances = np.array([[1, 2, 3], [4, 5, np.inf], [6, np.inf, np.inf]])
    agreement, clearance = _count_votes(bags, distances, np.array([1.0, -1, -2, 3]), np.array([1, 0.5, 0.25]))
    assert agreement.tolist() == [0, 2.5, -1]
    assert clearance.tolist() == [2, 5, 6]


def test_the_contrast_points_to_features_in_which_positive_bags_stand_out():
    bags, has_label = np.random.default_rng(0).normal(size=(60, 5, 200)), np.arange(60) % 2 == 1
    bags[has_label, 0, 3] += 6
    bags[has_label, 0, 7] -= 6
    votes = standard_votes(has_label, np.ones(60))
    direction = contrast_direction(bags.min(axis=1), bags.max(axis=1), votes)
    assert (direction.argmax(), direction.argmin()) == (3, 7)
    assert np.abs(np.delete(direction, [3, 7])).max() < direction[3] / 10


def test_leaving_a_group_out_of_a_search_equals_refitting():
    rng = np.random.default_rng(0)
    bags, groups = check_bags(random_bags(0, count=24, largest=6)), Groups.named(np.arange(24) // 3)
    has_label, weights, start = np.arange(24) % 2 == 1, rng.uniform(0.5, 2, 24), bags.instances[:, 0]
    candidates = Candidates(bags, Space(unscaled(3), 1.0, 0.0), np.arange(len(start)))
    found = search.AlternatingRidge(bags, groups, has_label, weights, start, np.arange(0, len(start), 5))
    _, left_out = found._scores(candidates)

    support, group_of = found.support, groups.of[bags.owners]
    kernel = (1 + cdist(bags.instances, bags.instances, "sqeuclidean") / 8) ** -8 + search._BIAS
    own_weights = weights[bags.owners]
    penalties = search._ALPHA * own_weights[support].mean() / own_weights
    for group in range(groups.count):
        kept = support[group_of[support] != group]
        system = kernel[np.ix_(kept, kept)] + np.diag(penalties[kept])
        refitted = kernel[:, kept] @ np.linalg.solve(system, has_label[bags.owners[kept]])
        assert_allclose(left_out[group_of == group], refitted[group_of == group], atol=1e-4)


def test_counts_get_one_linear_space_and_unlike_spreads_a_second_radial_one():
    rng = np.random.default_rng(0)

    def described(instances):
        return [
            (space.kind, space.scaling.name) for space in spaces_for(check_bags([instances]), "auto", None)
        ]

    standard = [("linear", "standard"), ("radial", "standard")]
    assert described(rng.poisson(0.05, (200, 50))) == [("linear", "root")]
    assert described(rng.normal(size=(200, 2))) == standard
    assert described(rng.normal(size=(200, 2)) * [1, 10]) == [*standard, ("radial", "centred")]
