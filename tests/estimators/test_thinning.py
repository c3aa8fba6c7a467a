import numpy as np
import pytest

from superbag.core.bags import Bags
from superbag.estimators.kernel import thinning
from superbag.estimators.prototypes import PrototypeWarning
from superbag.estimators.super_bags import SuperBags


def of_sizes(sizes):
    return Bags.from_sizes(np.random.default_rng(0).normal(size=(sum(sizes), 2)), sizes)


@pytest.mark.parametrize("sizes", [[90] * 10, [101] * 10, [5, 40, 300, 2000], [50] * 100, [30] * 100])
def test_the_limit_is_the_largest_affordable_size(sizes, monkeypatch):
    monkeypatch.setattr(thinning, "_WORK", 1000**2 * (2 + thinning._OVERHEAD))
    affordable = [limit for limit in range(1, max(sizes) + 1) if np.minimum(sizes, limit).sum() <= 1000]
    limit = max(*affordable, thinning._SMALLEST_LIMIT)
    train = SuperBags.build(of_sizes(sizes), np.arange(len(sizes)) % 2)
    assert thinning.size_limit(train) == (limit if limit < max(sizes) else None)


def test_a_thinned_bag_keeps_its_most_salient_quarter_and_a_fair_sample():
    bags = of_sizes([7, 5000, 400])
    salience = bags.instances[:, 0]
    kept = bags.keeping(thinning.thinned_rows(bags, salience, 400))
    assert kept.sizes.tolist() == [7, 400, 400]
    others, salient = np.split(np.sort(kept[1][:, 0]), [300])
    assert salient.tolist() == np.sort(bags[1][:, 0])[-100:].tolist()
    assert abs(others.mean()) < 0.2


def test_tapered_prototypes_shrink_gradually_and_keep_the_salient():
    counts = []
    for size in (430, 1000):
        train = SuperBags.build(of_sizes([size] * 100), np.arange(100) % 2)
        salience = train.bags.instances[:, 0]
        with pytest.warns(PrototypeWarning):
            rows = thinning.affordable_prototypes(train, 1, np.random.default_rng(0), salience).rows
        assert set(np.argsort(-salience)[:1000]) <= set(rows)
        counts.append(len(rows))
    assert counts == [41_039, 17_647]
