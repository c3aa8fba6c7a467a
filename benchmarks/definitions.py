"""Would another definition of a metric make the papers' inconsistent rows agree?

First it counts the rows that each definition still rules out. Then it blurs a good method's scores on Reuters
until their one-error is the published rows', and prints the other metrics by bag and by label.
"""

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

from superbag import make_method, metrics
from superbag.datasets import load_dataset
from superbag.experiment.folds import split_bags
from superbag.reproduction.published import published_cells
from superbag.reproduction.verdicts import STATED_LABELS, conflicts

NOISES = np.linspace(0, 3, 301)  # in standard deviations of the scores
RANKING_METRICS = ["one_error", "coverage", "ranking_loss", "average_precision"]


def published_rows() -> pd.DataFrame:
    cells = published_cells().query("metric != 'accuracy'")
    return cells.pivot_table("mean", ["dataset", "paper", "method"], "metric")


def count_broken_bounds(rows: pd.DataFrame) -> None:
    stated = rows.loc[list(STATED_LABELS)]
    found = [
        each for key, row in stated.iterrows() for each in conflicts(row.to_dict(), STATED_LABELS[key[0]])
    ]
    by_coverage = sum("coverage" in each.metrics for each in found)
    by_precision = len(found) - by_coverage
    above_one = int((rows["coverage"] > 1).sum())
    print(f"Of {len(rows)} multi-label rows, bounds broken under each definition:")
    print(f"  standard: {by_coverage} of coverage, {by_precision} of average precision")
    print(f"  coverage as a share of the labels: {above_one} coverages above 1, and those {by_precision}")
    print(f"  coverage counted from 1: {len(rows) - above_one} coverages below 1, and all the standard ones")
    print(f"  average precision by label: the {by_coverage} of coverage")
    print("  ranking loss by label too: none, as no bound joins a metric by label to one by bag")


def blur_to_the_published_error(published: pd.DataFrame) -> None:
    data = load_dataset("reuters")
    truth, scores = np.asarray(data.y), np.empty(np.shape(data.y))
    for train, test in split_bags(data, folds=5, repeats=1, seed=0):
        model = make_method("c2b", scale="l2").fit(data.bags[train], truth[train])
        scores[test] = model.decision_function(data.bags[test])
    noise = np.random.default_rng(0).normal(0, scores.std(), scores.shape)
    errors = np.array([metrics.one_error(truth, scores + size * noise) for size in NOISES])
    blurred = scores + NOISES[np.abs(errors - published["one_error"].mean()).argmin()] * noise
    table = published[RANKING_METRICS].agg(["min", "max"]).rename("published, {}".format)
    table.loc["ours, by bag"] = [getattr(metrics, name)(truth, blurred) for name in RANKING_METRICS]
    by_label = 1 - roc_auc_score(truth, blurred), average_precision_score(truth, blurred)
    table.loc["ours, by label"] = [np.nan, np.nan, *by_label]
    print(table.round(3).to_string())


if __name__ == "__main__":
    rows = published_rows()
    count_broken_bounds(rows)
    blur_to_the_published_error(rows.loc["reuters"])
