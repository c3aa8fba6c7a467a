"""The ways in which people and spreadsheets save one table."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from superbag.core.errors import InputError
from superbag.readers.reading import read_bags

HEADER = ["bag", "label", "mass", "charge"]
ROWS = [["007", "on", 1.5, -2], ["7", "off", 1200.25, 0.5], ["007", "on", 3, 4], ["NA", "off", 5, 6]]
LAYOUTS = {
    "clean": [HEADER, *ROWS],
    "title": [["Assay results"], [], HEADER, *ROWS],
    "padded titles": [["Bag", "", "", ""], ["Exported", "2024-01-31", "", ""], HEADER, *ROWS],
    "empty rows": [[], HEADER, [], ROWS[0], ["", "", "", ""], *ROWS[1:], [" "], []],
    "header case": [[" Bag ID", "CLASS ", "mass", "charge"], *ROWS],
    "margins": [["", *row, ""] for row in [HEADER, *ROWS]],
    "row numbers": [["", *HEADER], *([number, *row] for number, row in enumerate(ROWS))],
    "no header": [[row[1], row[0], *row[2:]] for row in ROWS],
    "no header, title": [["Assay results"], *([row[1], row[0], *row[2:]] for row in ROWS)],
}


def assert_clean(data):
    assert data.bag_ids.tolist() == ["007", "7", "NA"]
    assert data.y.tolist() == ["on", "off", "off"]
    assert [bag.tolist() for bag in data.bags] == [[[1.5, -2], [3, 4]], [[1200.25, 0.5]], [[5, 6]]]


def as_text(rows, delimiter=",", decimal=".", newline="\n"):
    return "".join(delimiter.join(str(cell).replace(".", decimal) for cell in row) + newline for row in rows)


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("name", "start", "delimiter", "decimal", "newline"),
    [
        ("t.csv", "", ",", ".", "\n"),
        ("t.CSV", "\ufeff", ",", ".", "\r\n"),
        ("t.csv", "", ", ", ".", "\r"),
        ("t.csv", "\ufeff", ";", ",", "\r\n"),
        ("t.csv", "sep=;\n", ";", ".", "\n"),
        ("t.tsv", "", "\t", ".", "\n"),
        ("t.tsv", "\ufeff", "\t", ",", "\r\n"),
    ],
)
def test_text_files(write, layout, name, start, delimiter, decimal, newline):
    assert_clean(read_bags(write(name, start + as_text(LAYOUTS[layout], delimiter, decimal, newline))))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_workbooks(tmp_path, layout):
    assert_clean(read_bags(save_workbook(tmp_path / "t.xlsx", data=LAYOUTS[layout])))


@pytest.mark.parametrize("kind", ["frame", "parquet"])
@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame,
        lambda frame: frame.rename(columns={"bag": "BAG_ID ", "label": "Class"}),
        lambda frame: frame.set_index("bag"),
        lambda frame: frame.reindex([0, 9, 1, 2, 3]),
        lambda frame: frame.astype({"bag": "category", "label": object, "mass": "Float64"}),
        lambda frame: frame.assign(mass=["1,5", "1.200,25", "3", "5"]),
    ],
    ids=["clean", "header case", "index", "empty row", "types", "decimal commas"],
)
def test_typed_tables(tmp_path, kind, change):
    source = change(pd.DataFrame(ROWS, columns=HEADER))
    if kind == "parquet":
        source.to_parquet(tmp_path / "t.parquet")
        source = tmp_path / "t.parquet"
    assert_clean(read_bags(source))


def test_workbook_mixes_numbers_with_decimal_commas(tmp_path):
    rows = [HEADER, ["007", "on", "1,5", -2], *ROWS[1:]]
    path = save_workbook(tmp_path / "t.xlsx", data=rows)
    with pytest.raises(InputError, match="'1,5' at row 2, column 'mass'"):
        read_bags(path)
    assert_clean(read_bags(path, decimal=","))


def test_workbook_ids_keep_the_zeros_they_show(tmp_path):
    book = openpyxl.Workbook()
    for row in [HEADER, [7, "on", 1, 2]]:
        book.active.append(row)
    book.active["A2"].number_format = "000"
    book.save(tmp_path / "t.xlsx")
    assert read_bags(tmp_path / "t.xlsx").bag_ids.tolist() == ["007"]


def test_sheets(tmp_path):
    assert_clean(read_bags(save_workbook(tmp_path / "a.xlsx", notes=[["Read me"]], data=LAYOUTS["clean"])))
    path = save_workbook(tmp_path / "b.xlsx", old=[HEADER, ROWS[0]], new=LAYOUTS["clean"])
    with pytest.raises(InputError, match=r"'old', 'new'.*sheet="):
        read_bags(path)
    assert_clean(read_bags(path, sheet="New"))


@pytest.mark.parametrize(
    ("cell", "decimal", "value"),
    [
        ("1,234", ",", 1.234),
        ("1,234", ".", 1234),
        ("1.234", ",", 1234),
        ("1.234,5", None, 1234.5),
        ("1,234.5", None, 1234.5),
        ("1 234,5", None, 1234.5),
        ("0,125", None, 0.125),
        ("1,5E-3", None, 0.0015),
        ("\u22122.5", None, -2.5),
        ("+2", None, 2),
        ("TRUE", None, 1),
    ],
)
def test_numbers(write, cell, decimal, value):
    assert read_bags(write("t.csv", f"bag;label;x\na;1;{cell}\n"), decimal=decimal).bags[0][0, 0] == value


def test_composed_and_decomposed_letters_are_one_id(write):
    data = read_bags(write("t.csv", "bag,label,x\nZo\u00eb,\u00e9,1\nZoe\u0308,e\u0301,2\n"))
    assert data.bags.sizes.tolist() == [2]


def test_column_of_vectors(tmp_path):
    frame = pd.DataFrame({"bag": ["a", "b"], "label": [0, 1], "v": [[1.0, 2.0], [3.0, 4.0]]})
    frame.to_parquet(tmp_path / "t.parquet")
    bags = read_bags(tmp_path / "t.parquet").bags
    assert (bags.feature_names, bags.instances.tolist()) == (("v[0]", "v[1]"), [[1, 2], [3, 4]])
    with pytest.raises(InputError, match="'v' are not all vectors of 2"):
        read_bags(frame.assign(v=[[1.0, 2.0], [3.0]]))


def test_float32_stays_float32():
    frame = pd.DataFrame({"bag": [1.0, 2.0], "label": [True, False], "x": np.ones(2, np.float32)})
    data = read_bags(frame)
    assert data.bags.instances.dtype == np.float32
    assert data.bag_ids.tolist() == ["1", "2"]
    assert data.y.dtype == bool


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("bag;label;x\na;1;1,234\n", "'1,234' at line 2, column 'x'.*decimal="),
        ("bag;label;x\na;1;1.234\n", "'1.234' at line 2, column 'x'.*decimal="),
        ("bag;label;x\na;1;1,5\nb;0;2.5\n", "Bag 'a' has '1,5'.*decimal mark"),
        ("bag,label,x\na,1,1,5\n", "Line 2 has 4 cells.*quotes"),
        ("bag,label,x,y\na,1,1,2\nb,0,1", "Line 3 has 3 cells"),
        ('bag,label,x\na,1,1\nb,"0,1\nc,0,1\n', "Line 3 has a quote"),
        ("bag,label,x\n\na,1,\n", "Bag 'a' has a missing value at line 3, column 'x'.*impute="),
        ("bag,label,x\na,1,inf\n", "bag 'a' holds infinity.*'x'"),
        ("bag,label,x\na,1,CCO\n", "'CCO' at line 2, column 'x'.*ignore_columns="),
        ("bag,label,x\n,1,2\n", "bag id at line 2.*empty"),
        ("bag,label,x\na,1,2\nTotal,,2\n", "no label for bag 'Total'"),
        ("bag,label,x\na,1,2\nb,NA,2\n", "no label for bag 'b'"),
        ("bag,label,x,x\na,1,2,3\n", "2 columns are called 'x'"),
        ("bag,label,,x\na,1,2,3\n", "Column 3 has values but no name"),
        ("bag,label,class,x\na,1,2,3\n", "'label', 'class'.*label_columns="),
        ("molecule,label,x\na,1,2\n", "bag_column=.*'molecule'"),
        ("active,molecule,0,1\nyes,a,2.5,3\n", "bag_column="),
        ("kind,sample,400,410,420\na,s1,1,2,3\n", "bag_column="),
        ("bag,label,x\n" + "".join(f"{n},{n}.25,1\n" for n in range(60)), "measurements, not classes"),
        ("bag,active,x\na,1,2\n", "label_columns=.*label_file="),
        ("1,1,#DIV/0!,2,3\n0,2,1,2,3\n", "'#DIV/0!' at line 1, column '3'"),
        ("1,1,,,,\n0,2,1,2,3,4\n", "Line 1 is mostly empty"),
        ("bag,label\na,1\n", "no feature columns"),
        ("bag,label,x\n", "no rows"),
        ("", "empty"),
        ("bag,label,x\nZo\u00eb,1,2\n".encode("cp1252"), "not UTF-8"),
        ("bag,label,x\na,1,2\n".encode("utf-16"), "not UTF-8"),
        ("bag,label,x\na,1,2\n".encode("utf-16-le"), "UTF-16"),
    ],
)
def test_mistakes_are_named(write, content, message):
    with pytest.raises(InputError, match=rf"t\.csv: .*{message}"):
        read_bags(write("t.csv", content))


def test_a_totals_row_is_no_bag_to_predict(write):
    with pytest.raises(InputError, match="'Total', looks like a row of totals"):
        read_bags(write("t.csv", "bag,x\na,1\nb,2\nTotal,3\n"), labelled=False)
    assert len(read_bags(write("t.csv", "bag,x\na,1\nsum,2\nsum,3\n"), labelled=False).bags) == 2
