"""One method on all the folds of a data set."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from tqdm.auto import tqdm

from superbag.estimators.base import BagClassifier
from superbag.estimators.class_to_bag.m3i import M3I
from superbag.estimators.registry import METHODS, NO_VARIANT, make_method
from superbag.experiment.configuration import Protocol
from superbag.experiment.fitting import Outcome, OverBudget, fit_fold
from superbag.experiment.folds import Fold, Study
from superbag.experiment.scoring import score_fold
from superbag.experiment.store import OutcomeStore
from superbag.experiment.workers import Workers

FINISHED, FAILED, OVER_BUDGET, SKIPPED = "finished", "failed", "over budget", "skipped"


@dataclass(frozen=True)
class Result:
    """A method's outcomes and scores, fold by fold; or, if ``status`` is not "finished", the reason."""

    dataset: str
    method: str
    variant: str
    status: str = FINISHED
    reason: str = ""
    outcomes: list[Outcome] = field(default_factory=list)
    scores: list[dict[str, float]] = field(default_factory=list)
    reused: int = 0

    @property
    def label(self) -> str:
        return self.method if self.variant == NO_VARIANT else f"{self.method} ({self.variant})"


def fold_scale(method: str, protocol: Protocol) -> str:
    """The scaling of the folds that a method gets: none, if it chooses its own."""
    return "none" if METHODS[method].scales_itself else protocol.scale


def build_estimator(result: Result, protocol: Protocol, study: Study, seed: int) -> BagClassifier:
    parameters = protocol.estimators.get(result.method, {})
    estimator = make_method(result.method, variant=result.variant, blocks=study.data.blocks, **parameters)[
        "estimator"
    ]
    if "random_state" in estimator.get_params() and "random_state" not in parameters:
        estimator.set_params(random_state=seed)
    return estimator


@dataclass(frozen=True)
class CrossValidation:
    """Runs methods on ``workers``, keeping each finished fold in ``store`` and reusing it if ``resume``."""

    workers: Workers = field(default_factory=Workers)
    time_budget: float | None = None
    store: OutcomeStore | None = None
    resume: bool = False

    def __call__(self, result: Result, estimator: BagClassifier, study: Study, scale: str) -> Result:
        """Fill in ``result``. A method that raises is recorded as failed, so that the others go on."""
        folds = study.folds[scale]
        try:
            outcomes, reused = self._outcomes(estimator, study, folds, f"{result.dataset}: {result.label}")
        except OverBudget as error:
            return replace(result, status=OVER_BUDGET, reason=str(error))
        except Exception as error:
            return replace(result, status=FAILED, reason=f"{type(error).__name__}: {error}")
        scores = [
            score_fold(study.data, split, fold.train.classes, outcome)
            for split, fold, outcome in zip(study.splits, folds, outcomes, strict=True)
        ]
        return replace(result, outcomes=outcomes, scores=scores, reused=reused)

    def _outcomes(
        self, estimator: BagClassifier, study: Study, folds: list[Fold], title: str
    ) -> tuple[list[Outcome], int]:
        explain = study.data.instance_labels is not None or study.data.boxes is not None
        paths = [self.store.path(estimator, fold, explain) for fold in folds] if self.store else []
        stored = map(OutcomeStore.load, paths) if self.resume else ()
        done = {number: outcome for number, outcome in enumerate(stored) if outcome is not None}
        reused = len(done)
        memos = study.memos if isinstance(estimator, M3I) and estimator.learn != "weights" else {}
        tasks = [
            (number, estimator, fold, memos.get(fold.digest, {}), explain, self.time_budget)
            for number, fold in enumerate(folds)
            if number not in done
        ]
        with tqdm(desc=title, total=len(folds), initial=reused, unit="fold", leave=False, delay=1) as bar:
            for number, outcome, memo in self.workers.map(_task, tasks, folds) if tasks else ():
                done[number], memos[folds[number].digest] = outcome, memo
                if paths:
                    OutcomeStore.save(paths[number], outcome)
                bar.update()
        return [done[number] for number in range(len(folds))], reused


def _task(
    number: int,
    estimator: BagClassifier,
    fold: Fold,
    memo: dict[str, Any],
    explain: bool,
    time_budget: float | None,
) -> tuple[int, Outcome, dict[str, Any]]:
    """The memo travels apart from the fold, which a cluster receives only once."""
    try:
        fold.train.memo.update(memo)
        return (
            number,
            fit_fold(estimator, fold, explain=explain, time_budget=time_budget),
            dict(fold.train.memo),
        )
    finally:
        fold.train.memo.clear()
