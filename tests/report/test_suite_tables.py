import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from report.synthetic import bag_data, evaluation, result

from superbag.datasets.suite import SUITE
from superbag.experiment.leaderboard import ranks_with_gaps_last
from superbag.report.files import render_report
from superbag.report.summary import summary_text
from superbag.reproduction.published import published_on_suite
from superbag.reproduction.suite import summarise_suite


def scored(method, auc):
    """Two folds, whose mean AUC is ``auc``. The other measures are lower by 0.1 and by 0.2."""
    folds = np.array([auc - 0.01, auc + 0.01])
    return result(method, auc=folds, balanced_accuracy=folds - 0.1, accuracy=folds - 0.2)


def unscored(method, status):
    return replace(result(method), status=status, reason="No reason.")


@pytest.fixture(scope="module")
def evaluations():
    """migraph is best where it finishes, but fails on one set and is left out of another."""
    skipped = unscored("dd", "skipped")
    results = {
        "news_alt_atheism": [scored("auto", 0.8), scored("migraph", 0.9), scored("prior", 0.5)],
        "news_sci_space": [scored("auto", 0.7), unscored("migraph", "failed"), scored("prior", 0.5)],
        "web1": [scored("auto", 0.6), scored("prior", 0.5)],
        "ucsb_breast": [scored("auto", 0.5), scored("migraph", 0.9), scored("prior", 0.5)],
    }
    return [evaluation(name, bag_data(), [*own, skipped], folds=2) for name, own in results.items()]


@pytest.fixture(scope="module")
def files(evaluations):
    return render_report("suite", evaluations)


@pytest.fixture(scope="module")
def figures(files):
    return pd.read_csv(io.BytesIO(files["suite.csv"])).set_index(["metric", "family", "method"]).sort_index()


def test_ties_share_ranks_and_every_gap_is_last():
    scores = pd.DataFrame({"tie": [0.1 + 0.2, 0.3, 0.9, np.nan], "gaps": [0.1, np.nan, np.nan, np.nan]})
    np.testing.assert_array_equal(ranks_with_gaps_last(scores), [[2.5, 1], [2.5, 3], [1, 3], [np.nan] * 2])


def test_means_are_over_the_sets_of_a_family(figures):
    assert figures.loc[("auc", "newsgroups", "auto"), "mean"] == pytest.approx(0.75)
    assert figures.loc[("balanced_accuracy", "newsgroups", "auto"), "mean"] == pytest.approx(0.65)
    assert figures.loc[("auc", "all", "auto"), "mean"] == pytest.approx((0.8 + 0.7 + 0.6 + 0.5) / 4)
    assert set(figures["format_version"]) == {1}


def test_a_gap_gives_no_mean_and_the_last_rank(figures):
    overall = figures.loc[("auc", "all")]
    assert np.isnan(overall.loc["migraph", "mean"])
    assert overall.loc["migraph", ["sets", "sets_scored"]].tolist() == [4, 2]
    assert overall.loc["migraph", "mean_rank"] == (1 + 3 + 3 + 1) / 4
    assert overall.loc["auto", "mean_rank"] == (2 + 1 + 1 + 2.5) / 4
    assert np.isnan(overall.loc["dd", "mean_rank"])


def test_published_means_are_over_the_sets_that_ran(figures):
    published = published_on_suite().set_index(["method", "dataset"])["mean"]["miFV"]
    row = figures.loc[("accuracy", "newsgroups", "miFV")]
    assert row["mean"] == pytest.approx(published[["news_alt_atheism", "news_sci_space"]].mean())
    assert row["variant"] == "published"
    assert row["source"].startswith("Pal et al.")
    assert np.isnan(row["mean_rank"])


def test_each_published_figure_has_a_set_a_protocol_and_a_source():
    published = published_on_suite()
    assert set(published["dataset"]) <= set(SUITE)
    assert published.notna().all(axis=None)
    assert not published.duplicated(["dataset", "method", "metric"]).any()


def test_the_report_orders_methods_by_rank_and_marks_the_best(files):
    auc_table = files["tables.md"].decode().partition("### AUC")[2].partition("###")[0]
    assert [line for line in auc_table.splitlines() if line.startswith("|")][:7] == [
        "| method | newsgroups (2) | web (1) | ucsb (1) | all (4) | mean rank |",
        "| --- | ---: | ---: | ---: | ---: | ---: |",
        "| auto | **0.750** | **0.600** | 0.500 | **0.650** | **1.62** |",
        "| migraph | 1 of 2 | 0 of 1 | **0.900** | 2 of 4 | 2.00 |",
        "| prior | 0.500 | 0.500 | 0.500 | 0.500 | 2.38 |",
        "| dd | 0 of 2 | 0 of 1 | 0 of 1 | 0 of 4 |  |",
        r"| \[Hopfield pooling\] |  |  | 0.895 |  |  |",
    ]
    assert "Ramsauer et al." in auc_table


def test_the_terminal_has_the_same_figures(evaluations):
    lines = [" ".join(line.split()) for line in summary_text(evaluations).splitlines()]
    assert "auto 0.750 0.600 0.500 0.650 1.62" in lines
    assert "migraph 1 of 2 0 of 1 0.900 2 of 4 2.00" in lines
    assert "[Hopfield pooling] 0.895" in lines


def test_a_run_in_which_nothing_finished_still_has_its_tables():
    nothing = [evaluation("web1", bag_data(), [unscored("auto", "failed")])]
    assert "| auto | 0 of 1 | 0 of 1 |" in render_report("suite", nothing)["tables.md"].decode()


def test_a_plug_ins_name_stays_text():
    files = render_report(
        "suite", [evaluation("web1", bag_data(), [scored("=<script>:Model", 0.7)], folds=2)]
    )
    assert b"<script" not in files["report.html"]
    assert b",'=<script>:Model," in files["suite.csv"]


def test_other_data_sets_get_no_suite_tables():
    musk1 = [evaluation("musk1", bag_data(), [scored("auto", 0.9)], folds=2)]
    assert summarise_suite(musk1).empty
    assert "suite.csv" not in render_report("musk1", musk1)
