"""A label matrix in which some bags were not tested for some labels."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from superbag import InputError, evaluate, find_populations, make_method, metrics


def assays(seed, count=120):
    """Most bags that lack the first label were never tested for it, and most that have the second."""
    rng = np.random.default_rng(seed)
    labels, bags = rng.random((count, 3)) < 0.5, rng.normal(size=(count, 4, 3))
    bags += 1.5 * labels[:, None]
    is_untested = rng.random((count, 3)) < 0.6 * np.column_stack(
        [~labels[:, 0], labels[:, 1], np.zeros(count)]
    )
    return bags, pd.DataFrame(np.where(is_untested, np.nan, labels), columns=list("abc"))


@pytest.mark.parametrize("method", ["auto", "codebook"])
def test_each_label_is_learned_and_scored_on_the_bags_that_have_it(method, tmp_path):
    (bags, y), (new, new_y) = assays(0), assays(1)
    model, is_tested = make_method(method).fit(bags, y), y["b"].notna().to_numpy()
    alone = make_method(method).fit(bags[is_tested], y["b"][is_tested])
    scores = model.decision_function(new)
    np.testing.assert_allclose(scores[:, 1], alone.decision_function(new), atol=1e-5)
    np.testing.assert_allclose(model.instance_scores(new)[3][:, 1], alone.instance_scores(new)[3], atol=1e-5)
    assert set(model.influential_instances(new[:9])["label"]) == {0, 1, 2}
    aucs = [
        roc_auc_score(new_y[name].dropna(), scores[new_y[name].notna(), k]) for k, name in enumerate("abc")
    ]
    table = evaluate(model, new, new_y[list("cab")], output=tmp_path).set_index("metric")
    assert 0.9 < table.loc["auc", "value"] == pytest.approx(np.mean(aucs))
    assert table.loc["hamming_loss", "value"] == pytest.approx(np.nanmean(abs(new_y - model.predict(new))))
    assert (
        pd.read_csv(tmp_path / "predictions.csv")["untested"].notna().sum() == new_y.isna().any(axis=1).sum()
    )
    assert len(find_populations(model, new, new_y).populations)


def test_prior_takes_the_frequencies_among_the_tested():
    bags, y = assays(0)
    np.testing.assert_allclose(
        np.sign(make_method("prior").fit(bags, y).decision_function(bags)[0]), np.sign(y.mean() - 0.5)
    )


@pytest.mark.parametrize(
    "metric", [metrics.one_error, metrics.coverage, metrics.ranking_loss, metrics.average_precision]
)
def test_a_bags_ranking_is_among_its_tested_labels(metric):
    rng = np.random.default_rng(0)
    y, scores = rng.choice([0, 1, np.nan], (40, 6)), rng.normal(size=(40, 6)).round(1)
    rows = [(row[~np.isnan(row)], own[~np.isnan(row)]) for row, own in zip(y, scores, strict=True)]
    expected = np.mean([metric([row], [own]) for row, own in rows if len(set(row)) == 2])
    assert metric(y, scores) == pytest.approx(expected)


def test_a_label_that_no_tested_bag_has_is_never_predicted():
    bags, y = assays(0, 30)
    model = make_method("codebook", class_weight="balanced").fit(bags, y.assign(a=y["a"] * 0))
    assert model.predict(bags).any(axis=0).tolist() == [False, True, True]


def test_a_refit_without_gaps_forgets_the_labels_own_models():
    bags, y = assays(0, 30)
    again = make_method("codebook").fit(bags, y).fit(bags, y.fillna(0))
    np.testing.assert_allclose(
        again.predict_proba(bags), make_method("codebook").fit(bags, y.fillna(0)).predict_proba(bags)
    )


def test_other_methods_refuse_by_name_and_a_bag_needs_some_label():
    bags, y = assays(0, 30)
    with pytest.raises(
        InputError, match=r"C2B needs every label of every bag\. Only auto, codebook and prior"
    ):
        make_method("c2b").fit(bags, y)
    y.iloc[4] = np.nan
    with pytest.raises(InputError, match="label of bag 4 is missing"):
        make_method("prior").fit(bags, y)
