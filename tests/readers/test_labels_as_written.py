"""Labels and label files as pandas, R, NumPy and hospitals write them."""

import json

import numpy as np
import pandas as pd
import pytest
from label_files import read_label_file

from superbag import read_bags
from superbag.core.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
CLINICAL_WORDS = ["NA", "unknown", "-", "'--", "[Not Available]", "[Discrepancy]", "not reported", "#VALUE!"]
SETS = [["cat", "l'oie"], ["l'oie"], []]


def labelled(write, cells, **options):
    frame = pd.DataFrame({"bag": range(len(cells)), "label": cells, "x": 1.5})
    return read_bags(write("t.csv", frame.to_csv(index=False)), **options)


@pytest.mark.parametrize("separator", [None, ","])
@pytest.mark.parametrize(
    "spell",
    [
        str,
        json.dumps,
        lambda items: str(tuple(items)),
        lambda items: str(set(items)),
        lambda items: str(np.array(items)),
        lambda items: str(list(np.array(items))),
        lambda items: f"[{', '.join(items)}]",
        lambda items: f"c({json.dumps(items)[1:-1]})",
    ],
    ids=["list", "json", "tuple", "set", "array", "scalars", "bare", "R"],
)
def test_lists(write, spell, separator):
    data = labelled(write, list(map(spell, SETS)), label_separator=separator)
    assert (data.label_names, data.y.tolist()) == (("cat", "l'oie"), [[1, 1], [0, 1], [0, 0]])


@pytest.mark.parametrize(
    ("cells", "y"),
    [
        (["[2, 7]", "[7]"], [[1, 1], [0, 1]]),
        (["[2 7]", "[7]"], [[1, 1], [0, 1]]),
        (["[0, 1, 1]", "[1, 0, 0]"], [[0, 1, 1], [1, 0, 0]]),
        (["[0. 1.]", "[1. 0.]"], [[0, 1], [1, 0]]),
        (["[control]", "[treated]"], ["[control]", "[treated]"]),
        (["(0, 5]", "(5, 9]"], ["(0, 5]", "(5, 9]"]),
        (["1.000000000000000000e+00", "0.000e+00", "-1.0E+00", "1.2e+01"], [1, 0, -1, 12]),
        (["1E5", "2E10"], ["1E5", "2E10"]),
    ],
)
def test_what_a_cell_means(write, cells, y):
    assert labelled(write, cells).y.tolist() == y


@pytest.mark.parametrize(
    "word", ["N/A", "n/a", "NaN", "nan", "NULL", "#N/A", "<NA>", "?", "", *CLINICAL_WORDS]
)
def test_a_missing_value_is_no_class(write, word):
    with pytest.raises(InputError, match=r"no label for bag '1'.*skip_bad="):
        labelled(write, ["on", word, "off"])
    with pytest.warns(UserWarning, match=r"Left out 1 item\(s\)\.\n1: It has no label"):
        data = labelled(write, ["on", word, "off"], skip_bad=True)
    assert (data.bag_ids.tolist(), data.y.tolist(), list(data.left_out)) == (["0", "2"], ["on", "off"], ["1"])


@pytest.mark.parametrize("word", CLINICAL_WORDS)
def test_it_is_missing_in_every_task_unless_it_is_kept(write, word):
    with pytest.raises(InputError, match="If it is a class, give keep_labels="):
        labelled(write, ["on", word])
    kept = labelled(write, ["on", word], keep_labels=word)
    assert kept.y.tolist() == labelled(write, ["on", word], recipe=kept.recipe).y.tolist() == ["on", word]
    assert labelled(write, ["on", word], label_separator="").y.tolist() == ["on", word]
    for cells, options in [
        (["1.5", word], {"task": "regression"}),
        (["a;b", word], {"label_separator": ";"}),
    ]:
        with pytest.warns(UserWarning, match="Left out 1"):
            assert labelled(write, cells, skip_bad=True, **options).bag_ids.tolist() == ["0"]


def test_words_that_only_look_missing(write):
    assert labelled(write, ["+", "-", "++"]).y.tolist() == ["+", "-", "++"]
    with pytest.warns(UserWarning, match="'None' in column 'label' counts as a class"):
        assert labelled(write, ["None", "Mild"], skip_bad=True).y.tolist() == ["None", "Mild"]


def test_a_recipe_from_before_plans_reads_its_classes_as_they_were(write):
    recipe = labelled(write, ["on", "off"]).recipe
    del recipe["plan"]
    cells = ["Tumor", "tumor", "NA", "unknown"]
    assert labelled(write, cells, recipe=recipe).y.tolist() == cells
    with pytest.raises(InputError, match="no label for bag '1'"):
        labelled(write, ["on", "N/A"], recipe=recipe)


@pytest.mark.parametrize(("cells", "separator"), [(["on", "NA", "off"], None), (["a;b", "NA", ""], ";")])
def test_skipping_takes_na_as_missing(write, cells, separator):
    with pytest.warns(UserWarning, match="Left out 1"):
        assert labelled(write, cells, skip_bad=True, label_separator=separator).bag_ids.tolist() == ["0", "2"]


@pytest.mark.parametrize("twin", ["Oak tree", "oak  tree", "oak\xa0tree", "oak_tree", "oaktree"])
def test_twin_classes_are_one_in_tables_lists_and_folders(write, tmp_path, twin):
    cells = [twin, "oak tree", "oak tree"]
    for number, name in enumerate(cells):
        np.save(write(f"bags/{name}/{number}.npy", ""), np.ones((2, 2)))
    with pytest.warns(UserWarning, match="count as one class.*keep_labels="):
        table, folders = labelled(write, cells), read_bags(tmp_path / "bags")
    assert table.y.tolist() == folders.y.tolist() == ["oak tree"] * 3
    with pytest.warns(UserWarning, match="count as one class"):
        lists = labelled(write, [f"{twin};elm", "oak tree", "elm;oak tree"], label_separator=";")
    assert lists.label_names == ("elm", "oak tree")
    assert labelled(write, [twin], recipe=table.recipe).y.tolist() == ["oak tree"]
    assert labelled(write, cells, keep_labels=cells).y.tolist() == cells


def test_numbers_that_a_separator_parts_are_no_twins(write):
    assert labelled(write, ["1_11", "11_1"]).y.tolist() == ["1_11", "11_1"]


@pytest.mark.parametrize(
    "spelling", ["{}", "cohort/{}", "{}.czi", r"D:\scans\{}.ome.tiff", "/data/a.b/{}.pt", "./{}.svs.h5"]
)
def test_ids_match_with_any_folder_and_extension(write, spelling):
    bags = ["s1", "TCGA-01.7A3B-44", "s1.v2"]
    rows = "".join(f"{spelling.format(bag)},{number}\n" for number, bag in enumerate(bags))
    assert read_label_file(write("l.csv", f"slide_id,label\n{rows}"), bags)[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("named", "bag"), [("train/a.jpg", "test/a.jpg"), ("case.B", "case.A"), ("s1", "s10")]
)
def test_another_file_is_no_match(write, named, bag):
    with pytest.raises(InputError, match="no row for bag"):
        read_label_file(write("l.csv", f"id,label\n{named},x\n"), [bag])


def test_rows_without_a_bag_are_counted_and_the_folder_settles_a_tie(write, tmp_path):
    np.save(write("test/s1.npy", ""), np.ones((2, 2)))
    labels = write("l.csv", "file,label\ntrain/s1.svs,on\ntest/s1.svs,off\ntest/s2.svs,on\n")
    with pytest.warns(UserWarning, match=r"2 of the 3 rows of .* have no bag: 'train/s1.svs', 'test/s2.svs'"):
        assert read_bags(tmp_path / "test", label_file=labels).y.tolist() == ["off"]


@pytest.mark.parametrize(
    "content",
    [
        "bag_id, labels\na,x,y,z,x,y,z\nb,y\nc\n",
        "bag,label\nb,y\na,x,y,z\nc,\n",
        "bag,labels,,\na,x,y,z\nb,y,,\nc,,,\n",
        "a,x,y,z\nb,y\nc\n",
        "a\tx\ty\tz\nb\ty\nc\n",
        "a x y z\nb y\nc\n",
        "bag,label1,label2,label3\na,x,y,z\nb,y\nc,,,\n",
    ],
)
def test_ragged_label_files(write, content):
    y, names = read_label_file(write("l.txt", content), "abc")
    assert (names, y.tolist()) == (("x", "y", "z"), [[1, 1, 1], [0, 1, 0], [0, 0, 0]])


def test_a_comma_that_lacks_its_quotes_makes_no_list(write):
    with pytest.raises(InputError, match="needs quotes"):
        read_label_file(write("l.csv", "bag,label\na,carcinoma, ductal\nb,normal\n"), "ab")


@pytest.fixture
def slides(write, tmp_path):
    for number, name in enumerate(["P1-a", "P10-a", "P1-b", "P2"]):
        np.save(write(f"slides/{name}.npy", ""), np.full((1 + number, 2), number))
    return tmp_path / "slides"


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("PATIENT,status\nP1,high\nP10,low\nP2,low\n", {}),
        ("P1,high\nP10,low\nP2,low\n", {}),
        ("age,who,status\n1,P1,high\n2,P10,low\n3,P2,low\n", {"label_columns": "status"}),
        (
            "who,file,status\nP1,P1-a.h5,high\nP1,P1-b.h5,high\nP10,P10-a.h5,low\nP2,P2.h5,low\n",
            {"bag_column": "who"},
        ),
    ],
)
def test_labels_by_patient(write, slides, content, options):
    data = read_bags(slides, label_file=write("l.csv", content), **options)
    assert (data.groups.tolist(), data.y.tolist()) == (
        ["P1", "P1", "P10", "P2"],
        ["high", "high", "low", "low"],
    )
    merged = read_bags(slides, label_file=write("l.csv", content), merge_groups=True, **options)
    assert (merged.bag_ids.tolist(), merged.y.tolist()) == (["P1", "P10", "P2"], ["high", "low", "low"])
    assert merged.bags[0][:, 0].tolist() == [0, 2, 2, 2]
    assert merged.instance_names[:2].tolist() == ["P1-a", "P1-b"]


def test_a_model_of_merged_groups_says_when_it_gets_single_slides(write, slides):
    labels = write("l.csv", "PATIENT,status\nP1,high\nP10,low\nP2,low\n")
    recipe = read_bags(slides, label_file=labels, merge_groups=True).recipe
    patients = write("new.csv", "patient\nP1\nP10\nP2\n")
    assert len(read_bags(slides, labelled=False, recipe=recipe, label_file=patients).bags) == 3
    with pytest.warns(UserWarning, match="taken singly"):
        read_bags(slides, labelled=False, recipe=recipe)


def test_patients_that_no_option_names(write, slides):
    labels = write("l.csv", "case_id,slide_id,label\n1,P1-a,x\n1,P1-b,y\n2,P10-a,y\n3,P2,y\n")
    with pytest.warns(UserWarning, match="held out together.*group_column=False"):
        data = read_bags(slides, label_file=labels)
    assert (len(set(data.groups)), data.recipe["label_file"]["group_column"]) == (3, ["case_id"])
    assert read_bags(slides, label_file=labels, ignore_columns="case_id").groups is None
    torn = write("torn.csv", "case,subject,slide,label\n1,1,P1-a,x\n1,2,P1-b,y\n2,2,P10-a,y\n3,3,P2,y\n")
    with pytest.raises(InputError, match=r"each of 'case', 'subject'.*group_column="):
        read_bags(slides, label_file=torn)
    with pytest.raises(InputError, match="group '1' differ in their label"):
        read_bags(slides, label_file=labels, group_column="case_id", merge_groups=True)


def test_a_diagnosis_in_a_slides_name_is_no_patient(write):
    labels = write("l.csv", "slide,kind,label\nT1,tumour,1\nT2,tumour,1\n")
    with pytest.raises(InputError, match="no row for bag"):
        read_label_file(labels, ["tumour_1", "tumour_2"])
