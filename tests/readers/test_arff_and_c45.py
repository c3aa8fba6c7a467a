import pytest

from superbag.core.errors import InputError
from superbag.readers.formats.arff import parse_arff
from superbag.readers.reading import read_bags

HEAD = """@relation r
@attribute id {a,b}
@attribute bag relational
  @attribute x numeric
  @attribute y real
  @end bag
@attribute cat {0,1}
@attribute dog {0,1}
@data
"""
RELATIONAL = HEAD + "a,'1,2\\n3,4',1,0\nb,\"5, 6\",1,1\n"
FLAT = """@relation r
@attribute id {a,b}
@attribute x numeric
@attribute cat {0,1}
@attribute dog {0,1}
@data
"""
MULAN = """<labels xmlns="http://mulan.sourceforge.net/labels">
<label name="dog"><label name="cat"/></label>
</labels>"""


@pytest.mark.parametrize("has_xml", [False, True])
def test_relational_labels(write, has_xml):
    if has_xml:
        write("t.xml", MULAN)
    data = read_bags(write("t.arff", "\ufeff" + RELATIONAL.replace("\n", "\r\n")))
    assert (data.label_names, data.y.tolist()) == (("cat", "dog"), [[1, 0], [1, 1]])
    assert [bag.tolist() for bag in data.bags] == [[[1, 2], [3, 4]], [[5, 6]]]


def test_labels_that_are_not_chosen_are_not_features(write):
    data = read_bags(write("t.arff", RELATIONAL), label_columns="dog")
    assert (data.y.tolist(), data.bags.feature_names) == ([0, 1], ("x", "y"))


def test_flat_file_with_several_flags_needs_its_labels_named(write):
    path = write("t.arff", FLAT + "a,1,1,0\nb,2,0,1\n")
    with pytest.raises(InputError, match="label_columns="):
        read_bags(path)
    assert read_bags(path, label_file=write("labels.xml", MULAN)).y.tolist() == [[1, 0], [0, 1]]


def test_unknown_labels_are_fine_for_prediction(write):
    data = read_bags(write("t.arff", HEAD + "a,'1,2',?,?\n"), labelled=False)
    assert (data.y, data.bags.n_features) == (None, 2)


def test_sparse_rows_are_filled_out(write):
    assert parse_arff(write("t.arff", FLAT + "{1 2.5,3 1}\n{0 b,2 ?}\n")).rows == [
        ["a", "2.5", "0", "1"],
        ["b", "0", None, "0"],
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEAD + "a,'1,?',1,0\n", "Bag 'a' has a missing value at line 10, column 'y'"),
        (HEAD + "a,'1,2\\n3',1,0\n", "line 10, bag 'a': A row has 1 values"),
        (HEAD + "a,?,1,0\n", "bag 'a': The bag has no instances"),
        (HEAD + "a,'1,2',1,0\na,'1,2',1,0\n", "More than one bag has the id 'a'"),
        (HEAD + "a,'1,2',2,0\n", "'2' is not a value of 'cat'"),
        (HEAD + "a,'1,2", "quote is not closed"),
        (HEAD + "a,'1,2',1,0,{3}\n", "weights"),
        (HEAD + "{9 1}\n", "Sparse indices"),
        (HEAD, "no rows"),
        (HEAD[:60], "line 4|cut short"),
        ("bag,label,x\n", "Expected '@attribute"),
    ],
)
def test_arff_mistakes(write, content, message):
    with pytest.raises(InputError, match=rf"t\.arff: .*({message})"):
        read_bags(write("t.arff", content))


def test_c45_pair(write):
    names = write("t.NAMES", "0,1.\nmol: a,b.\npose: a1,a2,b1.\nx: continuous.\nyear: ignore.\n")
    path = write("t.DATA", "a,a1,1,1999,1.\r\n\r\na,a2,2,1999,1.\r\nb,b1,3,2001,0. | new\r\n")
    for data in (read_bags(path), read_bags(names)):
        assert (data.y.tolist(), data.bags.instances.tolist()) == ([1, 0], [[1], [2], [3]])
        assert data.instance_names.tolist() == ["a1", "a2", "b1"]
    with pytest.raises(InputError, match="Line 1 has 2 values"):
        read_bags(write("t.DATA", "a,1.\n"))
    with pytest.raises(InputError, match=r"other\.names: No such file"):
        read_bags(write("other.data", "a,1.\n"))
