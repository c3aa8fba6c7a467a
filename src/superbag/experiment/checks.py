"""``superbag check``: rerun a quick selection, and compare it with the figures in ``expected.csv``."""

from __future__ import annotations

import hashlib
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.writing import atomic_path
from superbag.datasets import MissingDataError, load_dataset
from superbag.datasets.planted import make_digit_needles, make_keywords, make_slides
from superbag.estimators.registry import METHODS
from superbag.experiment.configuration import Protocol
from superbag.experiment.cross_validation import CrossValidation, Result, build_estimator, fold_scale
from superbag.experiment.evaluation import Evaluation, long_table, summarise
from superbag.experiment.folds import Study, split_bags
from superbag.experiment.workers import Workers

EXPECTED = Path(__file__).with_name("expected.csv")
# How far a mean may move, either way. Accuracy's allows for two bags of Musk1.
TOLERANCES = {"accuracy": 0.025, "average_precision": 0.01, "hamming_loss": 0.005, "r2": 0.02}
_KEY = ["dataset", "method", "variant", "metric"]


class Check(NamedTuple):
    protocol: Protocol
    n_folds: int  # how many of the five folds are run
    is_drawn: bool = False  # from whatever images the user has, where other sets have a checksum
    make: Callable[[], BagData] | None = None  # for a set that has no name in load_dataset


# A check gives one verdict with or without the extra `deep`.
_ALL_BUT_NETWORKS = [name for name, method in METHODS.items() if not method.needs_torch]
_QUICK_ON_TEN_LABELS = [name for name in _ALL_BUT_NETWORKS if name != "witness"]
# On so few bags, another processor's rounding can change which of two close candidates their tuning picks.
_UNTUNED = {name: {"width": 0.125, "C": 10} for name in ("mi-svm-instance", "mi-svm-bag")}
_QUICK = {name: {"solver": "quick"} for name in ("c2b-m", "c2b-sc", "m3i")}
_RARE_WITNESSES = Protocol(methods=["auto"])

CHECKS = {
    "digits": Check(Protocol(methods=_QUICK_ON_TEN_LABELS, estimators=_QUICK), 2),
    "musk1": Check(Protocol(methods=_ALL_BUT_NETWORKS, estimators=_UNTUNED), 5),
    "elephant": Check(Protocol(methods=["c2b", "isd", "c2b-sc", "migraph", "recommended"]), 5),
    "reuters": Check(Protocol(methods=["c2b", "isd-cd", "c2b-sc", "mimlsvm"], scale="l2"), 2),
    "voc": Check(
        Protocol(methods=["c2b", "isd", "auto"], options={"n_images": 400, "min_per_class": 20}),
        2,
        is_drawn=True,
    ),
    "dooly_16_30": Check(Protocol(methods=["recommended", "controls"]), 5),
    "needles": Check(_RARE_WITNESSES, 3, make=make_digit_needles),
    "slides": Check(
        _RARE_WITNESSES, 3, make=partial(make_slides, n_bags=90, size=400, n_features=32, distance=7)
    ),
    "keywords": Check(_RARE_WITNESSES, 3, make=partial(make_keywords, n_words=2000)),
}


def run_checks(update: bool = False, checks: Mapping[str, Check] = CHECKS, path: Path = EXPECTED) -> bool:
    """Print a verdict per data set, and tell whether none failed. ``update`` first stores the results."""
    expected = pd.read_csv(path, dtype={"bags": str, "value": float})
    verdicts = []
    for name, check in checks.items():
        verdict, lines, expected = _judge(name, check, expected, update)
        verdicts.append(verdict)
        print(f"{name}: {verdict}.", "\n  ".join(lines), flush=True)
    if update:
        with atomic_path(path) as temporary:
            expected.to_csv(temporary, index=False, float_format="%.4f")
    print(", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in ("passed", "failed", "skipped")))
    return "failed" not in verdicts


def _judge(
    name: str, check: Check, expected: pd.DataFrame, update: bool
) -> tuple[str, list[str], pd.DataFrame]:
    try:
        measured = _measure(name, check)
    except MissingDataError:
        return "skipped", ["Its files are neither in SUPERBAG_DATA nor in the cache."], expected
    is_own = expected["dataset"] == name
    if update and measured["value"].notna().all():
        expected = pd.concat([expected[~is_own], measured[expected.columns]], ignore_index=True)
    elif check.is_drawn and set(expected.loc[is_own, "bags"]) - set(measured["bags"]):
        return "skipped", ["These are other images than the expected figures were measured on."], expected
    differences = _differences(expected[expected["dataset"] == name], measured)
    if differences:
        return "failed", [f"{len(differences)} of {len(measured)} figures differ:", *differences], expected
    return "passed", [f"Figures within their tolerances: {len(measured)}."], expected


def _measure(name: str, check: Check) -> pd.DataFrame:
    """Mean scores, fitted anew: a check reuses no stored fold."""
    protocol = check.protocol
    with Workers(-1).active(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "VOC classes with fewer")
        data = check.make() if check.make else load_dataset(name, download=False, **protocol.options)
    splits = split_bags(data, folds=5, repeats=1, seed=0)[: check.n_folds]
    results = [Result(name, *pair) for pair in protocol.selection(name, data.task)]
    study = Study.build(data, splits, {fold_scale(result.method, protocol) for result in results})
    run = CrossValidation(Workers(-1))
    results = [
        run(r, build_estimator(r, protocol, study, 0), study, fold_scale(r.method, protocol)) for r in results
    ]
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
