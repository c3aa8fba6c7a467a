"""Tables without a header or with comments, padded arrays, MATLAB 7.3 and the rarer forms of ARFF."""

import h5py
import numpy as np
import pandas as pd
import pytest

from superbag import read_bags
from superbag.core.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
BAG = np.repeat(np.arange(1, 13), 3)
FEATURES = np.random.default_rng(0).normal(size=(36, 2)).round(4)
COLUMNS = {
    "bag": BAG,
    "name": [f"m{n}" for n in BAG],
    "label": BAG % 2,
    "n": np.arange(36) % 3,
    "row": range(36),
}
TABLE = pd.DataFrame(COLUMNS | {"a": FEATURES[:, 0], "b": FEATURES[:, 1]})


def assert_clean(data):
    assert (data.bag_ids.tolist(), data.y.tolist()) == ([str(n) for n in range(1, 13)], [1, 0] * 6)
    np.testing.assert_array_equal(data.bags.instances, FEATURES)


@pytest.mark.parametrize(
    "order", ["name a b label", "bag label a b", "a b bag label", "bag n a label", "name row a label"]
)
def test_another_layout_without_a_header_is_refused_with_the_assumed_one(write, order):
    path = write("t.csv", TABLE[order.split()].to_csv(index=False, header=False))
    with pytest.raises(
        InputError, match=r"column 1 as a label, column 2 as the bag id.*bag_column="
    ) as caught:
        read_bags(path)
    assert "on_label_conflict" not in str(caught.value)


@pytest.mark.parametrize("delimiter", [" ", "   ", "\t", ","])
@pytest.mark.parametrize("comments", ["# ", "%", ""])
@pytest.mark.parametrize("has_names", [True, False])
def test_what_savetxt_writes(tmp_path, delimiter, comments, has_names):
    header = delimiter.join(["label", "bag", "a", "b"]) if has_names else ""
    notes = (
        {"header": f"Made on day 3\n{header}".strip(), "footer": "the end"}
        if comments
        else {"header": header}
    )
    np.savetxt(
        tmp_path / "t.txt", TABLE[["label", "bag", "a", "b"]], delimiter=delimiter, comments=comments, **notes
    )
    data = read_bags(tmp_path / "t.txt")
    assert_clean(data)
    assert data.bags.feature_names == (("a", "b") if has_names else None)


def test_columns_lined_up_with_spaces(write):
    assert_clean(read_bags(write("t.dat", TABLE[["bag", "label", "a", "b"]].to_string(index=False))))


def test_data_that_starts_like_a_comment_stays(write):
    assert read_bags(write("t.csv", "bag,label,x\n#1,0,1\n#cat,1,2\n% 3,1,2\n")).bag_ids.tolist() == [
        "#1",
        "#cat",
        "% 3",
    ]
    assert read_bags(write("t.csv", "% fat,bag,label\n1,a,0\n")).bags.feature_names == ("% fat",)
    texts = read_bags(write("t.csv", "text,label\n# Oil prices,0\nWheat,1\n"), text_column="text")
    assert texts.documents == ("# Oil prices", "Wheat")


@pytest.mark.parametrize("name", ["t.svm", "t.txt", "t.data"])
def test_svmlight_is_named(write, name):
    with pytest.raises(InputError, match=r"svmlight format.*Save it as a table"):
        read_bags(write(name, "# bags\n0:1:1 1:5.1 7:-2e-3\n"))


def test_coordinates_in_a_table_are_no_features():
    data = read_bags(TABLE[["bag", "label", "a", "b", "n", "row"]][::-1], coordinate_columns=["n", "row"])
    assert (data.bags.feature_names, data.coordinates[0].tolist()) == (("a", "b"), [2, 35])


def test_skipping_in_a_table():
    table = TABLE[["bag", "label", "a", "b"]].astype(float)
    table.loc[0, "a"], table.loc[3:5, "label"] = np.nan, np.nan
    with pytest.warns(UserWarning, match="Left out 2"):
        data = read_bags(table, skip_bad=True)
    np.testing.assert_array_equal(data.bags.instances, FEATURES[6:])
    assert (data.y.tolist(), sorted(data.left_out)) == ([1, 0] * 5, ["1", "2"])


IS_REAL = np.arange(3) < np.array([[1], [3], [2]])


@pytest.mark.parametrize("fill", [0, np.nan])
@pytest.mark.parametrize(
    "marks",
    [
        {"mask": IS_REAL},
        {"attention_mask": IS_REAL[..., None].astype(float)},
        {"mask": ~IS_REAL},
        {"key_padding_mask": ~IS_REAL},
        {"lengths": [1, 3, 2]},
    ],
)
def test_padding_is_left_out(tmp_path, marks, fill):
    stack = np.where(IS_REAL[..., None], FEATURES[:9].reshape(3, 3, 2), fill)
    np.savez(tmp_path / "t.npz", bags=stack, labels=[0, 1, 0], coords=stack, **marks)
    data = read_bags(tmp_path / "t.npz")
    assert data.bags.sizes.tolist() == [1, 3, 2]
    np.testing.assert_array_equal([data.bags.instances, data.coordinates], [stack[IS_REAL]] * 2)


def test_padding_by_other_instances_is_left_out_if_it_comes_last(tmp_path):
    np.savez(tmp_path / "t.npz", bags=FEATURES[:9].reshape(3, 3, 2), labels=[0, 1, 0], mask=IS_REAL)
    assert read_bags(tmp_path / "t.npz").bags.sizes.tolist() == [1, 3, 2]


@pytest.mark.parametrize(
    "marks", [{"tumour_mask": IS_REAL}, {"mask": np.eye(3)}, {"mask": np.arange(9).reshape(3, 3)}]
)
def test_a_mask_of_something_else_drops_no_instance(tmp_path, marks):
    np.savez(tmp_path / "t.npz", bags=FEATURES[:9].reshape(3, 3, 2), labels=[0, 1, 0], **marks)
    with pytest.warns(UserWarning, match="mask' is ignored"):
        assert read_bags(tmp_path / "t.npz").bags.sizes.tolist() == [3, 3, 3]


@pytest.mark.parametrize(
    ("arrays", "warning"),
    [
        ({"bags": FEATURES[:9].reshape(3, 3, 2) * IS_REAL[..., None]}, "2 of 3 bags end in blank rows"),
        ({"mask": np.ones(5)}, "'mask' is ignored"),
        ({"labels": IS_REAL}, "If they label its instances"),
    ],
)
def test_arrays_that_may_be_misread(tmp_path, arrays, warning):
    np.savez(tmp_path / "t.npz", **{"bags": FEATURES[:9].reshape(3, 3, 2), "labels": [0, 1, 0]} | arrays)
    with pytest.warns(UserWarning, match=warning):
        read_bags(tmp_path / "t.npz")


def save_matlab_7_3(path, **variables):
    """Transposed arrays, UTF-16 text, and cells as references, behind MATLAB's header."""

    def store(group, name, value):
        if isinstance(value, list):
            cells = [[store(references, str(len(references)), cell).ref for cell in row] for row in value]
            item, kind = group.create_dataset(name, data=np.array(cells, h5py.ref_dtype).T), "cell"
        elif isinstance(value, str):
            item, kind = (
                group.create_dataset(name, data=np.frombuffer(value.encode("utf-16-le"), "<u2")[:, None]),
                "char",
            )
        elif isinstance(value, dict):
            item, kind = group.create_group(name), "struct"
        else:
            item, kind = group.create_dataset(name, data=np.atleast_2d(value).T.astype(float)), "double"
        item.attrs["MATLAB_class"] = np.bytes_(kind)
        return item

    with h5py.File(path, "w", userblock_size=512) as file:
        references = file.create_group("#refs#")
        for name, value in variables.items():
            store(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return path


def test_matlab_7_3(tmp_path):
    path, bags = tmp_path / "t.mat", np.split(FEATURES, 12)
    assert_clean(read_bags(save_matlab_7_3(path, features=FEATURES, bag_ids=BAG, labels=BAG % 2, notes={})))
    assert_clean(read_bags(save_matlab_7_3(path, bags=[bags], labels=np.arange(1, 13) % 2)))
    named = read_bags(save_matlab_7_3(path, mine=[[bags[0], "très"], [bags[1][:1], "peu"]]))
    assert (named.y.tolist(), named.bags.sizes.tolist()) == (["très", "peu"], [3, 1])
    with pytest.raises(InputError, match=r"'set' is a struct.*'-v7'"):
        read_bags(save_matlab_7_3(path, set={}))


def test_an_empty_cell_can_be_skipped(tmp_path):
    path = save_matlab_7_3(
        tmp_path / "t.mat", data=[[FEATURES, 1], [FEATURES[:0], 1], [FEATURES[:2], 0], [FEATURES, np.nan]]
    )
    with pytest.warns(UserWarning, match="Left out 2"):
        data = read_bags(path, skip_bad=True)
    assert (data.bag_ids.tolist(), data.y.tolist(), data.bags.sizes.tolist()) == (["1", "3"], [1, 0], [36, 2])


NO_ID = """@relation r
@attribute bag relational
@attribute element {%s}
@attribute x numeric
@attribute ring {0,1}
@end bag
@attribute class {on,off}
@data
"o,1.5,1\\nc,2,0",on
"n,3,0",off
"""


def test_arff_without_ids_and_with_a_nominal_feature(write):
    data = read_bags(write("t.arff", NO_ID % "c,n,o"))
    assert (data.bag_ids.tolist(), data.y.tolist()) == (["1", "2"], ["on", "off"])
    assert data.bags.feature_names == ("x", "ring", "element=c", "element=n", "element=o")
    assert data.bags.instances.tolist() == [[1.5, 1, 0, 0, 1], [2, 0, 1, 0, 0], [3, 0, 0, 1, 0]]
    assert read_bags(write("new.arff", NO_ID % "s,o,n,c"), recipe=data.recipe).digest == data.digest
    with pytest.raises(InputError, match="'element' holds 's'"):
        read_bags(write("new.csv", "bag,element,x,ring\na,s,1,0\n"), labelled=False, recipe=data.recipe)


def test_blank_rows_are_padding_only_if_they_end_their_bags(tmp_path):
    stack = (1 + FEATURES[:9].reshape(3, 3, 2)) * IS_REAL[..., None]
    np.savez(tmp_path / "t.npz", bags=stack, labels=[0, 1, 0])
    with pytest.warns(UserWarning, match="left out as padding"):
        assert read_bags(tmp_path / "t.npz").bags.sizes.tolist() == IS_REAL.sum(axis=1).tolist()
    np.savez(tmp_path / "t.npz", bags=stack[:, [0, 2, 1]], labels=[0, 1, 0])
    assert read_bags(tmp_path / "t.npz").bags.sizes.tolist() == [3, 3, 3]


def test_matlabs_offsets_are_doubles_and_an_unused_string_does_no_harm(tmp_path):
    path = save_matlab_7_3(
        tmp_path / "t.mat", features=FEATURES, offsets=np.arange(0, 37, 3), labels=BAG[::3] % 2, note=0
    )
    with h5py.File(path, "a") as file:
        file["note"].attrs["MATLAB_object_decode"] = 3
    assert_clean(read_bags(path))
    with pytest.raises(InputError, match="whole numbers"):
        read_bags(
            save_matlab_7_3(path, features=FEATURES, offsets=np.array([0, 1.5, 36]), labels=np.arange(2))
        )
