"""Estimators that are not ours, in the folds of a run."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scoring import Folded
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from toy import FORMS, labelled_bags

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.validation import check_bags
from superbag.estimators.registry import NO_VARIANT, make_estimator
from superbag.experiment.cross_validation import Result
from superbag.experiment.fold_cache import FoldCache

MINE = """
import numpy as np
import helper

class Model:
    def fit(self, bags, y):
        self.classes_ = np.unique(y)

    def predict(self, bags):
        return self.classes_[(self.decision_function(bags) > 0).astype(int)]

    def decision_function(self, bags):
        from lab import late
        return helper.SIGN * late.SIGN * np.array([bag[:, 1].max() - bag[:, 0].max() for bag in bags])
"""


def folded_of(form="binary", **fields):
    bags, y = labelled_bags(form, count=36)
    data = replace(BagData(check_bags(bags), y, np.arange(36).astype(str)), **fields)
    return Folded.of(data, "none")


def run(estimator, folded=None, **options):
    result = Result("toy", "mine", NO_VARIANT)
    return (folded or folded_of()).run(result, estimator, **options)


def pooled(bags):
    return np.array([bag.max(axis=0) for bag in bags])


@pytest.fixture
def her_files(tmp_path, monkeypatch):
    """A working folder with her estimator. Calling the fixture imports it as a new process would."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("lab").mkdir()
    files = {"mine.py": MINE, "helper.py": "SIGN = 1", "lab/__init__.py": "", "lab/late.py": "SIGN = 1"}
    for name, text in files.items():
        Path(name).write_text(text)

    def forget():
        for name in ("mine", "helper", "lab", "lab.late"):
            sys.modules.pop(name, None)

    def load():
        forget()
        return make_estimator("mine:Model", NO_VARIANT, {})

    yield load
    forget()


@pytest.mark.parametrize(
    ("file", "text", "accuracy"),
    [
        ("mine.py", MINE.replace("return helper", "return -helper"), 0),
        ("helper.py", "SIGN = -1", 0),
        ("lab/late.py", "SIGN = -1", 0),
        ("lab/__init__.py", "EDITED = True", 1),
    ],
)
def test_editing_any_file_that_ran_runs_the_folds_again(file, text, accuracy, her_files, tmp_path):
    options = {"cache": FoldCache(tmp_path / "folds"), "resume": True}
    assert run(her_files(), **options).scores[0]["accuracy"] == 1
    Path("notes.py").write_text("UNUSED = True")
    assert run(her_files(), **options).reused == 3
    Path(file).write_text(text)
    edited = run(her_files(), **options)
    assert (edited.reused, edited.scores[0]["accuracy"]) == (0, accuracy)


def test_folds_of_code_that_was_edited_after_its_import_are_not_taken_for_the_new_code(her_files, tmp_path):
    options, estimator = {"cache": FoldCache(tmp_path / "folds"), "resume": True}, her_files()
    run(estimator, **options)
    Path("helper.py").write_text("SIGN = -1")
    run(estimator, **options)
    assert run(her_files(), **options).scores[0]["accuracy"] == 0


@pytest.mark.parametrize("form", FORMS)
def test_a_scikit_learn_pipeline_runs_and_its_inner_parameters_key_the_folds(form, tmp_path):
    options = {"cache": FoldCache(tmp_path), "resume": True}

    def forest(n_trees, pooling=pooled):
        return make_pipeline(FunctionTransformer(pooling), RandomForestClassifier(n_trees, random_state=0))

    results = [run(forest(n_trees), folded_of(form), **options) for n_trees in (9, 9, 10)]
    assert [result.reused for result in results] == [0, 3, 0]
    assert results[0].scores[0]["average_precision" if form == "multilabel" else "accuracy"] > 0.9
    unhashable = [run(forest(9, lambda bags: pooled(bags)), folded_of(form), **options) for _ in range(2)]
    assert [(result.status, result.reused) for result in unhashable] == [("finished", 0)] * 2


class Pooled(BaseEstimator):
    def fit(self, bags, y):
        self.model_ = LogisticRegression().fit(pooled(bags), y)
        return self

    def predict(self, bags):
        return self.model_.predict(pooled(bags))

    def predict_proba(self, bags):
        return self.model_.predict_proba(pooled(bags))


@pytest.mark.parametrize(
    ("method", "answer", "reason"),
    [
        ("predict_proba", np.full((12, 2), np.nan), "NaN for 12 of 12"),
        ("predict_proba", np.r_[np.nan, np.zeros(11)], "NaN for 1 of 12"),
        ("predict_proba", np.zeros((12, 3)), "the shape (12, 3); expected (12, 2)"),
        ("predict", np.zeros(12), "expected 'ant'"),
        ("predict", ["ant"], "the shape (1,)"),
    ],
)
def test_an_answer_that_cannot_be_scored_fails_the_method(method, answer, reason, monkeypatch):
    monkeypatch.setattr(Pooled, method, lambda *_: answer)
    result = run(Pooled())
    assert (result.status, result.scores) == ("failed", [])
    assert reason in result.reason


def test_scores_follow_classes_that_are_not_sorted():
    class Backwards(Pooled):
        classes_ = np.array(["bee", "ant"])

        def predict_proba(self, bags):
            return super().predict_proba(bags)[:, ::-1]

    assert run(Backwards()).scores[0]["auc"] == 1


def test_an_estimator_that_writes_to_its_input_harms_no_other():
    class Careless(Pooled):
        def fit(self, bags, y):
            super().fit(bags, y)
            for bag in bags:
                bag[:] = 0
            y[:] = y[0]

    folded = folded_of()
    assert run(Careless(), folded).status == "finished"
    assert run(Pooled(), folded).scores[0]["accuracy"] == 1


def test_groups_reach_a_fit_that_takes_them_and_any_other_is_warned():
    class Grouped(Pooled):
        def fit(self, bags, y, groups):
            self.best_params_ = {"sizes": np.unique(np.unique(groups, return_counts=True)[1])}
            super().fit(bags, y)

    folded = folded_of(groups=np.arange(36) // 3)
    assert run(Grouped(), folded).fold_results[0].chosen == {"sizes": [3]}
    assert run(Pooled(), folded).fold_results[0].warnings == [
        "Its fit takes no groups, so it was fitted without."
    ]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mine.py:Model", "write mine:Model"),
        ("absent:Model", "Importing absent failed"),
        ("mine:Modle", "has no 'Modle'"),
        ("sklearn.cluster:KMeans", "lacks decision_function or predict_proba"),
        ("sklearn.pipeline:Pipeline", "could not be built"),
    ],
)
def test_a_wrong_name_says_what_is_wrong(name, message, her_files):
    with pytest.raises(InputError, match=message):
        make_estimator(name, NO_VARIANT, {})
