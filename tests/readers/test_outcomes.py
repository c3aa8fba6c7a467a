"""Follow-up, grades, covariates and untested labels, as clinical tables have them."""

import numpy as np
import pandas as pd
import pytest

from superbag import InputError, LeakWarning, read_bags
from superbag.experiment.stage_files import read_stored_bags, write_bags

IDS = [f"p{number:02}" for number in range(12)]
MONTHS, DIED = np.array([3.5, 40, 12, 7, 61, 25, 9, 33, 18, 50, 2, 28]), np.arange(12) % 3 != 1
TILES = pd.DataFrame({"bag": np.repeat(IDS, 2), "size": np.random.default_rng(0).normal(size=24)})


@pytest.fixture
def read(tmp_path):
    """The tiles, with these columns in a label file."""

    def read(columns, **options):
        pd.DataFrame({"bag": IDS, **columns}).to_csv(tmp_path / "clinical.csv", index=False)
        return read_bags(TILES, label_file=tmp_path / "clinical.csv", **{"task": "survival"} | options)

    return read


def on_every_row(columns):
    return TILES.merge(pd.DataFrame({"bag": IDS, **columns}))


@pytest.mark.parametrize(
    ("name", "event", "censored"),
    [
        ("OS_STATUS", "1:DECEASED", "0:LIVING"),
        ("DFS_STATUS", "1:Recurred/Progressed", "0:DiseaseFree"),
        ("DSS_STATUS", "1:DEAD WITH TUMOR", "0:ALIVE OR DEAD TUMOR FREE"),
        ("vital_status", "Dead", "Alive"),
        ("event", True, False),
        ("died", "Y", "N"),
        ("survival_status", 1.0, 0.0),
        ("relapse", "Relapse", "no relapse"),
        ("censorship", 0, 1),
        ("is_censored", False, True),
        ("CNSR", 0, 1),
        ("alive", "no", "yes"),
        ("censored", "dead", "censored"),
    ],
)
def test_events_are_read_as_people_write_them(name, event, censored, read):
    columns = {name: np.where(DIED, event, censored), "OS (months)": MONTHS}
    named = read_bags(on_every_row(columns), task="survival", label_columns=list(columns))
    for data in (read(columns), named):
        np.testing.assert_array_equal(data.y, np.column_stack([MONTHS, DIED]))
        assert (data.label_names, data.bags.n_features) == (("OS (months)", "event"), 1)


@pytest.mark.parametrize(
    ("name", "event", "censored"),
    [
        ("status", 2, 1),
        ("cens", 1, 0),
        ("vital_status", "yes", "no"),
        ("status (0=censored)", 1, 0),
        ("relapse_free", 0, 1),
        ("outcome", "Died of other causes", "Alive"),
        ("event", 1, -1),
    ],
)
def test_an_unclear_sense_is_asked_for_and_then_remembered(name, event, censored, read):
    columns, named = {"months": MONTHS, name: np.where(DIED, event, censored)}, ["months", name]
    with pytest.raises(InputError, match=r"unclear which .* event_values="):
        read(columns, label_columns=named)
    trained = read(columns, label_columns=named, event_values=event)
    for data in (trained, read(columns, recipe=trained.recipe)):
        np.testing.assert_array_equal(data.y[:, 1], DIED)


def test_another_cohorts_coding_is_read_by_itself(read):
    trained = read({"months": MONTHS, "status": DIED + 1}, event_values=2)
    for columns in ({"months": MONTHS, "status": DIED * 1}, {"os_months": MONTHS, "censored": ~DIED}):
        np.testing.assert_array_equal(read(columns, recipe=trained.recipe).y, trained.y)


def test_the_censored_are_not_dropped_for_lack_of_a_time_of_death(read):
    columns = {
        "days_to_death": np.where(DIED, MONTHS, np.nan),
        "vital_status": np.where(DIED, "Dead", "Alive"),
    }
    with pytest.raises(InputError, match="censored bags have no time"):
        read(columns, skip_bad=True)
    columns["days_to_last_follow_up"] = np.where(DIED, 1, MONTHS)
    np.testing.assert_array_equal(
        read(columns, label_columns=list(columns)).y, np.column_stack([MONTHS, DIED])
    )


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"months": ["", *MONTHS[1:]]}, "'months' has no label for bag 'p00'"),
        ({"died": ["unknown", *DIED[1:]]}, "'died' has no label for bag 'p00'"),
        ({"months": [-4, *MONTHS[1:]]}, "'-4.0' in column 'months'"),
    ],
)
def test_a_bag_without_follow_up_is_named_or_left_out(columns, message, read):
    columns = {"months": MONTHS, "died": DIED} | columns
    with pytest.raises(InputError, match=message):
        read(columns)
    with pytest.warns(UserWarning, match="Left out 1"):
        assert read(columns, skip_bad=True).bag_ids.tolist() == IDS[1:]


def test_two_endpoints_must_be_told_apart_and_the_other_is_no_feature():
    table = on_every_row(
        {"os_months": MONTHS, "os_event": DIED * 1, "pfs_months": MONTHS[::-1], "pfs_event": DIED[::-1] * 1}
    )
    with pytest.raises(InputError, match="Name the time and the event with label_columns="):
        read_bags(table, task="survival")
    with pytest.warns(LeakWarning, match="pfs_"):
        data = read_bags(table, task="survival", label_columns=["os_months", "os_event"])
    assert data.bags.feature_names == ("size",)


@pytest.mark.parametrize("name", ["os_event", "censorship", "OS_STATUS"])
def test_a_regression_on_a_time_beside_an_event_stops(name, read):
    columns, options = {"os_days": MONTHS, name: DIED * 1}, {"task": "regression", "label_columns": "os_days"}
    for attempt in (
        lambda **more: read(columns, **options, **more),
        lambda **more: read_bags(on_every_row(columns), **options, **more),
    ):
        with pytest.raises(InputError, match="task='survival'"):
            attempt()
        np.testing.assert_array_equal(attempt(ignore_columns=name).y, MONTHS)


def test_other_regressions_go_on(read):
    assert read({"os_days": MONTHS, "os_event": 1}, task="regression", label_columns="os_days").y.shape == (
        12,
    )
    assert read({"weight": MONTHS, "died": DIED}, task="regression", label_columns="weight").y.shape == (12,)


def test_covariates_come_from_either_table_and_are_remembered(read, tmp_path):
    ages, sexes = [np.nan, *MONTHS[1:]], ["F", "M", "[Not Available]"] * 4
    trained = read({"label": DIED, "age": ages, "sex": sexes}, task=None, covariate_columns=["sex", "age"])
    expected = pd.DataFrame({"sex": ["F", "M", np.nan] * 4, "age": ages})
    pd.DataFrame({"bag": IDS[::-1], "sex": sexes[::-1]}).to_csv(tmp_path / "new.csv", index=False)
    new = read_bags(
        on_every_row({"age": ages}), label_file=tmp_path / "new.csv", labelled=False, recipe=trained.recipe
    )
    write_bags(trained, tmp_path / "bags.npz")
    for data in (trained, new, read_stored_bags(tmp_path / "bags.npz")):
        pd.testing.assert_frame_equal(data.covariates[["sex", "age"]], expected, check_dtype=False)
        assert data.bags.n_features == 1
    assert trained.subset([4, 1]).covariates["age"].tolist() == [61, 40]


def test_merged_slides_keep_their_patients_covariates(read):
    columns = {
        "label": np.arange(12) // 6,
        "patient": np.arange(12) // 2,
        "age": [np.nan, *(np.arange(1, 12) // 2)],
    }
    options = {"task": None, "group_column": "patient", "merge_groups": True, "covariate_columns": "age"}
    assert read(columns, **options).covariates["age"].tolist() == list(range(6))
    with pytest.raises(InputError, match="differ in their 'age'"):
        read(columns | {"age": MONTHS}, **options)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("weight", "'weight' is no column of the table"),
        ("months", "which is to be predicted"),
        ("size", "differs between the rows of a bag"),
        ("age", "bag 'p00' has '>89'"),
    ],
)
def test_a_faulty_covariate_is_named(name, message, read):
    table = on_every_row({"months": MONTHS, "died": DIED, "age": [">89", *MONTHS[1:]]}).assign(hue=range(24))
    with pytest.raises(InputError, match=message):
        read_bags(
            table if name == "age" else table.drop(columns="age"),
            task="survival",
            label_columns=["months", "died"],
            covariate_columns=name,
        )


def test_grades_keep_their_order_in_the_recipe_and_in_a_stage_file(read, tmp_path):
    data = read({"label": ["Low", "high", "mid"] * 4}, task="ordinal", classes=["low", "mid", "high"])
    write_bags(data, tmp_path / "bags.npz")
    again = read({"label": ["low", "high", "mid"] * 4}, task=None, recipe=data.recipe)
    for each in (data, again, read_stored_bags(tmp_path / "bags.npz")):
        assert each.named_y.codes.tolist() == [0, 2, 1] * 4
    with pytest.raises(InputError, match="classes= applies only with task='ordinal'"):
        read({"label": DIED}, task=None, classes=[0, 1])


def test_gaps_among_label_columns_are_untested_unless_no_cell_is_zero(read):
    options = {"task": None, "label_columns": ["a", "b"]}
    data = read({"a": [1, "", 0] * 4, "b": ["NA", 0, 1] * 4}, **options)
    np.testing.assert_array_equal(data.y[:3], [[1, np.nan], [np.nan, 0], [0, 1]])
    with pytest.raises(InputError, match="may mean absent or untested"):
        read({"a": [1, ""] * 6, "b": ["", 1] * 6}, **options)


def slides_of_patients(seed, n_patients, slides_each, hazard_ratio=1.0):
    """Times in whole months, so that strangers tie too. Only the first feature sets the hazard."""
    rng = np.random.default_rng(seed)
    looks = rng.normal(size=(n_patients, 1 if hazard_ratio > 100 else 6))
    months = np.ceil(
        40 + 10 * (np.log(rng.exponential(size=n_patients)) / np.log(3 * hazard_ratio) - looks[:, 0])
    )
    slide = np.repeat(np.arange(n_patients * slides_each), 5)
    patient = slide // slides_each
    table = pd.DataFrame(looks[patient] + 0.5 * rng.normal(size=looks[patient].shape)).add_prefix("marker")
    months = months.clip(1)[patient]
    return table.assign(bag=[f"s{each}" for each in slide], months=months, died=(patient % 3 > 0)), patient


def test_a_patients_slides_are_not_held_out_singly():
    table, patient = slides_of_patients(0, 40, 3)
    with pytest.raises(InputError, match=r"look alike and have the very same time.*group_column=False"):
        read_bags(table, task="survival")
    assert read_bags(table, task="survival", group_column=False).groups is None
    assert len(set(read_bags(table.assign(who=patient), task="survival", group_column="who").groups)) == 40


@pytest.mark.filterwarnings("ignore::superbag.LeakWarning")
@pytest.mark.parametrize("hazard_ratio", [1.0, 1e6])
def test_strangers_whose_times_tie_are_read(hazard_ratio):
    for seed, count in enumerate([2, 12, 60, 400, 2000]):
        assert (
            len(read_bags(slides_of_patients(seed, count, 1, hazard_ratio)[0], task="survival").bags) == count
        )


def test_bags_of_one_time_are_read():
    table = slides_of_patients(0, 600, 1)[0].assign(months=60)
    assert len(read_bags(table, task="survival").bags) == 600
