"""``superbag check``: rerun a quick selection, and compare it with the figures in ``expected.csv``."""

from __future__ import annotations

import hashlib
import warnings
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.writing import atomic_path
from superbag.datasets import MissingDataError, load_dataset
from superbag.datasets.planted import (
    make_cells,
    make_digit_needles,
    make_keywords,
    make_relapses,
    make_slides,
)
from superbag.estimators.registry import METHODS
from superbag.experiment.cross_validation import Result, Runner, build_estimator, cross_validate, fold_scale
from superbag.experiment.evaluation import Evaluation, long_table, summarise
from superbag.experiment.folds import TrainingFolds, split_bags, trainable
from superbag.experiment.progress import ENDED, Job, Journal, say_above_bar, showing_progress
from superbag.experiment.protocol import Protocol
from superbag.experiment.scoring import scored
from superbag.experiment.workers import Workers
from superbag.tasks import CLASSIFICATION, REGRESSION, SURVIVAL

EXPECTED = Path(__file__).with_name("expected.csv")
# How far a mean may move, either way. Accuracy's allows for two bags of Musk1.
TOLERANCES = {
    "accuracy": 0.025,
    "average_precision": 0.01,
    "hamming_loss": 0.005,
    "r2": 0.02,
    "harrell_c": 0.025,
    "integrated_brier": 0.015,
}
_KEY = ["dataset", "method", "variant", "metric"]


class Check(NamedTuple):
    protocol: Protocol
    n_folds: int  # how many of the five folds are run
    is_drawn: bool = False  # from whatever images the user has, where other sets have a checksum
    make: Callable[[], BagData] | None = None  # for a set that has no name in load_dataset
    task: str = CLASSIFICATION


# A check gives one verdict with or without the extra `deep`.
_ALL_BUT_NETWORKS = [name for name, method in METHODS.items() if not method.needs_torch]
_QUICK_ON_TEN_LABELS = [name for name in _ALL_BUT_NETWORKS if name != "witness"]
# On so few bags, another processor's rounding can change which of two close candidates their tuning picks.
_UNTUNED = {name: {"width": 0.125, "C": 10} for name in ("mi-svm-instance", "mi-svm-bag")}
# M3I's two costs are fixed likewise. The checks of c2b-m and c2b-sc cover the choice of each.
_COSTS_ON_DIGITS = {"m3i": {"metric_C": 10.0, "weight_C": 100.0}}
_COSTS_ON_VOC = {"m3i": {"metric_C": 1.0, "weight_C": 1.0}}
_RARE_WITNESSES = Protocol(methods=["auto"])

CHECKS = {
    "digits": Check(Protocol(methods=_QUICK_ON_TEN_LABELS, estimators=_COSTS_ON_DIGITS), 2),
    "musk1": Check(Protocol(methods=_ALL_BUT_NETWORKS, estimators=_UNTUNED), 5),
    "elephant": Check(Protocol(methods=["c2b", "isd", "c2b-sc", "migraph", "recommended"]), 5),
    "reuters": Check(Protocol(methods=["c2b", "isd-cd", "c2b-sc", "mimlsvm", "kernel-c2b"], scale="l2"), 2),
    "voc": Check(
        Protocol(
            methods=["c2b", "isd", "m3i", "auto"],
            options={"n_images": 400, "min_per_class": 20},
            estimators=_COSTS_ON_VOC,
        ),
        2,
        is_drawn=True,
    ),
    "dooly_16_30": Check(Protocol(methods=["recommended", "codebook", "controls"]), 5, task=REGRESSION),
    "needles": Check(_RARE_WITNESSES, 3, make=make_digit_needles),
    "slides": Check(
        _RARE_WITNESSES, 3, make=partial(make_slides, n_bags=90, size=400, n_features=32, distance=7)
    ),
    "shares": Check(Protocol(methods=["codebook", "auto"]), 3, make=partial(make_cells, n_bags=90, size=300)),
    "relapses": Check(Protocol(methods=["codebook", "auto", "prior"]), 5, make=make_relapses, task=SURVIVAL),
    "keywords": Check(_RARE_WITNESSES, 3, make=partial(make_keywords, n_words=2000)),
}


def run_checks(
    update: bool = False,
    checks: Mapping[str, Check] = CHECKS,
    path: Path = EXPECTED,
    *,
    only: Collection[str] | None = None,
    methods: Collection[str] | None = None,
) -> bool:
    """Print a verdict per data set, and tell whether none failed. ``update`` first stores the results.

    ``only`` and ``methods`` select data sets and methods. The figures of all others stay as they are.
    """
    expected = pd.read_csv(path, dtype={"bags": str, "value": float})
    selected = _select(checks, only, methods)
    planned_folds = {job: checks[name].n_folds for name, jobs in selected.items() for job in jobs}
    verdicts = []
    with showing_progress(planned_folds, Workers(-1).cores) as journal:
        for name, jobs in selected.items():
            try:
                measured = _measure(name, checks[name], jobs, journal)
            except MissingDataError:
                verdict, lines = "skipped", ["Its files are neither in SUPERBAG_DATA nor in the cache."]
                for job in jobs:
                    journal.about(job).note(ENDED)
            else:
                is_whole = methods is None
                verdict, lines, expected = _judge(name, checks[name], measured, expected, update, is_whole)
            verdicts.append(verdict)
            say_above_bar(f"{name}: {verdict}. " + "\n  ".join(lines))
    if update:
        with atomic_path(path) as temporary:
            expected.to_csv(temporary, index=False, float_format="%.4f")
    print(", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in ("passed", "failed", "skipped")))
    return "failed" not in verdicts


def _select(
    checks: Mapping[str, Check], only: Collection[str] | None, methods: Collection[str] | None
) -> dict[str, list[Job]]:
    """What to fit, by data set."""
    groups = dict.fromkeys(method.group for method in METHODS.values())
    _check_known("check", only or (), list(checks))
    _check_known("method", methods or (), [*METHODS, *groups])
    if any(given is not None and not given for given in (only, methods)):
        raise InputError("An empty list selects nothing. Leave the option out to check everything.")
    names = [name for name in checks if only is None or name in only]
    selected: dict[str, list[Job]] = {}
    for name in names:
        for method, variant in checks[name].protocol.selection(checks[name].task):
            if methods is None or method in methods or METHODS[method].group in methods:
                selected.setdefault(name, []).append(Job("check", name, method, variant))
    if not selected:
        raise InputError(
            f"That selects nothing: no check of {', '.join(methods or ())} runs on {', '.join(names)}."
        )
    return selected


def _check_known(kind: str, given: Collection[str], known: list[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise InputError(f"There is no {kind} {unknown[0]!r}. Choose from: {', '.join(known)}.")


def _judge(
    name: str, check: Check, measured: pd.DataFrame, expected: pd.DataFrame, update: bool, is_whole: bool
) -> tuple[str, list[str], pd.DataFrame]:
    """The verdict, its reasons, and the figures to expect from now on."""
    is_own = expected["dataset"] == name
    is_selected = is_own if is_whole else is_own & expected["method"].isin(measured["method"])
    wanted = expected[is_selected]
    # A part is never updated on other images: its figures would stand among those of the first ones.
    stores = update and measured["value"].notna().all()
    if (
        check.is_drawn
        and set(expected.loc[is_own, "bags"]) - set(measured["bags"])
        and not (stores and is_whole)
    ):
        return "skipped", ["These are other images than the expected figures were measured on."], expected
    if stores:
        wanted = measured[expected.columns]
        expected = _with_rows_replaced(expected, is_selected, wanted)
    if differences := _differences(wanted, measured):
        return "failed", [f"{len(differences)} of {len(measured)} figures differ:", *differences], expected
    return "passed", [f"Figures within their tolerances: {len(measured)}."], expected


def _with_rows_replaced(table: pd.DataFrame, is_replaced: pd.Series, new: pd.DataFrame) -> pd.DataFrame:
    """A figure that was there before keeps its line, so that a diff of the file shows what has changed."""
    lines = table[_KEY].assign(line=range(len(table)))
    rows = pd.concat([table[~is_replaced], new]).merge(lines, "left", _KEY)
    return rows.sort_values("line", kind="stable", ignore_index=True).drop(columns="line")


def _measure(name: str, check: Check, jobs: list[Job], journal: Journal) -> pd.DataFrame:
    """Mean scores, fitted anew: a check reuses no stored fold."""
    protocol = check.protocol
    with Workers(-1).active(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "VOC classes with fewer")
        data = check.make() if check.make else load_dataset(name, download=False, **protocol.options)
    splits = split_bags(data, folds=5, repeats=1, seed=0)[: check.n_folds]
    folds, results = TrainingFolds(trainable(data, splits)), []
    for job in jobs:
        result, runner = (
            Result(name, job.method, job.variant),
            Runner(Workers(-1), journal=journal.about(job)),
        )
        with runner.journal.to_its_end():
            scaled = folds.scaled(data, fold_scale(job.method, protocol))
            result = cross_validate(result, build_estimator(result, protocol, data, 0), scaled, runner)
        results.append(scored(result, data, folds.splits))
    table = summarise(long_table([Evaluation(name, protocol, data, splits, results)])).reset_index()
    table = table[table["metric"].isin(TOLERANCES)].rename(columns={"mean": "value"})
    return table.assign(bags=hashlib.sha256(repr(data.bag_ids.tolist()).encode()).hexdigest()[:8])


def _differences(expected: pd.DataFrame, measured: pd.DataFrame) -> list[str]:
    rows = expected.merge(measured, "outer", _KEY, suffixes=("_expected", ""))
    lines = []
    for row in rows.to_dict("records"):
        wanted, got, tolerance = row["value_expected"], row["value"], TOLERANCES[row["metric"]]
        if not abs(got - wanted) <= tolerance:  # true also if either is absent
            expectation = "nothing" if pd.isna(wanted) else f"{wanted:.3f} ± {tolerance}"
            outcome = (
                f"{got:.3f}" if pd.notna(got) else row["reason"] if pd.notna(row["reason"]) else "nothing"
            )
            lines.append(
                f"{row['method']} ({row['variant']}) {row['metric']}: expected {expectation}, got {outcome}"
            )
    return lines
