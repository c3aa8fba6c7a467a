"""``evaluate`` by subgroup, against another model, and on the instances that have labels."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import roc_auc_score

from superbag import InputError, evaluate, make_method, read_bags
from superbag.cli import main
from superbag.core.groups import Groups
from superbag.experiment.significance import paired_table
from superbag.metrics.base import Predictions
from superbag.tasks.base import Scored
from superbag.tasks.survival import Survival

pytestmark = pytest.mark.filterwarnings("ignore:.*(unfamiliar|alone predicts)")


def slides(seed, count=80, lesion=3.0, stain=0.0):
    """Most tumours are at site B, whose stain differs. A tumour's first tile is its lesion."""
    rng, bag = np.random.default_rng(seed), np.repeat(np.arange(count), 4)
    is_at_b = np.arange(count) % 2
    has_tumour = np.where(np.arange(count) % 10 < 8, is_at_b, 1 - is_at_b)
    is_lesion = has_tumour[bag] * (np.arange(len(bag)) % 4 == 0)
    columns = {
        "bag": [f"{seed}-{number}s" for number in bag],
        "label": np.where(has_tumour[bag], "tumour", "normal"),
        "site": np.where(is_at_b[bag], "B", "A"),
        "instance_label": is_lesion,
        "size": rng.normal(size=len(bag)) + lesion * is_lesion,
        "hue": rng.normal(size=len(bag)) + stain * is_at_b[bag],
    }
    return pd.DataFrame(columns)


def read(table):
    return read_bags(table, covariate_columns="site")


def trained(method, seed=0, **settings):
    return make_method(method).fit(replace(read(slides(seed, **settings)), covariates=None))


def test_a_model_of_the_site_is_at_chance_within_sites():
    model, test = trained("codebook", lesion=0, stain=3), read(slides(1, 200, lesion=0, stain=3))
    aucs = evaluate(model, test, by="site").query("metric == 'auc'").set_index("part")
    scores, is_at_a = model.decision_function(test), (test.covariates["site"] == "A").to_numpy()
    assert aucs.loc["A", "value"] == pytest.approx(roc_auc_score(test.y[is_at_a], scores[is_at_a]))
    assert aucs.loc["(within)", "value"] == pytest.approx(aucs.loc[["A", "B"], "value"].mean())
    assert aucs.loc["(within)", "low"] < 0.5 < aucs.loc["(within)", "high"] < aucs.loc["all", "value"]


def test_subgroups_may_be_given_as_values_be_missing_or_have_one_class(tmp_path):
    model, test = trained("pooled-svm"), read(slides(1))
    by = np.where(test.y == "tumour", np.where(np.arange(80) < 40, "<b>", None), "=1+1")
    table = evaluate(model, test, by=by, output=tmp_path).set_index(["part", "metric"])["value"]
    assert np.isnan(table["(within)", "auc"])
    assert table["(within)", "accuracy"] == pytest.approx(table["all", "accuracy"])
    assert set(pd.read_csv(tmp_path / "subgroups.csv")["subgroup"]) == {
        "<b>",
        "'=1+1",
        "(missing)",
        "(within)",
    }
    assert "<b>" not in (tmp_path / "report.html").read_text().partition("By subgroup")[2]
    evaluate(model, test, output=tmp_path)
    assert not (tmp_path / "subgroups.csv").exists()
    with pytest.raises(InputError, match="at most 50 subgroups"):
        evaluate(model, test, by=np.arange(80))


def test_the_difference_is_paired_and_leaves_out_what_either_model_has_seen():
    ours, theirs, test = (
        trained("codebook"),
        trained("prior", seed=2),
        read(pd.concat([slides(1), slides(2, 10)])),
    )
    with pytest.warns(UserWarning, match="10 of 90 bags"):
        table = evaluate(ours, test, against=theirs).query("metric == 'auc'").set_index("part")
    auc = roc_auc_score(test.y[:80], ours.decision_function(test.bags[:80]))
    assert 0.2 < table.loc["difference", "low"] < table.loc["difference", "value"] == pytest.approx(auc - 0.5)
    same = evaluate(ours, read(slides(1)), against=ours).query("part == 'difference'")
    assert (same[["value", "low", "high"]] == 0).all(axis=None)


def test_models_of_different_questions_are_refused():
    test = read(slides(1))
    for other in (
        make_method("prior").fit(test.bags, np.arange(80) % 2),
        make_method("prior", task="regression").fit(test.bags, range(80)),
    ):
        with pytest.raises(InputError, match=r"predict different things|takes a model of 2 classes"):
            evaluate(trained("prior"), test, against=other)


def test_two_equally_good_risks_seldom_differ(monkeypatch):
    monkeypatch.setattr("superbag.metrics.bootstrap._DRAWS", 200)
    rng, task, p_values = np.random.default_rng(0), Survival.named(None), []
    for _ in range(100):
        hidden = rng.normal(size=(40, 1))
        truth = np.column_stack([rng.exponential(np.exp(-hidden)), rng.random(40) < 0.6])
        ours, theirs = (Predictions(hidden + rng.normal(size=(40, 1))) for _ in range(2))
        p_values.append(
            paired_table(Scored(task, truth, ours), theirs, Groups.singletons(40), rng)["p_value"][0]
        )
    assert 1 <= np.sum(np.array(p_values) < 0.05) <= 10


@pytest.mark.parametrize("spellings", [(0, 1), ("normal", "Tumour")])
def test_instances_are_scored_where_they_have_labels(spellings):
    model, table = trained("codebook"), slides(1)
    is_lesion, is_labelled = table["instance_label"] == 1, np.arange(len(table)) % 7 > 0
    table["instance_label"] = np.where(is_labelled, np.where(is_lesion, *spellings[::-1]).astype(str), "")
    row = evaluate(model, read(table)).set_index("metric").loc["instance_auc"]
    scores = np.concatenate(model.instance_scores(read(table)))
    assert (
        row["low"] < row["value"] == pytest.approx(roc_auc_score(is_lesion[is_labelled], scores[is_labelled]))
    )
    assert "instance_auc" not in set(evaluate(trained("prior"), read(table))["metric"])


@pytest.mark.filterwarnings("ignore:The data has a fixed split")
def test_a_fixed_split_tells_whether_the_bags_add_anything(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = slides(0, count=160)
    table["split"] = np.where(np.arange(len(table)) < len(table) / 2, "train", "test")
    table.to_csv("slides.csv", index=False)
    arguments = ["slides.csv", "--covariates", "site", "--methods", "codebook", "--params", "n_jobs=1"]
    output = CliRunner().invoke(main, ["compare", *arguments], catch_exceptions=False).output

    data = read_bags(table, covariate_columns="site")
    both, alone = (make_method(name).fit(data) for name in ("codebook", "prior"))
    expected = evaluate(both, data, against=alone).set_index(["part", "metric"]).T["difference", "auc"]
    said = re.search(r"add something to the covariates: (\S+) in AUC \(95% interval (\S+) to (\S+)\)", output)
    assert list(map(float, said.groups())) == pytest.approx(expected.tolist(), abs=0.02)
