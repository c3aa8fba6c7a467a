"""What the report makes of readings."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from report.synthetic import bag_data, evaluation, result

from superbag.report.files import render_report
from superbag.reproduction.readings import chosen_by_inner_folds, judge_readings, readings_of
from superbag.reproduction.verdicts import judge_cells

STOPPED_SHORT = {"gap": np.array(0.4), "converged": np.array(False)}


def read(label, accuracy, inner_error=0.5, **arrays):
    arrays |= {"inner_error": np.array(inner_error)}
    return result("c2b", label, accuracy=[accuracy] * 5, arrays=arrays)


def judged(*readings):
    """c2b on Musk1, whose published 0.828 is reached from 0.718."""
    chosen = chosen_by_inner_folds(result("c2b", "paper"), list(readings))
    source = next(each for each in readings if each.variant == chosen.fold_results[0].chosen["reading"])
    evaluated = evaluation("musk1", bag_data(), [replace(chosen, scores=source.scores)])
    evaluations = [replace(evaluated, readings=readings)]
    (row,) = judge_readings(evaluations, judge_cells(evaluations, every_table=False)).itertuples()
    return row


@pytest.mark.parametrize("method", ["c2b", "isd-ls", "isd", "isd-cd", "c2b-m", "c2b-sc", "m3i"])
def test_each_reading_has_a_label_of_its_own(method):
    readings = readings_of(method)
    assert len({reading.label for reading in readings}) == len(readings)
    assert {reading.scale for reading in readings} == {"none", "standard", "minmax", "l2"}


def test_inner_folds_choose_by_their_own_error_and_never_a_departure():
    row = judged(read("none/sum", 0.6, 0.2), read("l2/sum", 0.9, 0.3), read("l2/mean", 0.95, 0.1))
    assert (row.chosen, row.chosen_readings) == (0.6, "none/sum (5)")
    assert (row.low, row.high, row.hindsight, row.hindsight_reading) == (0.6, 0.9, 0.9, "l2/sum")
    assert (row.departure, row.departure_reading) == (0.95, "l2/mean")


@pytest.mark.parametrize(
    ("chosen", "other", "departure", "expected"),
    [
        (0.72, 0.5, 0.5, "reproduces"),
        (0.99, 0.5, 0.5, "reproduces"),
        (0.71, 0.72, 0.5, "only in hindsight"),
        (0.71, 0.71, 0.72, "only with the mean"),
        (0.71, 0.71, 0.71, "does not reproduce"),
    ],
)
def test_a_figure_does_not_reproduce_only_if_no_reading_reaches_it(chosen, other, departure, expected):
    row = judged(read("none/sum", chosen, 0.1), read("l2/sum", other), read("l2/mean", departure))
    assert row.outcome == expected


def test_a_reading_that_failed_or_stopped_short_leaves_a_miss_open():
    failed = replace(result("c2b", "l2/sum"), status="failed", reason="no memory")
    for doubtful in (failed, read("l2/sum", 0.5, **STOPPED_SHORT)):
        assert judged(read("none/sum", 0.5), doubtful).outcome == "not run"
    assert chosen_by_inner_folds(result("c2b", "paper"), [failed]).reason == "no memory"


def test_an_unconverged_reading_reproduces_nothing():
    row = judged(read("none/sum", 0.9, 0.1, **STOPPED_SHORT), read("l2/sum", 0.5))
    assert (row.outcome, row.hindsight_reading, row.chosen_unconverged) == ("not run", "l2/sum", True)


def test_corel5k_is_shown_with_all_labels_and_with_twenty():
    evaluations = [
        evaluation(name, bag_data(n_labels, official_split=True), [result("b2c", average_precision=[score])])
        for name, n_labels, score in [("corel5k_tokens", 50, 0.123), ("corel5k_tokens_20", 20, 0.456)]
    ]
    files = render_report("reproduce", evaluations)
    published = files["tables.md"].decode().partition("## Published figures")[2]
    assert (
        published.index("0.123") < published.index("ours on corel5k\\_tokens\\_20") < published.index("0.456")
    )
    assert len(pd.read_csv(io.BytesIO(files["verdicts.csv"])).dropna(subset="mean")) == 1
