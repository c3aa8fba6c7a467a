"""Label and split files as databases and tools write them, and how their ids find the bags."""

import numpy as np
import pandas as pd
import pytest

from superbag import read_bags
from superbag.core.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
PATIENTS = [f"AB-07-000{n}" for n in range(3)]
SLIDES = [f"{patient}-01Z-DX{n}" for patient in PATIENTS for n in (1, 2)]
FILES = [f"{slide}.9F3C-77" for slide in SLIDES]
CLASSES = ["on", "off", "on"]
Y, GROUPS = np.repeat(CLASSES, 2).tolist(), np.repeat(PATIENTS, 2).tolist()


@pytest.fixture
def read(write):
    def read(text, bags=FILES, **options):
        tiles = pd.DataFrame({"bag": bags, "x": np.linspace(0, 1, len(bags))})
        return read_bags(tiles, label_file=write("l.txt", text), **options)

    return read


def lines(header, pattern, ids=PATIENTS, classes=CLASSES):
    rows = (
        pattern.format(id=id, y=y, n=n, patient=id[:10])
        for n, (id, y) in enumerate(zip(ids, classes, strict=True), 1)
    )
    return header + "\n" + "\n".join(rows) + "\n"


@pytest.mark.parametrize(
    "text",
    [
        lines(
            "#Patient\tState\n#Who it is.\tHow it is.\n#STRING\tSTRING\n#1\t1\nPATIENT_ID\tstate", "{id}\t{y}"
        ),
        lines("case_id\tcase_submitter_id\tstate\tdrug", "u{n}\t{id}\t{y}\ta\nu{n}\t{id}\t'--\tb"),
        lines("project\tcases.submitter_id\tstate", "AB\t{id}\t{y}\nAB\t{id}\t{y}"),
        lines('"state"', '"{id}" "{y}"'),
        lines('"patient" "state"', '"{n}" "{id}" "{y}"'),
        lines("state\tage", "{id}\t{y}\t6{n}"),
        lines(",state", "{id},{y}"),
    ],
    ids=[
        "cBioPortal",
        "GDC",
        "GDC with its project",
        "R's vector",
        "R's frame",
        "R without quotes",
        "Series",
    ],
)
def test_a_table_of_patients(read, text):
    data = read(text, label_columns="state")
    assert (data.y.tolist(), data.groups.tolist()) == (Y, GROUPS)


@pytest.mark.parametrize("name", ["case_id", "case_submitter_id", "bcr_patient_barcode", "donor"])
@pytest.mark.parametrize("ids", [FILES, SLIDES], ids=["whole", "without their ends"])
def test_a_table_of_slides_has_its_patients_and_labels_no_other_slide(read, name, ids):
    header, pattern = f"{name},slide_id,label", "{patient},{id},{y}"
    with pytest.warns(UserWarning, match=f"share a value of '{name}'"):
        assert read(lines(header, pattern, ids, Y)).groups.tolist() == GROUPS
    first_slides = lines(header, pattern, ids[::2])
    with pytest.raises(InputError, match=r"no row for bag 'AB-07-0000-01Z-DX2.*skip_bad="):
        read(first_slides)
    with pytest.warns(UserWarning, match="Left out 3"):
        assert read(first_slides, skip_bad=True).bag_ids.tolist() == FILES[::2]


def test_nor_one_whose_name_starts_with_a_listed_slides(read):
    with pytest.raises(InputError, match="no row for bag 's1-rescan'"):
        read("slide,label\ns1,on\ns2,off\n", ["s1", "s1-rescan", "s2"])


@pytest.mark.parametrize(
    ("bags", "ids"),
    [
        (["tumor_1", "tumor_2", "normal_1"], ["Tumor_1.tif", "TUMOR_2.tif", "normal_1.tif"]),
        (["001", "002", "010"], ["1", "2", "10"]),
        (["1", "2", "10"], ["X01", "X02", "X10"]),
        (PATIENTS, [patient.replace("-", ".") for patient in PATIENTS]),
        (FILES[::2], [patient.replace("-", ".").lower() for patient in PATIENTS]),
    ],
)
def test_ids_that_differ_in_spelling_match(read, bags, ids):
    with pytest.warns(UserWarning, match="letter case, leading zeros or punctuation"):
        assert read(lines("id,label", "{id},{y}", ids[::-1], list("cba")), bags).y.tolist() == list("abc")


@pytest.mark.parametrize(
    ("bags", "ids"), [(["07", "b"], ["7", "007", "b"]), (["07", "007", "b"], ["7", "b"])]
)
def test_but_only_one_to_one_and_no_bag_is_to_be_skipped_for_it(read, bags, ids):
    with pytest.raises(InputError, match=r"no row for bag '07'.*are alike, but no sure match[^=]*$"):
        read(lines("id,label", "{id},{y}", ids, ids), bags)


BAGS = list("abcdef")
TRANSMIL = ",train,train_label,val,val_label,test,test_label\n0,a,0,d,1.0,e,0.0\n1,b,1,,,f,1.0\n2,c,0,,,,\n"
PATHO_BENCH = "case_id\tslide_id\tmutated\tfold_0\tfold_1\n" + "".join(
    f"P{n}\t{bag}\t{n % 2}\t{'test' if n > 3 else 'train'}\t{'test' if n < 2 else 'train'}\n"
    for n, bag in enumerate(BAGS)
)


@pytest.mark.parametrize(("text", "options"), [(TRANSMIL, {}), (PATHO_BENCH, {"split_column": "fold_0"})])
def test_a_tools_split_table_is_a_label_file_or_a_split_file(read, write, text, options):
    labels = lines("slide_id,label", "{id},{y}", BAGS, [0, 1] * 3)
    for data in (read(text, BAGS, **options), read(labels, BAGS, split_file=write("s.txt", text), **options)):
        assert (data.y.tolist(), data.is_test.tolist()) == ([0, 1] * 3, [False] * 4 + [True] * 2)


def test_one_of_several_folds_must_be_chosen(read, write):
    data = read(PATHO_BENCH, BAGS)
    assert data.is_test is None
    assert "To use one of the splits 'fold_0', 'fold_1'" in data.notes[0]
    with pytest.raises(InputError, match="which of 'fold_0', 'fold_1' is meant, with split_column="):
        read(PATHO_BENCH, BAGS, split_file=write("s.tsv", PATHO_BENCH))


def test_a_split_files_patients_are_groups_too(read, write):
    split = write(
        "s.csv", "patient,slide,split\n" + "".join(f"P{n // 2},{bag},train\n" for n, bag in enumerate(BAGS))
    )
    with pytest.warns(UserWarning, match="held out together"):
        data = read(lines("slide_id,label", "{id},{y}", BAGS, Y), BAGS, split_file=split)
    assert data.groups.tolist() == ["P0", "P0", "P1", "P1", "P2", "P2"]
