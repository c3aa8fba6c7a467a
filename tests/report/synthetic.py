"""Evaluations with made-up scores, of any size and without training."""

from dataclasses import replace

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.bags import Bags
from superbag.estimators.registry import ABLATION
from superbag.experiment.cross_validation import SKIPPED, Result
from superbag.experiment.evaluation import Evaluation
from superbag.experiment.fitting import FoldResult
from superbag.experiment.folds import split_bags
from superbag.experiment.protocol import Protocol
from superbag.reproduction.published import BENCHMARKS, with_published
from superbag.tasks import task_of
from superbag.tasks.classification import Multiclass

CLASS_METRICS = [metric.name for metric in Multiclass.compared]


def bag_data(n_labels=None, *, n_bags=100, single_share=0.5, official_split=False):
    """Two classes, or a label matrix whose first bags have one label and the rest two."""
    index = np.arange(n_bags)
    y = index % 2
    if n_labels:
        y = np.eye(n_labels, dtype=int)[index % n_labels]
        y[index >= single_share * n_bags] += np.roll(y, 1, axis=1)[index >= single_share * n_bags]
    bags = Bags.from_sizes(np.zeros((2 * n_bags, 1)), [2] * n_bags)
    return BagData(bags, y, index.astype(str), is_test=index % 5 == 0 if official_split else None)


def result(method, variant="default", *, arrays=None, warnings=(), **values):
    """``values`` gives each metric's value on each fold."""
    scores = [
        dict(zip(values, fold, strict=True), fit_seconds=1.0) for fold in zip(*values.values(), strict=True)
    ]
    arrays = {"objective_trace": 1 + 0.7 ** np.arange(12)} | (arrays or {})
    fold_results = [FoldResult(arrays, {}, 1.0, 0.0, list(warnings)) for _ in scores]
    return Result("", method, variant, fold_results=fold_results, scores=scores)


def evaluation(dataset, data, results, **protocol):
    protocol = with_published(Protocol(**protocol), dataset)
    splits = [] if data is None else split_bags(data, folds=protocol.folds, repeats=protocol.repeats, seed=0)
    return Evaluation(dataset, protocol, data, splits, [replace(r, dataset=dataset) for r in results])


def whole_reproduction():
    """Every method of ``reproduce`` on every set, with Corel5K skipped for its stand-in."""
    rng = np.random.default_rng(0)
    sets = {name: bag_data() for name in (*BENCHMARKS, "corel20")} | {
        "voc": bag_data(20),
        "reuters": bag_data(7, single_share=0.85),
        "corel5k_tokens": bag_data(374, official_split=True),
    }
    evaluations = []
    for name, data in sets.items():
        methods = "published prior" if name == "corel5k_tokens" else "family published controls mimlsvm"
        metrics = [metric.name for metric in task_of(data).compared if metric.is_main]
        n_folds = 5 if data.is_test is None else 1
        results = [
            result(*key, **{m: rng.normal(rng.uniform(0.6, 0.9), 0.03, n_folds) for m in metrics})
            for key in with_published(Protocol(methods=methods, variants=list(ABLATION)), name).selection()
        ]
        evaluations.append(evaluation(name, data, results))
    skipped = [replace(r, status=SKIPPED, reason="No features.", scores=[], fold_results=[]) for r in results]
    return [*evaluations, evaluation("corel5k", None, skipped)]
