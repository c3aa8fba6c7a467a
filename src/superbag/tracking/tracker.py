"""What one run of a pipeline logs: a run per method and data set, the overall ranking, and the report."""

from __future__ import annotations

import math
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import Metric
from mlflow.exceptions import MlflowException
from skimage.color import rgb2lab

from superbag.core.bag_data import BagData
from superbag.experiment.added_value import AddedValue
from superbag.experiment.cross_validation import SKIPPED, UNCONVERGED, Result, convergence_mark
from superbag.experiment.evaluation import Evaluation, spread
from superbag.experiment.leaderboard import Leaderboard
from superbag.experiment.progress import Journal
from superbag.experiment.significance import mean_interval
from superbag.tasks.metrics import compared_metrics
from superbag.tracking import runs

REPORT_RUN = "report"
MEAN_RANK = "mean_rank"
# Tags. An evaluated run has a rank among its rivals, from 1, by its headline metric.
RANK, HEADLINE, OVERALL = "place", "headline", "overall"
# The colours of the runs, by rank.
_FIRST_COLOUR = (0x1F, 0x66, 0xAD)
_CHANNEL_LEVELS = range(0x10, 0xF1, 0x1C)
_DARKEST, _LIGHTEST = 25, 80  # in CIELAB; any other would fade into a dark or a light page
_N_COLOURS = 100  # they repeat after that


@dataclass(frozen=True)
class Tracker:
    """What the nodes of one run report to: an MLflow experiment, and the journal behind the progress bar.

    All its MLflow runs get the tags ``group`` and ``command``. ``read_options`` are by data set.
    """

    uri: str
    experiment: str
    group: str
    command: str = ""
    read_options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    journal: Journal = field(default_factory=Journal)

    @classmethod
    def open(cls, pipeline: str) -> Tracker:
        client = runs.connect()
        experiment = runs.experiment_id(client, pipeline)
        runs.close_abandoned_runs(client, experiment)
        group = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {uuid.uuid4().hex[:4]}"
        return cls(runs.tracking_uri(), experiment, group)

    def method_run(
        self, result: Result, *, one_of_several_sets: bool
    ) -> AbstractContextManager[runs.TrackedRun]:
        name = f"{result.label} on {result.dataset}" if one_of_several_sets else result.label
        return self._run(
            name, {"dataset": result.dataset, "method": result.method, "variant": result.variant}
        )

    def log_leaderboard(self, leaderboard: Leaderboard, *, one_of_several_sets: bool) -> None:
        """Add each method's scores and rank to the run in which it was fitted."""
        client, data = runs.client_of(self.uri), leaderboard.evaluation.data
        assert data is not None
        verdicts = {entry.result.label: entry for entry in leaderboard.entries}
        # Where no method finished and converged, none takes the first rank.
        for number, result in enumerate(leaderboard.results, start=int(leaderboard.best is None)):
            if result.status == SKIPPED:
                continue
            if self._awaits_scores(client, result.run_id):
                run = runs.TrackedRun(client, result.run_id)
            else:
                run = self._logged_anew(replace(result, scores=[]), data, one_of_several_sets)
            run.log_scores(result, leaderboard.metric, _intervals(leaderboard.evaluation, result))
            tags = {"group": self.group, **_rank_tags(number, leaderboard.metric)}
            if entry := verdicts.get(result.label):
                tags["verdict"] = entry.verdict
                tags["p_value"] = "" if math.isnan(entry.p_value) else f"{entry.p_value:.3g}"
            run.tag(tags)
            # Also as a metric, since MLflow sorts tags as text.
            client.log_metric(run.run_id, RANK, number + 1)

    def log_overall(self, ranks: pd.DataFrame, leaderboards: Sequence[Leaderboard]) -> None:
        """A run per method, with its mean rank and the means of the metrics that it has on every set."""
        ranked = [
            leaderboard for leaderboard in leaderboards if leaderboard.evaluation.dataset in ranks.columns
        ]
        for number, (label, own_ranks) in enumerate(ranks.iterrows()):
            results = [
                result for leaderboard in ranked for result in leaderboard.results if result.label == label
            ]
            means = {
                metric: sum(spread(result, metric)[0] for result in results) / len(results)
                for metric in compared_metrics()
            }
            means |= {MEAN_RANK: own_ranks.mean(), RANK: number + 1}
            tags = {OVERALL: "true", "datasets": " ".join(ranks.columns), **_rank_tags(number, MEAN_RANK)}
            with self._run(f"{label}, overall", tags) as run:
                marked = [result.dataset for result in results if convergence_mark(result)]
                run.tag({UNCONVERGED: f"{UNCONVERGED} on {', '.join(marked)}" if marked else ""})
                now = int(1000 * time.time())
                metrics = [Metric(name, mean, now, 0) for name, mean in means.items() if not math.isnan(mean)]
                run.client.log_batch(run.run_id, metrics)
                run.client.set_terminated(run.run_id)

    def log_report(self, folder: Path, conclusion: Sequence[str]) -> None:
        with self._run(REPORT_RUN, {}) as run:
            run.tag({runs.DESCRIPTION: runs.description(conclusion, self.command)})
            run.client.log_artifacts(run.run_id, str(folder))
            run.client.set_terminated(run.run_id)

    def _run(self, name: str, tags: Mapping[str, str]) -> AbstractContextManager[runs.TrackedRun]:
        shared = {"group": self.group, **runs.command_tags(self.command)}
        return runs.tracked_run(self.uri, self.experiment, name, {**tags, **shared})

    def _awaits_scores(self, client: MlflowClient, run_id: str) -> bool:
        try:
            run = client.get_run(run_id)
        except MlflowException:  # the predictions were tracked in another store
            return False
        return run.info.lifecycle_stage == "active" and RANK not in run.data.tags

    def _logged_anew(self, result: Result, data: BagData, one_of_several_sets: bool) -> runs.TrackedRun:
        """Stored predictions that are evaluated again get a new run, so that every group stays whole."""
        with self.method_run(result, one_of_several_sets=one_of_several_sets) as run:
            run.describe(result.parameters, result.dataset, data)
            run.tag({"fitted_in": result.run_id})
            run.record(result)
        return run


def _intervals(evaluation: Evaluation, result: Result) -> dict[str, float]:
    """The ends of each mean's 95% interval; and with covariates, what the bags add to the headline."""
    ends = {}
    for metric in evaluation.shown_metrics:
        ends[f"low/{metric}"], ends[f"high/{metric}"] = mean_interval(evaluation, result, metric)
    if (found := AddedValue.of(evaluation)) is not None and result is found.both:
        added = found.difference(evaluation.headline)
        ends |= {"bags_add/mean": added.mean, "bags_add/low": added.low, "bags_add/high": added.high}
    return {name: value for name, value in ends.items() if math.isfinite(value)}


def _rank_tags(number: int, metric: str) -> dict[str, str]:
    return {RANK: str(number + 1), HEADLINE: metric, "mlflow.runColor": colour(number)}


def colour(number: int) -> str:
    """That of the run with this rank, from 0."""
    return _palette()[number % _N_COLOURS]


@cache
def _palette() -> list[str]:
    """Each is as far as can be from all before it, in CIELAB, where distance follows the eye."""
    candidates = np.array([_FIRST_COLOUR, *product(_CHANNEL_LEVELS, repeat=3)], np.uint8)
    seen_as = rgb2lab(candidates)
    is_visible = (seen_as[:, 0] > _DARKEST) & (seen_as[:, 0] < _LIGHTEST)
    room, palette = np.where(is_visible, np.inf, 0), []
    for _ in range(_N_COLOURS):
        farthest = room.argmax()
        palette.append(f"#{candidates[farthest].tobytes().hex()}")
        room = np.minimum(room, np.linalg.norm(seen_as - seen_as[farthest], axis=1))
    return palette
