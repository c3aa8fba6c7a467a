"""How often the 95% intervals of ``evaluate`` hold the true value, on made-up patients.

A patient's slides share a label and most of their noise. The true value is that of a very large cohort.
It takes half an hour on two cores. Arguments name some of the kinds.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import softmax

from superbag.core.groups import Groups
from superbag.metrics.base import Predictions
from superbag.tasks.base import Scored
from superbag.tasks.classification import Binary, Multiclass, Multilabel
from superbag.tasks.regression import Regression

COHORTS, LARGE, PATIENTS = 1000, 100_000, (10, 20, 50, 200)
PATIENT_NOISE, SLIDE_NOISE = 0.9, 0.45


def noise(patients, n_columns, draw):
    shared = draw(size=(patients[-1] + 1, n_columns))[patients]
    return PATIENT_NOISE * shared + SLIDE_NOISE * draw(size=shared.shape)


def classes(patients, rng, shares, signal, missed=0):
    """The slides' classes, and a model's predictions of them."""
    y = np.searchsorted(np.cumsum(shares), (patients + 0.5) / (patients[-1] + 1))
    truth = y[:, None] == np.arange(len(shares))
    looks_like = np.where((rng.random(patients[-1] + 1) < missed)[patients], 0, y)
    scores = signal * (looks_like[:, None] == np.arange(len(shares))) + np.sqrt(2) * noise(
        patients, len(shares), rng.normal
    )
    scores -= scores.mean(axis=1, keepdims=True)
    predicted = scores == scores.max(axis=1, keepdims=True)
    names, numbers = tuple(map(str, range(len(shares)))), np.arange(len(shares))
    task = (
        Binary(names, positive=1, classes=numbers) if len(shares) == 2 else Multiclass(names, classes=numbers)
    )
    return Scored(task, truth, Predictions(predicted, scores, softmax(signal / 2 * scores, axis=1)))


def labels(patients, rng):
    truth = (rng.random((patients[-1] + 1, 4)) < [0.5, 0.4, 0.3, 0.2])[patients]
    scores = 2 * (truth - 0.5) + noise(patients, 4, rng.normal)
    return Scored(Multilabel(tuple("abcd"), classes=np.arange(4)), truth, Predictions(scores > 0, scores))


def measurements(patients, rng, degrees_of_freedom):
    values = 1.5 * rng.normal(size=(patients[-1] + 1, 1))[patients]
    truth = values + noise(patients, 1, partial(rng.standard_t, degrees_of_freedom))
    intervals = np.stack([values - 1.8, values + 1.8], axis=-1)
    return Scored(Regression(("y",)), truth, Predictions(values, intervals=intervals))


# A model, and the fewest and most slides of a patient.
KINDS = {
    "two classes": (partial(classes, shares=[0.6, 0.4], signal=1.5), (4, 4)),
    "the same, one slide": (partial(classes, shares=[0.6, 0.4], signal=1.5), (1, 1)),
    "a good model, 20% ill": (partial(classes, shares=[0.8, 0.2], signal=3), (1, 8)),
    "clear, but a quarter missed": (partial(classes, shares=[0.6, 0.4], signal=6, missed=0.25), (1, 1)),
    "chance": (partial(classes, shares=[0.5, 0.5], signal=0), (1, 1)),
    "three classes": (partial(classes, shares=[0.5, 0.3, 0.2], signal=2), (1, 4)),
    "four labels": (labels, (1, 4)),
    "regression": (partial(measurements, degrees_of_freedom=1000), (1, 4)),
    "the same, long tails": (partial(measurements, degrees_of_freedom=5), (1, 1)),
}


def coverage(kind, n_patients):
    """For each metric, the share of intervals that hold the true value; and the AUC's mean width."""
    (model, (fewest, most)), rng = KINDS[kind], np.random.default_rng(n_patients)

    def patients_of_slides(count):
        return np.repeat(np.arange(count), rng.integers(fewest, most + 1, count))

    everyone = patients_of_slides(LARGE)
    large = model(everyone, rng)
    true_values = pd.Series(large.values(large.task.metrics))
    true_values = true_values.drop("interval_width", errors="ignore")  # it is the same for every bag
    hits, widths = [], []
    for _ in range(COHORTS):
        patients = patients_of_slides(n_patients)
        task, truth, predictions = model(patients, rng)
        table = task.bootstrap(truth, predictions, Groups.named(patients), rng)
        table = table.set_index("metric").loc[true_values.index]
        hits.append(((table["low"] <= true_values) & (true_values <= table["high"]))[table["value"].notna()])
        widths.append((table["high"] - table["low"]).get("auc", np.nan))
    return {**pd.DataFrame(hits).astype(float).mean(), "width of AUC": np.mean(widths)}


if __name__ == "__main__":
    kinds = sys.argv[1:] or KINDS
    cells = [(kind, n_patients) for kind in kinds for n_patients in PATIENTS]
    rows = Parallel(n_jobs=-1)(delayed(coverage)(*cell) for cell in cells)
    table = pd.DataFrame(rows, pd.MultiIndex.from_tuples(cells))
    for kind in kinds:
        print(f"\n{kind}\n{table.loc[kind].dropna(axis=1).round(3).to_string()}")
