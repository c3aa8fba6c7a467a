"""The methods that the contract tests run on."""

from superbag import make_method
from superbag.estimators.registry import BOTH, METHODS

CASES = [(name, variant) for name, method in METHODS.items() for variant in BOTH[method.group != "family" :]]


def build(name, variant):
    """The bare estimator, with short searches."""
    estimator = make_method(name, variant=variant)["estimator"]
    quick = {"cv": 2, "gamma": [0.1, 10], "weight_C": 1, "metric_C": 10, "n_trees": 50}
    if name == "mimlboost":
        quick |= {"n_landmarks": 32, "n_rounds": 8}
    if METHODS[name].needs_torch:
        quick |= {"cv": 4, "n_restarts": 2, "max_epochs": 12, "batch_size": 16, "learning_rate": 0.01}
    if name in ("c2b-m", "c2b-sc", "m3i") and variant == "paper":
        quick["max_iter"] = 30
    return estimator.set_params(**{key: quick[key] for key in quick.keys() & estimator.get_params().keys()})
