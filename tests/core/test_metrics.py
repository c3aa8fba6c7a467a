import numpy as np
import pytest
from sklearn import metrics as reference
from sklearn.metrics import balanced_accuracy_score, matthews_corrcoef, roc_auc_score

from superbag import metrics
from superbag.core.errors import InputError
from superbag.metrics.base import Predictions
from superbag.metrics.classes import AUC, BALANCED_ACCURACY, MCC, PR_AUC

RANKING = [metrics.one_error, metrics.coverage, metrics.ranking_loss, metrics.average_precision]


def test_a_worked_example():
    # The first bag's true labels rank 1 and 3; the second's ranks 4.
    Y, scores = [[1, 0, 1, 0], [0, 0, 0, 1]], [[0.9, 0.8, 0.7, 0.1], [0.4, 0.3, 0.2, 0.1]]
    expected = [1 / 2, (2 + 3) / 2, (1 / 4 + 3 / 3) / 2, ((1 + 2 / 3) / 2 + 1 / 4) / 2]
    assert [metric(Y, scores) for metric in RANKING] == pytest.approx(expected)
    assert metrics.hamming_loss(Y, np.array(scores) > 0.5) == 2 / 8


def test_a_constant_scorer_gets_no_credit():
    Y = np.eye(4)
    assert [metric(Y, np.ones((4, 4))) for metric in RANKING] == [1, 3, 1, 1 / 4]
    assert metrics.auc(Y, np.ones((4, 4))) == 0.5


@pytest.mark.parametrize("seed", range(5))
def test_they_agree_with_scikit_learn_even_with_ties(seed):
    rng = np.random.default_rng(seed)
    Y, scores = rng.random((60, 6)) < 0.4, rng.integers(5, size=(60, 6)) / 4
    mixed = Y.any(axis=1) & ~Y.all(axis=1)
    ranked = Y[mixed], scores[mixed]
    assert metrics.coverage(Y, scores) == pytest.approx(reference.coverage_error(*ranked) - 1)
    assert metrics.ranking_loss(Y, scores) == pytest.approx(reference.label_ranking_loss(*ranked))
    precision = reference.label_ranking_average_precision_score(*ranked)
    assert metrics.average_precision(Y, scores) == pytest.approx(precision)
    assert metrics.hamming_loss(Y, scores > 0.5) == pytest.approx(reference.hamming_loss(Y, scores > 0.5))
    assert metrics.accuracy(Y, scores > 0.5) == pytest.approx(reference.accuracy_score(Y, scores > 0.5))
    assert metrics.auc(Y, scores) == pytest.approx(reference.roc_auc_score(Y, scores))
    assert metrics.auc(Y[:, 0], scores[:, 0]) == pytest.approx(reference.roc_auc_score(Y[:, 0], scores[:, 0]))


@pytest.mark.parametrize(
    ("Y", "scores", "message"),
    [
        ([[1, 0]], [[1, 0, 0]], "one shape"),
        ([[2, 0]], [[1, 0]], "0 and 1 only"),
        ([[1, 0], [1, 0]], [[1, 0], [np.nan, 0]], "bag 1"),
        ([[1, 1]], [[1, 0]], "both a true and a false label"),
    ],
)
def test_bad_input_is_refused(Y, scores, message):
    with pytest.raises(InputError, match=message):
        metrics.average_precision(Y, scores)


def test_hamming_loss_refuses_scores():
    with pytest.raises(InputError, match="predictions must hold 0 and 1"):
        metrics.hamming_loss([[1, 0]], [[0.9, 0.1]])


def test_a_bag_of_a_class_that_the_model_lacks_counts_as_a_mistake():
    rng, one_hot = np.random.default_rng(0), np.eye(3, dtype=bool)
    y, predicted, scores = rng.choice(3, 80, p=[0.7, 0.2, 0.1]), rng.choice(2, 80), rng.normal(size=(80, 2))
    predictions = Predictions(one_hot[predicted, :2], scores).widened(np.array([True, True, False]))
    assert BALANCED_ACCURACY.value(one_hot[y], predictions) == pytest.approx(
        balanced_accuracy_score(y, predicted)
    )
    assert MCC.value(one_hot[y], predictions) == pytest.approx(matthews_corrcoef(y, predicted))
    assert AUC.value(one_hot[y], predictions) == pytest.approx(roc_auc_score(one_hot[y, :2], scores))


@pytest.mark.parametrize("metric", [AUC, BALANCED_ACCURACY, MCC, PR_AUC], ids=lambda metric: metric.name)
def test_bags_of_one_class_do_not_define_it(metric):
    truth = np.tile([True, False], (4, 1))
    assert np.isnan(metric.value(truth, Predictions(truth, truth - 0.5)))
