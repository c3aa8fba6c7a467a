import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from superbag.core.errors import InputError
from superbag.estimators.baselines.pooled_svm import PooledSVM
from superbag.estimators.baselines.tuning import choose, selection_error
from superbag.solvers.svm import svm_path


@pytest.mark.parametrize("balanced", [False, True])
def test_every_machine_on_the_path_equals_libsvm(rng, balanced):
    points = rng.normal(size=(80, 3))
    points[1] = points[0]
    Y = points[:, :2] + rng.normal(size=(80, 2)) > [0, 1]
    kernel, costs = np.exp(-cdist(points, points, "sqeuclidean") / 3), [0.1, 1, 30]
    for cost, machines in zip(costs, svm_path(kernel, Y, costs, balanced=balanced), strict=True):
        for scores, y in zip(machines.scores(kernel).T, Y.T.astype(int), strict=True):
            weights = {0: 1, 1: (1 - y).sum() / y.sum()} if balanced else None
            reference = SVC(kernel="precomputed", C=cost, class_weight=weights, tol=1e-6).fit(kernel, y)
            np.testing.assert_allclose(scores, reference.decision_function(kernel), atol=0.01)


def test_a_label_of_every_bag_or_of_none_scores_a_constant():
    (machines,) = svm_path(np.eye(3), np.array([[True, False]] * 3), [1], balanced=True)
    assert machines.scores(np.eye(3)).tolist() == [[1, -1]] * 3


def test_tuning_finds_the_narrow_width_that_stripes_need(rng):
    points = rng.uniform(0, 8, size=(120, 1, 1))
    model = PooledSVM(width=[10, 0.02], C=10).fit(points, points.ravel().astype(int) % 2)
    assert model.best_params_ == {"width": 0.02, "C": 10}
    assert model.predict(np.arange(8).reshape(8, 1, 1) + 0.5).tolist() == [0, 1] * 4


@pytest.mark.parametrize(("n_bags", "n_folds", "n_used"), [(3, 3, 3), (100, 5, 100), (5000, 1, 2000)])
def test_tuning_scores_only_unseen_bags_and_bounds_its_work(rng, n_bags, n_folds, n_used):
    Y, splits = (np.arange(n_bags) % 2 == 0)[:, None], []

    def trial(fit, labels, held):
        splits.append((set(fit), set(held)))
        assert np.array_equal(labels, Y[fit])
        return [0.5 - Y[held], Y[held] - 0.5]

    assert choose(["wrong", "right"], trial, Y, 5, rng) == "right"
    assert len(splits) == n_folds
    assert all(not fit & held and len(fit | held) == n_used for fit, held in splits)


def test_two_classes_are_judged_alike_as_one_column_or_two(rng):
    scores, y = rng.normal(size=(20, 1)), rng.random((20, 1)) < 0.5
    assert selection_error(np.hstack([-scores, scores]), np.hstack([~y, y])) == selection_error(scores, y)


def test_a_kernel_too_large_for_memory_is_refused_with_advice():
    with pytest.raises(InputError, match=r"kernel between bags needs about .* Use fewer bags"):
        PooledSVM().fit(np.arange(300_000.0).reshape(-1, 1, 1), np.arange(300_000) % 2)
