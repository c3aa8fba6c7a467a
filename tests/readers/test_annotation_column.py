"""``annotation_column``: a word for each instance, which no method sees."""

import numpy as np
import pandas as pd
import pytest

from superbag import InputError, read_bags
from superbag.readers.folders.bag_files import read_bag_table
from superbag.readers.options import ReadOptions


@pytest.fixture
def cells():
    return pd.DataFrame(
        {
            "bag": ["a", "b", "a", "b"],
            "label": [1, 0, 1, 0],
            "cd3": [0.5, 1.5, 2.5, 3.5],
            "cluster": [3, 7, np.nan, 3],
        }
    )


def test_annotations_follow_their_instances_and_are_no_feature(cells, tmp_path):
    cells.to_csv(tmp_path / "cells.csv", index=False, na_rep="NA")
    for source in (cells, tmp_path / "cells.csv"):
        data = read_bags(source, annotation_column="cluster")
        assert data.bags.feature_names == ("cd3",)
        assert data.annotations.tolist() == ["3", "", "7", "3"]


def test_new_files_need_no_annotations(cells):
    recipe = read_bags(cells, annotation_column="cluster").recipe
    assert read_bags(cells.drop(columns="cluster"), recipe=recipe).annotations is None
    assert read_bags(cells, recipe=recipe).annotations is None


@pytest.mark.parametrize("has_header", [True, False])
def test_under_a_recipe_it_may_be_an_ignored_column_or_a_feature(cells, has_header):
    cells = cells[["label", "bag", "cd3", "cluster"]].assign(cd4=[0.1, 0.4, 0.2, 0.3])
    cd3, cluster = ("cd3", "cluster") if has_header else (3, 4)
    cells = cells if has_header else cells.set_axis(range(5), axis=1)
    trained = read_bags(cells, ignore_columns=cluster)
    for column, expected in {cluster: ["3", "", "7", "3"], cd3: ["0.5", "2.5", "1.5", "3.5"]}.items():
        data = read_bags(cells, recipe=trained.recipe, annotation_column=column)
        assert data.annotations.tolist() == expected
        np.testing.assert_array_equal(data.bags.instances, trained.bags.instances)


def test_patients_stay_groups_as_annotations():
    table = pd.DataFrame({"bag": [*"abcd"], "label": [0, 0, 1, 1], "patient": [*"ppqq"], "cd3": 0.5})
    with pytest.warns(UserWarning, match="held out together"):
        data = read_bags(table, annotation_column="patient")
    assert data.groups.tolist() == data.annotations.tolist() == [*"ppqq"]


def test_a_bag_of_a_folder_has_its_annotations(tmp_path):
    (tmp_path / "a.csv").write_text("cd3,type\n0.5,T cell\n1.5,unknown\n")
    for expected in (None, ["cd3"]):
        table = read_bag_table(tmp_path / "a.csv", "a", ReadOptions(annotation_column="type"), expected)
        assert (table.feature_names, table.annotations.tolist()) == (("cd3",), ["T cell", "unknown"])


def test_mistakes_name_the_option(cells, tmp_path):
    with pytest.raises(InputError, match="annotation_column= names 'type', but the columns are"):
        read_bags(cells, annotation_column="type")
    with pytest.raises(InputError, match="keep_columns= and annotation_column= both"):
        read_bags(cells, annotation_column="cluster", keep_columns="cluster")
    np.save(tmp_path / "a.npy", np.ones((2, 2)))
    with pytest.raises(InputError, match="annotation_column= does not apply"):
        read_bags(tmp_path, annotation_column="type", labelled=False)
