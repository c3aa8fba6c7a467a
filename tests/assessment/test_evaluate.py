from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scoring import class_task, label_task
from sklearn import metrics as sk

from superbag import KernelC2B, evaluate, load_model, make_method, metrics, save_model
from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.validation import check_bags
from superbag.metrics.base import Predictions

pytestmark = pytest.mark.filterwarnings("error")
NAMES = np.array(["normal", "tumour"])


def draw(seed, count=60):
    y = np.arange(count) % 2
    bags = np.random.default_rng(seed).normal(size=(count, 4, 3)) + 0.4 * y[:, None, None]
    return BagData(check_bags(bags), NAMES[y], np.array([f"s{n}" for n in range(count)]))


@pytest.fixture(scope="module")
def model():
    return make_method("kernel-c2b").fit(draw(0), groups=[f"p{n // 2}" for n in range(60)])


def values(table):
    return dict(zip(table["metric"], table["value"], strict=True))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_draws_metrics_are_those_of_its_repeated_bags(n_classes):
    rng, one_hot = np.random.default_rng(n_classes), np.eye(n_classes, dtype=bool)
    y, scores = rng.integers(n_classes, size=80), rng.integers(4, size=(80, n_classes)).astype(float)
    probabilities, predicted = rng.dirichlet(np.ones(n_classes), 80), rng.integers(n_classes, size=80)
    positive = [1] if n_classes == 2 else list(range(n_classes))
    task, predictions = class_task(n_classes), Predictions(one_hot[predicted], scores, probabilities)
    counts = rng.multinomial(80, np.full(80, 1 / 80), size=3)
    found = pd.DataFrame(task.score(one_hot[y], predictions, task.metrics, counts.astype(float)))
    for row, rows in zip(
        found.to_dict("records"), (np.repeat(np.arange(80), each) for each in counts), strict=True
    ):
        true, called = y[rows], predicted[rows]
        assert row == pytest.approx(
            {
                "accuracy": sk.accuracy_score(true, called),
                "balanced_accuracy": sk.balanced_accuracy_score(true, called),
                "auc": np.mean([sk.roc_auc_score(true == k, scores[rows, k]) for k in positive]),
                "pr_auc": np.mean([sk.average_precision_score(true == k, scores[rows, k]) for k in positive]),
                "mcc": sk.matthews_corrcoef(true, called),
                "sensitivity": np.mean([sk.recall_score(true == k, called == k) for k in positive]),
                "specificity": np.mean([sk.recall_score(true != k, called != k) for k in positive]),
                "brier": sum(sk.brier_score_loss(true == k, probabilities[rows, k]) for k in positive),
            }
        )


def test_and_so_are_the_multi_label_metrics():
    rng = np.random.default_rng(0)
    Y, predicted, scores = rng.random((50, 4)) < 0.4, rng.random((50, 4)) < 0.4, rng.integers(3, size=(50, 4))
    counts = rng.multinomial(50, np.full(50, 1 / 50))
    rows = np.repeat(np.arange(50), counts)
    task = label_task(4)
    found = task.score(Y, Predictions(predicted, scores), task.metrics, counts[None].astype(float))
    assert len(found) == 6
    for name, (value,) in found.items():
        given = predicted if name == "hamming_loss" else scores
        assert value == pytest.approx(getattr(metrics, name)(Y[rows], given[rows]))


def test_the_figures_are_the_models_own_and_follow_its_cut(model):
    test = draw(1)
    table = evaluate(model, test)
    assert list(table) == ["metric", "value", "low", "high"]
    assert ((table["low"] < table["value"]) & (table["value"] < table["high"])).all()
    assert values(table)["auc"] == pytest.approx(sk.roc_auc_score(test.y, model.decision_function(test.bags)))
    assert values(table)["accuracy"] == model.score(test.bags, test.y)
    try:
        swapped = values(evaluate(model.set_cut(positive="normal"), test))
        eager = values(evaluate(model.set_cut(threshold=0.3), test))
    finally:
        model.set_cut()
    assert swapped["sensitivity"] == pytest.approx(values(table)["specificity"])
    assert eager["sensitivity"] > values(table)["sensitivity"]


def test_a_positive_class_among_three_is_scored_against_the_rest():
    y = np.arange(180) % 3
    bags = np.random.default_rng(0).normal(size=(180, 4, 3)) + 0.4 * y[:, None, None]
    fitted = make_method("kernel-c2b").fit(bags[:90], y[:90]).set_cut(positive=1, threshold=0.4)
    found, is_positive = values(evaluate(fitted, bags[90:], y[90:])), y[90:] == 1
    assert found["sensitivity"] == pytest.approx(np.mean(fitted.predict(bags[90:])[is_positive] == 1))
    scores = fitted.decision_function(bags[90:])[:, 1]
    assert found["auc"] == pytest.approx(sk.roc_auc_score(is_positive, scores))


def test_a_model_must_be_a_fitted_one():
    with pytest.raises(InputError, match="got str"):
        evaluate("model.superbag", draw(0))
    with pytest.raises(ValueError, match="not fitted"):
        evaluate(make_method("kernel-c2b"), draw(0))


def test_kin_narrow_no_interval(model):
    test, rng = draw(1), np.random.default_rng(0)
    patient = np.repeat(np.arange(60), 9)
    kin = [bag + 1e-3 * rng.normal(size=bag.shape) for bag in test.bags[patient]]

    def width(*arguments):
        auc = evaluate(model, *arguments).set_index("metric").loc["auc"]
        return auc["high"] - auc["low"]

    assert width(kin, test.y[patient], patient) == pytest.approx(width(test), rel=0.1)
    assert width(test.bags[patient], test.y[patient]) == pytest.approx(width(test), rel=0.1)
    assert width(kin, test.y[patient]) == pytest.approx(width(test), rel=0.1)
    assert width(draw(1, 540)) < width(test) / 2


@pytest.mark.parametrize(
    ("trained", "given"),
    [(NAMES, ["Normal", "TUMOUR "]), ([0, 1], [False, True]), ([0, 1], [-1, 1]), ([2, 10], ["2.0", "10"])],
)
def test_classes_are_matched_by_name(trained, given):
    y, test = np.arange(60) % 2, draw(1)
    model = make_method("pooled-svm").fit(draw(0).bags, np.array(trained)[y])
    expected = evaluate(model, test.bags, np.array(trained)[y])
    pd.testing.assert_frame_equal(evaluate(model, test.bags, np.array(given)[y]), expected)
    assert "brier" not in values(expected)


def test_classes_that_the_model_lacks_are_refused(model):
    with pytest.raises(InputError, match="none of the model's classes"):
        evaluate(model, draw(1).bags, np.arange(60) % 2)
    with pytest.raises(InputError, match=r"20 bags.*'other', but the model knows only"):
        evaluate(model, draw(1).bags, ["normal", "tumour", "other"] * 20)


def test_label_columns_are_matched_by_name():
    Y = pd.DataFrame(np.random.default_rng(0).random((60, 3)) < 0.5, columns=list("abc")).astype(int)
    model, bags = (
        make_method("kernel-c2b").fit(replace(draw(0), y=Y.to_numpy(), label_names=tuple("abc"))),
        draw(1).bags,
    )
    expected = evaluate(model, bags, Y)
    assert values(expected)["coverage"] == pytest.approx(metrics.coverage(Y, model.decision_function(bags)))
    with pytest.warns(UserWarning, match="does not know the labels 'd'"):
        pd.testing.assert_frame_equal(evaluate(model, bags, Y[list("cab")].assign(d=1)), expected)


def test_a_test_set_of_one_class(model, tmp_path):
    with pytest.warns(UserWarning, match="not defined: balanced_accuracy, auc, pr_auc, mcc, sensitivity"):
        found = values(evaluate(model, draw(1).subset(np.arange(0, 60, 2)), output=tmp_path))
    assert found["specificity"] == pytest.approx(found["accuracy"])


def test_training_bags_are_known_again_under_any_name_order_or_precision(model):
    bags = [*draw(1).bags[:57], *(bag[::-1].astype(np.float32) for bag in draw(0).bags[:3])]
    with pytest.warns(UserWarning, match="^3 of 60 bags were also in training.*'57', '58', '59'.*left out"):
        found = evaluate(model, bags, draw(1).y)
    pd.testing.assert_frame_equal(found, evaluate(model, bags[:57], draw(1).y[:57]))
    with pytest.raises(InputError, match="leaves no bag to score"):
        evaluate(model, draw(0))
    with pytest.warns(UserWarning, match="flatters"):
        assert values(evaluate(model, draw(0), keep_seen=True))["accuracy"] == model.score(draw(0))


def test_so_are_rounded_ones(model):
    with pytest.raises(InputError, match="60 of 60 bags were also in training"):
        evaluate(model, [bag.round(2) for bag in draw(0).bags], draw(0).y)


def test_bags_that_had_no_weight_and_categories_are_not_taken_for_seen():
    data, is_first = draw(0), np.arange(60) < 30
    assert len(evaluate(make_method("prior").fit(data, sample_weight=is_first), data.subset(~is_first)))
    bags, y = [[[0.0]], [[1.0]], [[2.0]]] * 20, [0, 1, 0] * 20
    assert values(evaluate(make_method("kernel-c2b").fit(bags, y), bags, y))["accuracy"] == 1


@pytest.mark.parametrize("make", [lambda: make_method("kernel-c2b"), KernelC2B], ids=["model", "bare"])
@pytest.mark.parametrize("labels", [None, NAMES[np.arange(60) % 2].tolist()], ids=["its own", "given"])
def test_fit_spares_the_test_bags_of_a_fixed_split(make, labels):
    data = replace(draw(0), is_test=np.arange(60) >= 40)
    with pytest.warns(UserWarning, match="20 test bags are not trained on"):
        fitted = make().fit(data, labels)
    expected = make().fit(data.bags[:40], data.y[:40]).decision_function(data.bags)
    np.testing.assert_array_equal(fitted.decision_function(data), expected)


def test_every_answer_takes_the_data_that_fit_takes(model):
    data = draw(1, 10)
    for method in (
        "predict",
        "predict_proba",
        "prediction_table",
        "instance_scores",
        "influential_instances",
    ):
        np.testing.assert_array_equal(getattr(model, method)(data), getattr(model, method)(data.bags))
    assert model.score(data) == model.score(data.bags, data.y)


def test_unfamiliar_bags_get_an_accuracy_of_their_own(model):
    test = draw(1)
    clearer = [bag + 5 * (label == "tumour") for bag, label in zip(test.bags, test.y, strict=True)]
    with pytest.warns(
        UserWarning, match=r"unfamiliar.*'1', '3'.*accuracy is [\d.]+ on them, and [\d.]+ on the others"
    ):
        evaluate(model, clearer, test.y)


def test_bags_of_shared_groups_and_ids_are_left_out_by_a_saved_model_too(model, tmp_path):
    save_model(model, tmp_path / "model")
    model = load_model(tmp_path / "model")
    test = draw(1)  # its ids count up as the training bags' do, which is no reason for a warning
    with pytest.warns(UserWarning, match="2 of 60 bags are of groups.*'p29'.*left out"):
        evaluate(model, test, groups=[f"p{29 + n // 2}" for n in range(60)])
    with pytest.warns(UserWarning, match="1 of 60 bags have ids.*'s59'.*left out"):
        evaluate(model, replace(test, bag_ids=np.array([f"s{59 + n}" for n in range(60)])))


def test_no_other_file_is_replaced(model, tmp_path):
    (tmp_path / "predictions.csv").write_text("mine")
    with pytest.raises(InputError, match="no earlier evaluation"):
        evaluate(model, draw(1), output=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
