import json

import numpy as np
import pandas as pd
import pytest
from label_files import read_label_file

from superbag.core.errors import InputError
from superbag.readers.reading import read_bags

ASSAY = "mol,smiles,site,active,x,y\na,CC,s1,1,1,2\nb,CO,s2,0,3,4\na,CC,s1,1,5,6\n"
ASSAY_OPTIONS = {
    "bag_column": "mol",
    "label_columns": "Active",
    "ignore_columns": ["smiles"],
    "group_column": "site",
}
CONFLICT = "bag,label,x\na,0,1\na,1,1\na,0,1\nb,1,1\n"


def test_named_columns(write):
    data = read_bags(write("t.csv", ASSAY), **ASSAY_OPTIONS)
    assert data.bags.feature_names == ("x", "y")
    assert (data.y.tolist(), data.groups.tolist()) == ([1, 0], ["s1", "s2"])


def test_columns_without_a_header_go_by_number(write):
    data = read_bags(write("t.csv", "a,1.5,on\nb,2.5,off\n"), bag_column=1, label_columns="3")
    assert (data.y.tolist(), data.bags.instances.tolist()) == (["on", "off"], [[1.5], [2.5]])


def test_other_ids_and_labels_are_never_features(write):
    path = write("t.csv", "bag,instance_id,label,instance_label,toxic,x\na,4,1,1,0,2\n")
    data = read_bags(path, label_columns="toxic")
    assert (data.bags.feature_names, data.instance_names.tolist()) == (("x",), ["4"])


@pytest.mark.parametrize(
    ("rule", "y"), [("max", [1, 1]), ("majority", [0, 1]), ("first", [0, 1]), ("union", [[1, 1], [0, 1]])]
)
def test_conflict_rules(write, rule, y):
    assert read_bags(write("t.csv", CONFLICT), on_label_conflict=rule).y.tolist() == y


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CONFLICT, {}, "bag 'a' disagree.*on_label_conflict="),
        (CONFLICT + "b,0,1\n", {"on_label_conflict": "majority"}, "bag 'b' are tied"),
        ("bag,label,x\na,on,1\na,off,1\n", {"on_label_conflict": "max"}, "needs numbers"),
        (CONFLICT, {"on_label_conflict": "vote"}, "must be one of"),
        (CONFLICT, {"bag_column": "mol"}, "bag_column= names 'mol'"),
        (CONFLICT, {"bag_column": "x", "label_columns": "x"}, "both name 'x'"),
        (CONFLICT, {"sheet": "a"}, "sheet= does not apply"),
        (CONFLICT, {"embedding": "a"}, "embedding= does not apply"),
        ("bag,label,x\na,p;q,1\nb,p,1\n", {}, "label_separator=';'"),
        ("bag,label,x\na,p;q,1\na,p,1\n", {"label_separator": ";"}, "bag 'a' disagree"),
        ("bag,p,q,x\na,1,2,1\n", {"label_columns": ["p", "q"]}, "'2' in column 'q'"),
        ("bag,label,g,x\na,1,p,1\na,1,q,1\n", {"group_column": "g"}, "Bag 'a' has a second group"),
    ],
)
def test_mistakes_are_named(write, content, options, message):
    with pytest.raises(InputError, match=message):
        read_bags(write("t.csv", content), **options)


@pytest.mark.parametrize(
    ("cells", "y"),
    [
        (["-1", "+1"], [-1, 1]),
        (["1.0", "0"], [1, 0]),
        (["01", "1"], ["01", "1"]),
        (["=a|b", "<i>;</i>"], ["=a|b", "<i>;</i>"]),
        (['"cyst, large"', '"cyst, small"'], ["cyst, large", "cyst, small"]),
    ],
)
def test_class_names(write, cells, y):
    assert read_bags(write("t.csv", "bag,label,x\na,{},1\nb,{},1\n".format(*cells))).y.tolist() == y


def test_a_label_on_one_row_serves_its_bag(write):
    assert read_bags(write("t.csv", "bag,label,x\na,on,1\na,,2\n")).y.tolist() == ["on"]


def test_three_spellings_of_several_labels(write):
    lists = write("a.csv", "bag,labels,x\na,dog; cat,1\na,cat;dog,1\nb,,1\nc,dog,1\n")
    flags = write("b.csv", "bag,cat,dog,x\na,1,TRUE,1\nb,0,false,1\nc,0,true,1\n")
    frame = pd.DataFrame({"bag": list("abc"), "labels": [["cat", "dog"], [], ["dog"]], "x": 1})
    for data in (
        read_bags(lists, label_separator=";"),
        read_bags(flags, label_columns=["cat", "dog"]),
        read_bags(frame),
    ):
        assert (data.label_names, data.y.tolist()) == (("cat", "dog"), [[1, 1], [0, 0], [0, 1]])


def test_label_file_with_groups(write):
    labels = write("l.csv", "patient;mol;toxic\np2;b;no\np9;z;no\np1;a;yes\n")
    data = read_bags(
        write("t.csv", "mol,toxic,x\na,1,1\nb,0,2\n"),
        bag_column="mol",
        label_file=labels,
        label_columns="toxic",
        group_column="patient",
    )
    assert (data.y.tolist(), data.groups.tolist()) == (["yes", "no"], ["p1", "p2"])
    assert data.bags.feature_names == ("x",)


@pytest.mark.parametrize(
    "content",
    [
        "b,off\n007,on\n",
        "name,kind\n007,on\nb,off\n",
        "Slides\n\nSlide ID,age,Label\nb.svs,40,off\nscans\\007.svs,50,on\n",
    ],
)
def test_label_file_layouts(write, content):
    y, names = read_label_file(write("l.csv", content), ["007", "b"])
    assert (y.tolist(), names) == (["on", "off"], None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,label\n8,on\nb,off\n", "no row for bag '007'.*holds '8'"),
        ("id,label\n007,on\n007,off\nb,off\n", "bag '007' disagree"),
        ("id,age,kind\n007,50,on\nb,40,off\n", "label_columns="),
    ],
)
def test_label_file_mistakes(write, content, message):
    with pytest.raises(InputError, match=rf"l\.csv: .*{message}"):
        read_label_file(write("l.csv", content), ["007", "b"])


def stored(data):
    return json.loads(json.dumps(data.recipe, allow_nan=False))


@pytest.mark.parametrize(
    ("content", "y"),
    [
        ("Y,mol,notes,x\n2,n,new,1\n", None),
        ("mol,active,x,y\nn,1,1,2\n", [1]),
        ("mol,active,x,y\nn,?,1,2\n", None),
        ("n,1,2\n", None),
    ],
)
def test_recipe_reads_new_files_alike(write, content, y):
    recipe = stored(read_bags(write("train.csv", ASSAY), **ASSAY_OPTIONS))
    data = read_bags(write("new.csv", content), labelled=False, recipe=recipe)
    assert (data.bag_ids.tolist(), data.bags.instances.tolist()) == (["n"], [[1, 2]])
    assert (data.y if y is None else data.y.tolist()) == y


def test_recipe_names_the_features_a_file_lacks(write):
    recipe = stored(read_bags(write("train.csv", ASSAY), **ASSAY_OPTIONS))
    with pytest.raises(InputError, match=r"lacks feature columns.*'y'"):
        read_bags(write("new.csv", "mol,x\nn,1\n"), labelled=False, recipe=recipe)


@pytest.mark.parametrize("content", ["9,5,6\n", "1,9,5,6\n"])
def test_new_file_without_a_header_may_lack_labels(write, content):
    recipe = stored(read_bags(write("train.csv", "1,1,2.5,3\n0,2,4,5\n")))
    data = read_bags(write("new.csv", content), labelled=False, recipe=recipe)
    assert (data.bag_ids.tolist(), data.bags.instances.tolist()) == (["9"], [[5, 6]])


@pytest.mark.parametrize(
    ("strategy", "overall", "trained"), [("mean", 4, 1.5), ("median", 2, 1.5), ("zero", 0, 0)]
)
def test_imputation_learns_from_training_bags_only(write, strategy, overall, trained):
    data = read_bags(write("t.csv", "bag,label,x\na,0,1\na,0,2\nb,1,NA\nc,1,9\n"), impute=strategy)
    assert data.bags[1][0, 0] == overall
    assert data.refit(np.array([0, 1])).instances[:, 0].tolist() == [1, 2, trained, 9]
    new = read_bags(write("new.csv", "bag,x\nn,\nn,100\n"), labelled=False, recipe=stored(data))
    assert new.bags[0][:, 0].tolist() == [overall, 100]


def test_text_column_and_its_recipe(write):
    path = write("t.csv", 'topic,body\noil,"Oil prices rose,\nagain."\ngrain,The price of wheat\n')
    data = read_bags(path, text_column="body", label_columns="topic")
    assert (data.y.tolist(), data.bag_ids.tolist()) == (["oil", "grain"], ["1", "2"])
    new = read_bags(write("new.csv", "body\nWheat and barley\n"), labelled=False, recipe=stored(data))
    assert new.bags.feature_names == data.bags.feature_names
    assert new.bags[0][0].nonzero()[0].tolist() == [data.bags.feature_names.index("wheat")]


def test_folder_of_documents(write, tmp_path):
    write("docs/oil/a.txt", "Oil prices rose.")
    write("docs/grain/b.txt", "The price of wheat")
    assert sorted(read_bags(tmp_path / "docs").y) == ["grain", "oil"]


def test_sources_that_cannot_be_read(write, tmp_path):
    (tmp_path / "empty").mkdir()
    for source, message in [
        (tmp_path / "absent.csv", "no such file"),
        (write("t.xls", "x"), r"extension is not one of \.csv"),
        (tmp_path / "empty", r"holds no \.npy"),
        ([np.ones((2, 2))], "Expected a path or a DataFrame"),
    ]:
        with pytest.raises(InputError, match=message):
            read_bags(source)
