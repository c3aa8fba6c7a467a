import numpy as np
import pytest
from scipy.spatial.distance import cdist, directed_hausdorff
from sklearn.svm import SVC

from superbag.distances.table import instance_spacing
from superbag.estimators.baselines import set_kernel
from superbag.estimators.baselines.migraph import MiGraph
from superbag.estimators.baselines.mimlsvm import MIMLSVM, average_hausdorff, k_medoids
from superbag.estimators.baselines.mimlsvm_plus import MIMLSVMPlus


def literal_kernel(bags, weigh, width):
    return np.array(
        [[weigh(a) @ np.exp(-cdist(a, b, "sqeuclidean") / width) @ weigh(b) for b in bags] for a in bags]
    )


def graph_weights(bag):
    distances = cdist(bag, bag, "sqeuclidean")
    return 1 / ((distances < distances.mean()) | np.eye(len(bag), dtype=bool)).sum(axis=1)


@pytest.fixture(params=[4, 512], ids=["bags straddle tiles", "one tile"])
def _tile(request, monkeypatch):
    monkeypatch.setattr(set_kernel, "TILE", request.param)


@pytest.mark.usefixtures("_tile")
def test_mimlsvm_plus_is_a_weighted_svm_on_the_mean_kernel(bags, Y):
    model, y = MIMLSVMPlus(width=1, C=2).fit(bags, Y), Y[:, 2].astype(int)
    kernel = literal_kernel(bags, lambda bag: np.full(len(bag), 1 / len(bag)), instance_spacing(bags))
    reference = SVC(kernel="precomputed", C=2, class_weight={0: 1, 1: 9 / 3}).fit(kernel, y)
    np.testing.assert_allclose(
        model.decision_function(bags)[:, 2], reference.decision_function(kernel), atol=0.01
    )


@pytest.mark.usefixtures("_tile")
def test_migraph_is_an_svm_on_the_normalised_graph_kernel(bags, Y):
    model, y = MiGraph(width=0.5, C=2).fit(bags, Y[:, 0]), Y[:, 0]
    kernel = literal_kernel(bags, graph_weights, 0.5 * instance_spacing(bags))
    kernel /= np.sqrt(np.outer(kernel.diagonal(), kernel.diagonal()))
    reference = SVC(kernel="precomputed", C=2).fit(kernel, y)
    np.testing.assert_allclose(model.decision_function(bags), reference.decision_function(kernel), atol=0.01)


def test_migraph_gives_copies_of_an_instance_one_vote(bags, Y):
    a, b = [0.1, 0.2, 0.3], [2.0, -1.0, 0.0]
    scores = MiGraph(width=1, C=1).fit(bags, Y).decision_function([[a, b], [a, a, a, b], [a], [a, a, a]])
    np.testing.assert_allclose(scores[[0, 2]], scores[[1, 3]], atol=1e-9)


def test_mimlsvm_describes_a_bag_by_its_hausdorff_distances_to_the_medoids(bags, Y):
    model = MIMLSVM(ratio=0.25, width=1, C=1).fit(bags, Y)
    expected = [
        [
            max(directed_hausdorff(bag, medoid)[0], directed_hausdorff(medoid, bag)[0])
            for medoid in model.medoids_
        ]
        for bag in bags
    ]
    assert len(model.medoids_) == 3
    np.testing.assert_allclose(model._embed(bags), expected, atol=1e-6)


def test_average_hausdorff_equals_the_formula(bags):
    tables = [[cdist(first, second) for second in bags[5:]] for first in bags[:5]]
    expected = [[np.append(each.min(axis=0), each.min(axis=1)).mean() for each in row] for row in tables]
    np.testing.assert_allclose(average_hausdorff(bags[:5], bags[5:]), expected)


def test_mimlsvm_averages_where_the_maximal_distance_tells_no_bags_apart(rng):
    y = np.arange(60) % 2
    bags = [np.eye(40)[[label, *rng.choice(np.arange(2, 40), 2)]] for label in y]
    model = MIMLSVM().fit(bags[:40], y[:40])
    assert model.best_params_["distance"] == "average"
    assert model.score(bags[40:], y[40:]) == 1


def test_medoids_are_the_centres_of_their_clusters(rng):
    points = np.array([[0], [1], [2], [20], [21], [22]])
    assert sorted(k_medoids(cdist(points, points), 2, rng)) == [1, 4]


def test_identical_bags_leave_no_cluster_empty(rng):
    assert len(set(k_medoids(np.zeros((6, 6)), 3, rng))) == 3
