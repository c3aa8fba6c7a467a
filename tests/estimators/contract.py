"""The methods that the contract tests run on, and a check that classifiers and regressors share."""

import warnings

import numpy as np
import pytest

from superbag import make_method
from superbag.estimators.registry import METHODS

CASES = [(name, "calibrated") for name in METHODS]
CASES += [(name, "paper") for name, method in METHODS.items() if method.group == "family"]
# For what the base class does for all methods: one for each way in which it hands on bags and weights.
REPRESENTATIVES = [
    ("c2b", "calibrated"),  # weights enter the loss, and scores are logits
    ("c2b", "paper"),  # every copy counts
    ("kernel-c2b", "calibrated"),  # class weights multiply the odds
    ("citation-knn", "calibrated"),  # weights enter the votes, and scores are no logits
    ("b2c", "calibrated"),  # weights only move the scores, by offsets from inner folds
]


def on(cases):
    return pytest.mark.parametrize(("name", "variant"), cases)


def short_searches(name, variant="calibrated"):
    """The parameters that make a method quick. It still has something to choose from."""
    parameters = make_method(name, variant=variant)["estimator"].get_params()
    quick = {"cv": 2, "gamma": [0.1, 10], "weight_C": 1, "metric_C": 10, "n_trees": 50}
    if name == "mimlboost":
        quick |= {"n_landmarks": 32, "n_rounds": 8}
    if name in ("dd-svm", "mimlsvm", "mimlsvm+", "migraph", "pooled-svm"):
        quick |= {"C": [1, 30], "width": [1, 0.25]}
    if METHODS[name].needs_torch:
        quick |= {"cv": 4, "n_restarts": 2, "max_epochs": 12, "batch_size": 16, "learning_rate": 0.01}
    if name in ("c2b-m", "c2b-sc", "m3i") and variant == "paper":
        quick["max_iter"] = 30
    return {key: value for key, value in quick.items() if key in parameters}


def build(name, variant):
    """The bare estimator, with short searches."""
    return make_method(name, variant=variant, **short_searches(name, variant))["estimator"]


def odd_bags(like):
    """With a sensor's spike, NetCDF's fill value, a code for missing values, zeros, and many instances."""
    for value in (1e12, 9.97e36):
        spiked = like.copy()
        spiked[0, -1] = value
        yield spiked
    yield from (np.full_like(like, -9999), np.zeros_like(like), np.tile(like, (60, 1)) + 50)


def assert_independent_of_batch(model, bags):
    def outputs(batch):
        found = {"predict": model.predict(batch)}
        for method in ("decision_function", "predict_interval", "class_distances", "instance_scores"):
            if hasattr(model, method):
                found[method] = getattr(model, method)(batch)
        return found

    expected, middle = outputs(bags), len(bags) // 2
    for odd in odd_bags(bags[0]):
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # the odd bag may overflow
            beside = outputs([*bags[:middle], odd, *bags[middle:]])
        for method, values in beside.items():
            others = np.concatenate([np.ravel(own) for own in [*values[:middle], *values[middle + 1 :]]])
            alone = np.concatenate([np.ravel(own) for own in expected[method]])
            np.testing.assert_allclose(others, alone, rtol=1e-5, atol=1e-5, err_msg=method)
