"""What a column is taken for unasked: patients, counters, copies of the label, follow-up times."""

import json

import numpy as np
import pandas as pd
import pytest

from superbag import LeakWarning, make_method, read_bags
from superbag.core.errors import InputError
from superbag.readers.inspection import find_problems

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(0)
BAG = np.repeat(np.arange(40), 5)
Y = RNG.permutation([0, 1] * 20)[BAG]
PATIENT = RNG.permutation(40)[BAG] // 2 + 1001
DAYS = RNG.integers(30, 3000, 40)[BAG]
OLD_ROWS = np.sort(RNG.choice(5000, 200, replace=False))
TABLE = pd.DataFrame(
    {"bag": [f"s{n}" for n in BAG], "label": Y, "p": RNG.normal(size=200), "q": RNG.normal(size=200)}
)


def roles(data):
    return {name: step["role"] for step in data.recipe["plan"] for name in step["names"]}


def assert_grouped_by_patient(data):
    assert (data.groups.tolist(), data.bags.n_features) == (PATIENT[::5].astype(str).tolist(), 2)


@pytest.mark.parametrize(
    "name",
    ["patient", "Case ID", "subject", "donor_id", "animal", "participant_id", "cases.submitter_id", "SUBJID"],
)
def test_repeating_patients_are_the_groups_in_the_table_or_the_label_file(write, name):
    table = TABLE.assign(**{name: PATIENT})
    labels = write("l.csv", table[["bag", "label", name]][::5].to_csv(index=False))
    for source, options in [(table, {}), (TABLE.drop(columns="label"), {"label_file": labels})]:
        with pytest.warns(UserWarning, match="held out together.*group_column=False"):
            data = read_bags(source, **options)
        assert_grouped_by_patient(data)
        assert_grouped_by_patient(read_bags(source, recipe=data.recipe, **options))
        apart = read_bags(source, group_column=False, **options)
        assert (apart.groups, apart.bags.feature_names) == (None, ("p", "q"))
        assert read_bags(source, recipe=apart.recipe, **options).groups is None


def test_patients_in_an_array_or_in_each_bags_table(write, tmp_path):
    np.savez(tmp_path / "t.npz", features=TABLE[["p", "q"]], bag_ids=BAG, labels=Y, patients=PATIENT)
    for bag, rows in TABLE.assign(patient=PATIENT).groupby(BAG):
        write(f"bags/{bag:02}.csv", rows[["patient", "p", "q"]].to_csv(index=False))
    write("bags/labels.csv", "id,label\n" + "".join(f"{bag:02},{y}\n" for bag, y in enumerate(Y[::5])))
    for source in ("t.npz", "bags"):
        with pytest.warns(UserWarning, match="held out together"):
            assert_grouped_by_patient(read_bags(tmp_path / source))


def test_columns_of_patients_must_agree(write):
    with pytest.warns(UserWarning, match="held out together"):
        assert_grouped_by_patient(read_bags(TABLE.assign(patient=PATIENT, case_id=-PATIENT, subject=BAG + 2)))
    labels = write("l.csv", TABLE.assign(donor=BAG % 7 + 2)[["bag", "label", "donor"]].to_csv(index=False))
    with pytest.raises(InputError, match=r"each of 'patient', 'donor'.*group_column="):
        read_bags(TABLE.assign(patient=PATIENT), label_file=labels)
    with pytest.raises(InputError, match="rows of several patients in column 'patient'"):
        read_bags(TABLE.assign(patient=np.arange(200) % 7))


def test_patients_with_one_bag_each_are_no_groups_and_no_feature():
    data = read_bags(TABLE.assign(patient=BAG + 7))
    assert (data.groups, data.bags.n_features) == (None, 2)
    assert data.notes == ("Not used: 'patient', as it names patients.",)


def test_a_bag_without_a_patient_is_a_group_of_its_own():
    with pytest.warns(UserWarning, match="held out together"):
        data = read_bags(TABLE.assign(patient=np.where(BAG < 2, "NA", PATIENT.astype(str))))
    assert data.groups[:3].tolist() == ["s0", "s1", str(PATIENT[10])]


def test_columns_that_only_look_like_ids_stay_features():
    others = {
        "donor": np.arange(200) % 3,
        "patient_age": DAYS // 40,
        "type_id": np.arange(200) % 4,
        "count": np.random.default_rng(1).integers(10**6, size=200),
        "time": DAYS,
    }
    data = read_bags(TABLE.assign(**others))
    assert (data.bags.feature_names, data.groups) == (("p", "q", *others), None)
    assert data.notes[0].startswith("These features are constant within each bag: 'patient_age', 'time'.")


def test_positions_stay_features_with_a_word():
    data = read_bags(TABLE.assign(x=TABLE["p"] ** 2, y=TABLE["q"] ** 2))
    assert data.bags.feature_names == ("p", "q", "x", "y")
    assert data.notes[0].startswith("These features are named like positions: 'x', 'y'.")


NO_FEATURES = {
    "n": (np.arange(200), "count the rows"),
    "nth": (np.arange(200) % 5 + 1, "count the rows"),
    "old": (OLD_ROWS, "count the rows"),
    "index": (OLD_ROWS[np.random.default_rng(1).permutation(200)], "count the rows"),
    "k": (3 * BAG + 500, "number the bags"),
    "slide_id": (DAYS, "number the bags"),
    "is_tumour": (1 - Y, "give the label away"),
    "os_days": (DAYS, "hold the follow-up time"),
}


@pytest.mark.parametrize("name", NO_FEATURES)
def test_a_column_that_is_no_feature_is_left_out_until_it_is_named(name):
    values, reason = NO_FEATURES[name]
    table = TABLE.assign(**{name: values})
    with pytest.warns(LeakWarning, match=rf"Left out the columns that {reason}.*keep_columns=\['{name}'\]"):
        data = read_bags(table)
    assert (data.digest, roles(data)[name]) == (read_bags(TABLE).digest, "left out")
    recipe = json.loads(json.dumps(data.recipe))
    assert read_bags(table[:10], recipe=recipe).bags.feature_names == ("p", "q")
    if name != "is_tumour":
        assert read_bags(table, keep_columns=name).bags.feature_names == ("p", "q", name)


@pytest.mark.parametrize("order", ["label bag n p q", "bag n p q", "bag p q"])
def test_without_a_header_new_files_lose_the_same_column(write, order):
    def save(names):
        return write("t.csv", TABLE.assign(n=range(200))[names.split()].to_csv(index=False, header=False))

    with pytest.warns(LeakWarning, match="count the rows: '3'"):
        data = read_bags(save("label bag n p q"))
    new = read_bags(save(order), labelled=False, recipe=data.recipe)
    np.testing.assert_array_equal([data.bags.instances, new.bags.instances], [TABLE[["p", "q"]]] * 2)


def test_a_copy_of_the_label_in_words_is_left_out_too():
    with pytest.warns(LeakWarning, match="give the label away: 'diagnosis'"):
        data = read_bags(TABLE.assign(diagnosis=np.where(Y, "tumour", "normal")))
    assert (data.digest, data.recipe["columns"]["features"]) == (read_bags(TABLE).digest, ["p", "q"])


def test_arrays_lose_a_copy_of_the_label(tmp_path):
    np.savez(tmp_path / "t.npz", features=TABLE[["p", "label", "q"]], bag_ids=BAG, labels=Y)
    with pytest.warns(LeakWarning, match="Left out.*'feature_2'"):
        data = read_bags(tmp_path / "t.npz")
    assert data.digest == read_bags(tmp_path / "t.npz", recipe=data.recipe).digest == read_bags(TABLE).digest


@pytest.mark.parametrize(
    ("label", "time", "is_follow_up"),
    [
        ("status", "time", True),
        ("OS_STATUS", "OS_MONTHS", True),
        ("vital_status", "days_to_last_follow_up", True),
        ("metastasis", "months_to_metastasis", True),
        ("died", "age_years", False),
        ("died", "days_to_birth", False),
        ("er_status", "time", False),
    ],
)
def test_a_follow_up_time_goes_only_beside_its_event(label, time, is_follow_up, recwarn):
    table = TABLE.assign(**{time: np.where(BAG == 0, np.nan, DAYS) if is_follow_up else DAYS})
    data = read_bags(table.rename(columns={"label": label}), label_columns=label)
    assert (time not in data.bags.feature_names, len(recwarn)) == (is_follow_up, is_follow_up)


def test_an_older_recipe_keeps_its_features():
    columns = {"bag_column": ["bag"], "label_columns": ["label"], "has_header": True, "width": 6}
    recipe = {"columns": columns | {"features": ["p", "patient", "index"], "n_features": 3}}
    data = read_bags(TABLE.assign(patient=PATIENT, index=range(200)), recipe=recipe)
    assert (data.bags.feature_names, data.groups) == (("p", "patient", "index"), None)


def test_the_plan_gives_every_column_a_role_and_holds_no_id(write):
    table = TABLE.assign(tile_id=range(200), note="x", split=np.where(BAG < 30, "train", "test"))
    labels = write("l.csv", TABLE.assign(age=DAYS)[["bag", "label", "age"]][::5].to_csv(index=False))
    data = read_bags(table.drop(columns="label"), label_file=labels, ignore_columns="note")
    assert roles(data) == {
        **{"bag": "bag", "label": "label", "split": "split", "tile_id": "instance"},
        **{"p": "feature", "q": "feature", "note": "left out", "age": "unused"},
    }
    assert "s1" not in json.dumps(data.recipe)
    assert read_bags(table, ignore_columns="note", split_column=False).is_test is None


def test_bag_size_that_predicts_the_label_is_named():
    rows = TABLE[(Y == 1) | (np.arange(200) % 5 < 3)]
    with pytest.warns(LeakWarning, match=r"Bag size alone predicts the label, with an AUC of 1\.00"):
        read_bags(rows)


def test_a_site_that_predicts_the_label_is_named_and_other_columns_are_not(write):
    site = np.where(np.arange(40) < 4, 1 - Y[::5], Y[::5])
    noise = {f"c{n}": np.random.default_rng(n).choice(list("abc"), 40) for n in range(50)}
    labels = TABLE[["bag", "label"]][::5].assign(site=np.array(["A", "B"])[site], code=Y[::5] + 3, **noise)
    accuracy = np.mean([(site == y)[Y[::5] == y].mean() for y in (0, 1)])  # the AUC of two levels
    with pytest.warns(LeakWarning, match=rf"predicts the label: 'site' with an AUC of {accuracy:.2f}\. If"):
        data = read_bags(TABLE.drop(columns="label"), label_file=write("l.csv", labels.to_csv(index=False)))
    assert data.sites.tolist() == [f"site {name}" for name in labels["site"]]


@pytest.mark.parametrize("code", [-9999, 999, 65535])
def test_a_sentinel_is_named_and_makes_no_copies(code):
    rng = np.random.default_rng(0)
    values = np.where(rng.random((1000, 10)) < 0.02, code, rng.normal(size=(1000, 10)))
    table = (
        pd.DataFrame(values).add_prefix("f").assign(bag=np.arange(1000) // 10, label=np.arange(1000) // 500)
    )
    with pytest.warns(LeakWarning, match=f"The value {code} repeats far from all others in 'f0'"):
        data = read_bags(table)
    assert find_problems(data) == list(data.findings)
    make_method("pooled-svm", scale="standard").fit(data)  # it looks for copies after scaling, and would warn


def test_so_is_a_sentinel_among_the_targets():
    with pytest.warns(LeakWarning, match="The target -9999 repeats"):
        read_bags(TABLE.assign(label=np.where(BAG < 3, -9999, DAYS / 100)), task="regression")


def test_flags_and_values_that_saturate_are_no_sentinels():
    rng = np.random.default_rng(0)
    table = TABLE.assign(p=999 * (rng.random(200) < 0.1), q=np.minimum(rng.exponential(400, 200), 999))
    assert read_bags(table).findings == ()


def test_an_error_names_every_column_and_advises_dropping_only_text():
    table = TABLE.assign(kind="cell", q=["1.5"] * 199 + ["oops"], roi="polygon")
    with pytest.raises(
        InputError, match=r"'oops' at row 200, column 'q'.*ignore_columns=\['kind', 'roi'\]\. Text that"
    ):
        read_bags(table)
    with pytest.raises(InputError, match=r"column 'p'\. Values are also missing in 'q'\. Fill"):
        read_bags(TABLE.assign(p=TABLE["p"].where(BAG > 0), q=TABLE["q"].where(BAG != 3)))


def test_a_label_after_the_bag_id_is_not_taken_for_a_feature(write):
    table = TABLE.assign(kind=np.array(list("abc"))[BAG % 3])[["kind", "bag", "label", "p"]]
    with pytest.raises(InputError, match=r"column 3 holds a 0 or a 1 for each bag.*label_columns="):
        read_bags(write("t.csv", table.to_csv(index=False, header=False)))
