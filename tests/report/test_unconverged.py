"""An unconverged figure is marked everywhere, is never the best, and supports nothing."""

import io
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from report.synthetic import CLASS_METRICS, bag_data, evaluation, result

from superbag.experiment.cross_validation import convergence_mark
from superbag.experiment.evaluation import long_table
from superbag.experiment.leaderboard import Leaderboard, conclusion, leaderboards_of, overall_ranks
from superbag.report.files import render_report
from superbag.report.summary import summary_text
from superbag.reproduction.published import BENCHMARKS

SOLVED = {"gap": np.array(0.004), "converged": np.array(True)}
WITH_A_GAP = {"gap": np.array(0.4), "converged": np.array(False)}
WITHOUT_A_GAP = {"converged": np.array(False)}
UNSOLVED_SCORE = "0.987"


def scoring(method, score, arrays=None):
    measures = dict.fromkeys([*CLASS_METRICS, "instance_auc"], [score] * 5)
    return result(method, "paper", arrays=arrays, **measures)


def on(datasets, arrays):
    """isd would be the best by far."""
    results = [scoring("isd", float(UNSOLVED_SCORE), arrays), scoring("isd-ls", 0.7), scoring("c2b", 0.5)]
    return [evaluation(name, bag_data(), results) for name in datasets]


@pytest.mark.parametrize(
    ("arrays", "mark"),
    [
        (SOLVED, ""),
        (WITH_A_GAP, "unconverged, gap up to 40%"),
        (WITHOUT_A_GAP, "unconverged"),
        (WITHOUT_A_GAP | {"gap": np.array(np.nan)}, "unconverged"),
    ],
)
def test_one_fold_is_enough_for_the_mark(arrays, mark):
    solved, last = scoring("isd", 0.5, SOLVED), scoring("isd", 0.5, arrays).fold_results[-1]
    assert convergence_mark(replace(solved, fold_results=[*solved.fold_results[:-1], last])) == mark


@pytest.mark.parametrize("datasets", [["musk1"], [*BENCHMARKS, "web1"]], ids=["one set", "several"])
def test_no_row_shows_the_figure_without_its_mark_or_in_bold(datasets):
    evaluations = on(datasets, WITHOUT_A_GAP)
    files = render_report("benchmark", evaluations)
    rows = {name: files[name].decode().splitlines() for name in files if name.endswith((".md", ".tex"))}
    rows["page"] = re.findall(r"<tr.*?</tr>", files["report.html"].decode(), re.S)
    rows["terminal"] = summary_text(evaluations).splitlines()
    for where, lines in rows.items():
        showing = [line for line in lines if UNSOLVED_SCORE in line]
        assert showing, where
        assert [line for line in showing if "unconverged" not in line] == []
        assert [line for line in showing if re.search(r'\*\*|textbf|class="best"', line)] == []
    table = long_table(evaluations)
    assert set(table.loc[table["reason"] == "unconverged", "method"]) == {"isd"}


def test_a_converged_run_has_no_word_of_it():
    evaluations = on(["musk1", "web1"], SOLVED)
    files = render_report("benchmark", evaluations)
    for text in (summary_text(evaluations), files["tables.md"].decode(), files["report.html"].decode()):
        assert "converge" not in text.lower()


def test_it_is_not_the_best_and_enters_no_test():
    leaderboard = Leaderboard.of(*on(["musk1"], WITH_A_GAP))
    entries = [(entry.result.method, entry.verdict) for entry in leaderboard.entries]
    assert entries == [("isd-ls", "best"), ("c2b", "worse"), ("isd", "unconverged")]
    assert leaderboard.entries[1].difference.mean == pytest.approx(-0.2)
    assert np.isnan(leaderboard.entries[2].p_value)


def test_it_supports_no_claim_and_gets_no_verdict():
    files = render_report("musk1", on(["musk1"], WITHOUT_A_GAP))
    claims, verdicts = (pd.read_csv(io.BytesIO(files[name])) for name in ("claims.csv", "verdicts.csv"))
    assert dict(zip(claims["better"], claims["outcome"], strict=True)) == {
        "isd": "unconverged",
        "isd-ls": "supported",
    }
    assert claims["p_value"].isna().tolist() == [True, False]
    assert verdicts.loc[verdicts["unconverged"], ["method", "verdict"]].to_numpy().tolist() == [
        ["isd", "unconverged"]
    ]


def test_one_unconverged_set_takes_a_method_out_of_the_ranks():
    evaluations = [*on(["web1", "ucsb_breast"], SOLVED), *on(["news_sci_space"], WITH_A_GAP)]
    leaderboards = leaderboards_of(evaluations)
    assert overall_ranks(leaderboards).mean(axis=1).to_dict() == {"isd-ls (paper)": 1, "c2b (paper)": 2}
    assert "Unconverged, and so left out of the ranks: isd (paper) on news_sci_space." in conclusion(
        leaderboards
    )
    suite = pd.read_csv(io.BytesIO(render_report("suite", evaluations)["suite.csv"]))
    assert set(suite.loc[suite["mean_rank"] == 1, "method"]) == {"isd-ls"}
    assert set(suite.loc[suite["unconverged"], "method"]) == {"isd"}


@pytest.mark.parametrize("datasets", [["musk1"], ["musk1", "web1"]], ids=["one set", "several"])
def test_where_all_are_unconverged_none_is_the_best(datasets):
    results = [scoring("isd", 0.9, WITHOUT_A_GAP), scoring("m3i", 0.8, WITH_A_GAP)]
    evaluations = [evaluation(name, bag_data(), results) for name in datasets]
    for text in (summary_text(evaluations), render_report("own", evaluations)["tables.md"].decode()):
        assert "No method is named the best" in text
        assert not re.search(r"Best|\*\*0\.[89]00", text)
