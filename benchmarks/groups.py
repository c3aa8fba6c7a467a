"""What groups, copies and class weights do to a model's answers on new bags. Means over seeded draws."""

import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import recall_score, roc_auc_score

from superbag import make_method
from superbag.core.bags import Array
from superbag.datasets import load_dataset

N_PATIENTS, BAGS_PER_PATIENT, PATIENT_DRAWS = 40, 5, 20
N_RARE, N_COMMON, COPIES, ELEPHANT_DRAWS = 15, 60, 4, 10
NOISE = 0.05  # of a near copy, in standard deviations of each feature


def patients(rng: np.random.Generator, count: int, signal: float) -> tuple[Array, Array, Array]:
    """Near copies of a bag of 8 x 6 normal numbers per patient. A tossed label moves one by ``signal``."""
    y, groups = rng.integers(2, size=count), np.arange(count).repeat(BAGS_PER_PATIENT)
    bags = rng.normal(size=(count, 8, 6))
    bags[:, 0, 0] += signal * y
    return bags[groups] + 0.1 * rng.normal(size=bags[groups].shape), y[groups], groups


def on_patients(seed: int) -> list[dict[str, object]]:
    rows = []
    for method, signal in (("auto", 0), ("auto", 4), ("c2b", 4)):
        rng = np.random.default_rng(seed)
        (bags, y, groups), (new, truth, _) = patients(rng, N_PATIENTS, signal), patients(rng, 200, signal)
        first = slice(None, None, BAGS_PER_PATIENT)
        fits = {"one bag each": (bags[first], y[first]), "no groups": (bags, y), "groups": (bags, y, groups)}
        for name, arguments in fits.items():
            model = make_method(method).fit(*arguments)
            row = {"method": method, "signal": signal, "fit": name, "accuracy": model.score(new, truth)}
            if hasattr(model, "predict_proba"):
                row["confidence"] = model.predict_proba(new).max(axis=1).mean()
            rows.append(row)
    return rows


def on_elephant(seed: int) -> list[dict[str, object]]:
    data, rng = load_dataset("elephant"), np.random.default_rng(seed)
    rare, common = (rng.permutation(np.flatnonzero(data.y == label)) for label in (1, 0))
    train, test = np.r_[rare[:N_RARE], common[:N_COMMON]], np.r_[rare[N_RARE:], common[N_COMMON:]]
    copied = np.r_[train, rare[:N_RARE].repeat(COPIES - 1)]
    spread = NOISE * data.bags[train].instances.std(axis=0)
    near = [*data.bags[train]]
    near += [bag + spread * rng.normal(size=bag.shape) for bag in data.bags[copied[len(train) :]]]
    fits = {
        "as it is": (None, data.bags[train], data.y[train]),
        "balanced": ("balanced", data.bags[train], data.y[train]),
        "exact copies": (None, data.bags[copied], data.y[copied]),
        "near copies, grouped": (None, near, data.y[copied], copied),
        "near copies, no groups": (None, near, data.y[copied]),
    }
    rows = []
    for method in ("auto", "kernel-c2b", "c2b", "pooled-svm"):
        for name, (class_weight, *arguments) in fits.items():
            model = make_method(method, class_weight=class_weight).fit(*arguments)
            recalls = recall_score(data.y[test], model.predict(data.bags[test]), average=None)
            auc = roc_auc_score(data.y[test], model.decision_function(data.bags[test]))
            rows.append({"method": method, "fit": name, "rare": recalls[1], "common": recalls[0], "auc": auc})
    return rows


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Many bags are near copies")
    for measure, draws, keys in (
        (on_patients, PATIENT_DRAWS, ["method", "signal", "fit"]),
        (on_elephant, ELEPHANT_DRAWS, ["method", "fit"]),
    ):
        table = pd.DataFrame([row for seed in range(draws) for row in measure(seed)])
        print(table.groupby(keys, sort=False).mean().round(3), end="\n\n")
