"""Gathering a data set's results."""

from __future__ import annotations

from superbag.experiment.configuration import Protocol
from superbag.experiment.cross_validation import Result
from superbag.experiment.evaluation import Evaluation
from superbag.experiment.folds import Study
from superbag.pipelines.run import Absent, Run


def evaluate(dataset: str, run: Run, study: Study | Absent, *trained: list[Result]) -> Evaluation:
    results = [result for selected in trained for result in selected]
    protocol = run.protocols.get(dataset, Protocol())
    if isinstance(study, Absent):
        return Evaluation(dataset, protocol, None, [], results)
    return Evaluation(dataset, protocol, study.data, study.splits, results)
