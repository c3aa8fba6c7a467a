"""Covariates beside the bags, in every task."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from superbag import BagData, InputError, evaluate, load_model, make_method, save_model
from superbag.core.groups import Groups
from superbag.core.validation import check_bags
from superbag.estimators import Codebook
from superbag.estimators.covariates.encoding import LINES, Encoding

# Each task, its headline metric, and its y from a hidden number.
TASKS = {
    "binary": ("classification", "auc", lambda z: z > 0),
    "classes": ("classification", "auc", lambda z: np.array(["b", "a", "c"])[np.digitize(z, [-0.8, 0.8])]),
    "labels": ("classification", "auc", lambda z: np.column_stack([z > 0, z < -1]).astype(int)),
    "regression": ("regression", "r2", lambda z: 100 + 7 * z),
    "ordinal": ("ordinal", "kappa", lambda z: np.digitize(z, [-0.8, 0.8])),
    "survival": (
        "survival",
        "harrell_c",
        lambda z: np.column_stack([np.exp(-z).clip(max=4), np.exp(-z) < 4]),
    ),
}


def patients(seed, count=120, of_bags=1.0):
    """Bags, covariates with gaps, and a hidden number that age, stage and the bags each add to."""
    rng = np.random.default_rng(seed)
    hidden, age, stage = rng.normal(size=count), rng.normal(60, 10, count), rng.integers(3, size=count)
    bags = rng.normal(size=(count, 4, 3))
    bags[:, :, 0] += 2 * hidden[:, None]
    table = pd.DataFrame({"age": age, "stage": np.array(["I", "II", "III"])[stage]}, rng.permutation(count))
    table = table.mask(rng.random((count, 2)) < 0.04)
    return bags, table, of_bags * hidden + (age - 60) / 12 + (stage - 1) * 0.7 + 0.3 * rng.normal(size=count)


@pytest.mark.filterwarnings("ignore:.*unfamiliar")
@pytest.mark.parametrize("method", ["auto", "codebook"])
@pytest.mark.parametrize("kind", TASKS)
def test_both_beat_either_alone_and_a_model_file_keeps_them(kind, method, tmp_path):
    (task, metric, y_of), (bags, table, z), (new, new_table, new_z) = (
        TASKS[kind],
        patients(0),
        patients(1, 200),
    )
    both, clinical = (
        make_method(name, task=task).fit(bags, y_of(z), covariates=table) for name in (method, "prior")
    )
    plain = make_method("codebook", task=task).fit(bags, y_of(z))
    save_model(both, tmp_path / "model")
    loaded, data = (
        load_model(tmp_path / "model"),
        BagData(check_bags(new), y_of(new_z), np.arange(200), covariates=new_table),
    )
    np.testing.assert_array_equal(
        loaded.predict(data), both.predict(new, covariates=new_table[["stage", "age"]])
    )
    best, *others = (
        evaluate(each, data).set_index("metric").loc[metric, "value"] for each in (loaded, clinical, plain)
    )
    assert best > max(others) + 0.04
    assert len(loaded.instance_scores(new[:2])[1]) == 4


def test_noise_beside_telling_covariates_costs_little():
    (bags, table, z), (new, new_table, new_z) = patients(0, of_bags=0), patients(1, 300, of_bags=0)
    errors = [
        np.std(
            make_method(name, task="regression").fit(bags, z, covariates=table).predict(new, new_table)
            - new_z
        )
        for name in ("auto", "prior")
    ]
    assert errors[0] < 1.05 * errors[1]


def test_the_covariates_alone_are_a_logistic_regression():
    rng = np.random.default_rng(0)
    table, bags = rng.normal(size=(600, 2)), rng.normal(size=(600, 1, 1))
    y = table @ [1.5, -1] + rng.logistic(size=600) > 0
    ours = make_method("prior").fit(bags, y, covariates=table).predict_proba(bags, table)
    np.testing.assert_allclose(ours, LogisticRegression().fit(table, y).predict_proba(table), atol=0.04)


@pytest.mark.parametrize("shape", [lambda a, b: abs(a), lambda a, b: a * b], ids=["curve", "interaction"])
def test_a_curve_or_an_interaction_is_found(shape):
    rng = np.random.default_rng(0)
    table, bags = rng.normal(size=(300, 2)), rng.normal(size=(300, 1, 1))
    y = shape(*table.T)
    model = make_method("prior", task="regression").fit(bags[:200], y[:200], covariates=table[:200])
    assert np.corrcoef(model.predict(bags[200:], table[200:]), y[200:])[0, 1] > 0.9


def test_one_molecule_at_several_doses_is_several_observations():
    rng = np.random.default_rng(0)
    molecules, doses = rng.normal(size=(30, 3, 2)), pd.DataFrame({"dose": np.tile([1.0, 2, 3, 4], 30)})
    bags, y = np.repeat(molecules, 4, axis=0), (doses["dose"] > 2).astype(int)
    assert (make_method("codebook").fit(bags, y, covariates=doses).predict(bags, doses) == y).all()


def test_a_prediction_depends_on_no_other_bags_covariates():
    bags, table, z = patients(0)
    model, table = Codebook().fit(bags, z > 0, covariates=table), table.assign(age=table["age"].where(z > 0))
    one_by_one = [model.decision_function(bags[[n]], table.iloc[[n]])[0] for n in range(10)]
    np.testing.assert_allclose(one_by_one, model.decision_function(bags, table)[:10], atol=1e-6)


def test_bags_of_weight_zero_and_a_fixed_splits_test_bags_shape_no_encoding():
    bags, table, z = patients(0)
    is_test, expected = (
        np.arange(120) >= 80,
        make_method("prior").fit(bags[:80], z[:80] > 0, covariates=table[:80]),
    )
    table.iloc[80:] = [1000.0, "IV"]
    weighted = make_method("prior").fit(bags, z > 0, sample_weight=~is_test, covariates=table)
    with pytest.warns(UserWarning, match="fixed split"):
        split = make_method("prior").fit(
            BagData(check_bags(bags), z > 0, np.arange(120), is_test=is_test, covariates=table)
        )
    for model in (weighted, split):
        np.testing.assert_allclose(*(each.predict_proba(bags[:80], table[:80]) for each in (model, expected)))


def test_spellings_of_a_value_are_one_and_a_lone_patients_is_not_kept():
    table = pd.DataFrame(
        {"sex": ["Male", "male ", "F", "f", "unknown", None, "Ms Doe"], "stage": list("1122333")}
    )
    encoding = Encoding.fit(table, Groups.singletons(7))
    assert encoding.covariates[0].levels == ("", "f", "male")
    as_numbers = pd.DataFrame({"Stage": [1.0, 2.0], "SEX": ["MALE", "F"]})
    np.testing.assert_allclose(encoding(as_numbers, LINES), encoding(table, LINES)[[0, 2]])


def test_a_new_level_counts_as_the_average_and_is_named():
    bags, table, z = patients(0)
    model = make_method("prior", task="regression").fit(bags, z, covariates=table)
    with pytest.warns(UserWarning, match="'stage' has the values 'IV'"):
        low, new, high = model.predict(bags[:3], pd.DataFrame({"age": 60, "stage": ["I", "IV", "III"]}))
    assert low < new < high


def test_mistakes_are_named():
    bags, table, z = patients(0)
    model = make_method("prior").fit(bags, z > 0, covariates=table)
    for message, call in {
        "trained with the covariates 'age', 'stage'": lambda: model.predict(bags),
        "covariates 'stage', which these bags lack": lambda: model.predict(bags, table[["age"]]),
        "120 bags but 5 rows": lambda: model.predict(bags, table[:5]),
        "holds numbers, but also '>89'": lambda: model.predict(bags, table.assign(age=">89")),
        "trained without covariates": lambda: make_method("prior").fit(bags, z > 0).predict(bags, table),
        "C2B takes no covariates": lambda: make_method("c2b").fit(bags, z > 0, covariates=table),
        "holds dates": lambda: model.fit(bags, z > 0, covariates=table.assign(age=pd.Timestamp(0))),
    }.items():
        with pytest.raises(InputError, match=message):
            call()
