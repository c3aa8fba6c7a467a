import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from superbag import C2B, load_model, read_bags, save_model
from superbag.core.errors import InputError

TRAIN = ("train", "bags.csv", "-o", "model", "--method", "kernel-c2b")
PREDICT = ("predict", "model", "bags.csv", "-o", "out.csv")


def written(path="out.csv"):
    return pd.read_csv(path, dtype={"bag_id": str}, keep_default_na=False)


def test_train_and_predict_with_the_defaults(superbag, table):
    assert "Training auto on 24 bags" in superbag("train", "bags.csv", "-o", "model")
    superbag(*PREDICT)
    out = written()
    assert list(out) == [
        "bag_id",
        "label",
        "score_active",
        "score_inert",
        "probability_active",
        "probability_inert",
        "novelty_percentile",
    ]
    assert out[["bag_id", "label"]].values.tolist() == table[["bag", "label"]][::3].values.tolist()
    scores = load_model("model").decision_function(read_bags("bags.csv").bags)
    np.testing.assert_allclose(out["score_inert"], scores, rtol=1e-12)


def test_predict_remembers_the_options_and_matches_columns_by_name(superbag, table):
    table = table.rename(columns={"bag": "molecule", "label": "effect"}).assign(smiles="CCO", note="x")
    table.loc[0, "charge"] = np.nan
    table.to_csv("bags.csv", index=False)
    options = "--bag-column molecule --label-columns effect --ignore-columns smiles,note --impute mean"
    superbag(*TRAIN, *options.split())
    superbag(*PREDICT)
    table[["charge", "molecule", "mass"]].assign(other="y").to_csv(
        "new.csv", index=False, sep=";", decimal=","
    )
    superbag("predict", "model", "new.csv", "-o", "new-out.csv")
    pd.testing.assert_frame_equal(written("new-out.csv"), written())
    table.drop(columns="mass").to_csv("bags.csv", index=False)
    assert re.search(r"bags\.csv: It lacks .*'mass'", superbag(*PREDICT, status=1))


def test_gaps_are_never_filled_from_the_other_new_bags(superbag, table):
    superbag(*TRAIN)
    table.loc[0, "charge"] = np.nan
    table.to_csv("bags.csv", index=False)
    assert "pass --impute (mean" in superbag(*PREDICT, status=1)
    assert "filled with the training means" in superbag(*PREDICT, "--impute", "mean")
    among_others = written()["score_active"][0]
    table[:3].to_csv("bags.csv", index=False)
    superbag(*PREDICT, "--impute", "mean")
    assert written()["score_active"][0] == pytest.approx(among_others, abs=1e-6)
    with pytest.raises(InputError, match="holds no fill values"):
        read_bags("bags.csv", recipe=load_model("model").recipe_, impute="mean")


def test_a_bare_estimator_saved_from_python_predicts_too(superbag, table):
    data = read_bags("bags.csv")
    save_model(model := C2B().fit(data.bags, data.y), "model")
    table[["charge", "mass", "bag"]].to_csv("bags.csv", index=False)
    superbag(*PREDICT)
    assert written()["label"].tolist() == model.predict(data.bags).tolist()
    assert "Its instances, by score" in superbag("explain", "model", "bags.csv")


def test_several_labels_go_by_their_names(superbag, table):
    table.assign(label=table["label"].map({"active": "hot|wet", "inert": "dry"})).to_csv(
        "bags.csv", index=False
    )
    superbag(*TRAIN, "--label-separator", "|")
    superbag(*PREDICT)
    first = written()[["label", "predicted_dry", "predicted_hot"]][:2]
    assert first.values.tolist() == [["dry", 1, 0], ["hot;wet", 0, 1]]
    output = superbag("explain", "model", "bags.csv", "--bag", "001")
    assert re.findall(r"Bag 001: (\w+)", output) == ["hot", "wet"]


def test_users_text_stays_text(superbag, table):
    table.replace({"active": "=cmd", "000": "@a\x1b[2J"}).to_csv("bags.csv", index=False)
    superbag(*TRAIN)
    superbag(*PREDICT)
    assert written()["bag_id"][0].startswith("'@a")
    assert written()["label"][1] == "'=cmd"
    assert r"Bag @a\x1b[2J: inert" in superbag("explain", "model", "bags.csv")


def test_train_passes_its_settings_on(superbag, table):
    options = "--method isd --variant paper --scale none --param gamma=[1e-1,1],p=2"
    superbag(*TRAIN[:4], *options.split())
    model = load_model("model")
    assert (model[0].scale, model[1].variant, model[1].gamma, model[1].p) == ("none", "paper", [0.1, 1], 2)


def test_explain_finds_the_instance_that_carries_the_label(superbag, table):
    superbag(*TRAIN)
    output = superbag(
        "explain",
        "model",
        "bags.csv",
        "--bag",
        "003",
        "--top",
        "1",
        "-o",
        "out.csv",
        "--training",
        "bags.csv",
    )
    found = re.search(
        r"Bag 003: active\n.*\n.* instance 2\n.*\n.* instance \d of bag (\d{3}) \(active\)\n$", output
    )
    assert found[1] in set(table["bag"])
    assert written().sort_values("score_inert")[["bag_id", "instance"]].values[0].tolist() == ["003", 2]
    assert "no bag '3'" in superbag("explain", "model", "bags.csv", "--bag", "3", status=1)


def test_explain_says_which_methods_can(superbag, table):
    superbag(*TRAIN[:4], "--method", "prior")
    assert "Prior gives no explanations" in superbag("explain", "model", "bags.csv", status=1)


@pytest.mark.parametrize("output", ["bags.csv", "./model", "link.csv", "labels.csv"])
def test_an_input_is_never_overwritten(output, superbag, table):
    superbag(*TRAIN)
    table[["bag", "label"]][::3].to_csv("labels.csv", index=False)
    Path("link.csv").symlink_to("bags.csv")
    before = Path(output).read_bytes()
    assert "overwrite an input" in superbag(*PREDICT[:4], output, "--label-file", "labels.csv", status=1)
    assert Path(output).read_bytes() == before


def test_a_folder_of_bag_files(superbag, table):
    for (bag, label), rows in table.groupby(["bag", "label"]):
        Path("slides", label).mkdir(parents=True, exist_ok=True)
        np.save(Path("slides", label, bag), rows[["mass", "charge"]].to_numpy())
    assert "overwrite an input" in superbag("train", "slides", "-o", "slides/inert/000.npy", status=1)
    superbag("train", "slides", "-o", "model", "--method", "kernel-c2b")
    superbag("predict", "model", "slides/active/001.npy", "-o", "out.csv")
    assert written()[["bag_id", "label"]].values.tolist() == [["001", "active"]]
    np.save("wide.npy", np.zeros((2, 3)))
    assert re.search(
        r"wide\.npy: .*3 features", superbag("predict", "model", "wide.npy", "-o", "x.csv", status=1)
    )


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("inspect absent.csv", 2, "'absent.csv' does not exist"),
        ("inspect bags.csv --bag-column mol", 1, "--bag-column names 'mol'"),
        ("inspect bags.csv --bag-column sheet=", 1, "'sheet='"),
        ("inspect bags.csv --regions tiles", 1, "--regions does not apply"),
        ("train bags.csv -o bags.csv", 1, "overwrite an input"),
        ("train bags.csv -o bags.csv/model", 1, "not a folder that you can write to"),
        ("train bags.csv -o model --method c2", 1, "no method 'c2'"),
        ("train bags.csv -o model --param gama=1", 1, "no parameter 'gama'"),
        ("train bags.csv -o model --param gamma", 2, "not KEY=VALUE"),
        ("train bags.csv -o model --param scale=l2", 1, "with --scale"),
        ("train bags.csv -o model --param blocks=x", 1, "blocks"),
        ("train bags.csv -o model --method isd --param gamma=big", 1, "gamma must be a positive number"),
        ("predict bags.csv bags.csv -o out.csv", 1, "bags.csv: It is not a superbag model"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(command, status, message, superbag, table):
    assert message in superbag(*command.split(), status=status)
    assert [path.name for path in Path().iterdir()] == ["bags.csv"]


def test_a_warning_is_one_line(superbag, table):
    table.assign(label=table["label"].replace("inert", "Active")).to_csv("bags.csv", index=False)
    output = superbag("inspect", "bags.csv")
    assert len(re.findall(r"^Warning: .*--keep-labels Active,active\.\nBags:", output, re.MULTILINE)) == 1


def test_inspect_describes_a_sound_file(superbag, table):
    assert "A threshold on any one of these features parts the classes: 'mass'" in superbag(
        "inspect", "bags.csv"
    )
    table.assign(mass=table["mass"] % 3).to_csv("bags.csv", index=False)
    assert superbag("inspect", "bags.csv").splitlines()[1:] == [
        "Bags: 24 ('000', '001', '002' and 21 more)",
        "Instances: 72 (3 to 3 a bag, median 3)",
        "Features: 2 ('mass', 'charge')",
        "Classes: 2",
        "  active: 12 bags (50%)",
        "  inert: 12 bags (50%)",
        "",
        "Plan for the columns:",
        "  bag        'bag': it has a usual name",
        "  label      'label': it has a usual name",
        "  feature    'mass', 'charge': it has no other role",
        "",
        "No problems found.",
    ]
    table.drop(columns="label").to_csv("bags.csv", index=False)
    assert "--unlabelled" in superbag("inspect", "bags.csv", status=1)
    assert "Labels: none" in superbag("inspect", "bags.csv", "--unlabelled")


def test_inspect_names_the_problems(superbag, table):
    table = pd.concat([table, table[2::-1].assign(bag="copy", label="odd")])
    table = table.assign(one=1, weight=table["mass"], row=range(75), code=table["label"].str.len())
    table.to_csv("bags.csv", index=False)
    output = superbag("inspect", "bags.csv")
    assert "left out   'row': such columns count the rows" in output
    output = superbag("inspect", "bags.csv", "--ignore-columns", "row,code")
    for problem in [
        "Duplicate bags: 1, such as '000', 'copy'",
        "Identical bags have different labels",
        "Duplicate instances: 3, the first in bag 'copy'",
        "Constant features: 1 ('one')",
        "Duplicate features: 1, such as 'mass', 'weight'",
        "too few to score reliably: 'odd'",
    ]:
        assert problem in output
    assert "'code': such columns give the label away" in superbag("inspect", "bags.csv")
