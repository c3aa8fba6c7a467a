"""Arrow's parsing against Python's, compressed files, and the headers of R and CellProfiler."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile

import numpy as np
import pytest

from superbag import read_bags
from superbag.core import limits
from superbag.core.errors import InputError
from superbag.readers.tables import delimited

pytestmark = pytest.mark.filterwarnings("error")
TEXT = "bag,label,p,q\na,on,1.5,2\na,on,3,4\nb,off,5,6\n"
CELLS = ["1.5", "007", "", "a b", "a,b;c", 'a "b"', "a\nb", "a\n\n# b", "#1", "é", " x", "'", "\\"]
FAULTS = ['"a"b', '"a', 'a"', '"",', "a,b", '"a,b"']


def outcome(path, delimiter, mend):
    try:
        table = delimited.delimited_table(path, ["bag"], lambda _: False, delimiter, mend)
    except InputError as error:
        return str(error)
    return table.names, table.lines.tolist(), [table.texts(column).tolist() for column in range(3)]


@pytest.mark.parametrize("seed", range(40))
def test_arrow_gives_the_rows_lines_and_errors_that_python_does(write, monkeypatch, seed):
    monkeypatch.setattr(delimited, "_BATCH_CHARACTERS", 100)
    rng, text = np.random.default_rng(seed), io.StringIO()
    delimiter, quoting = ",;\t"[seed % 3], [csv.QUOTE_MINIMAL, csv.QUOTE_ALL][seed % 2]
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator="\n")
    writer.writerows([["bag", "p", "q"], ["first", "1", "2"]])
    for row in range(200):
        writer.writerow(rng.choice(CELLS, 3))
        text.write(rng.choice(["", "\n", "# a note\n", f"{delimiter * 2}\n"], p=[0.85, 0.05, 0.05, 0.05]))
        if row == 150 and seed >= 20:
            text.write(delimiter.join(rng.permutation(["1", "2", rng.choice(FAULTS)])) + "\n")
    path = write("t.csv", text.getvalue())
    found = outcome(path, delimiter, None)
    assert found == outcome(path, delimiter, list)
    assert seed >= 20 or len(found[1]) > 190


def zipped(*contents):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for number, each in enumerate(contents):
            archive.writestr(f"{number}.csv", each)
        archive.writestr("__MACOSX/._0.csv", "")
    return content.getvalue()


PACKERS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress, ".zip": zipped}


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_table_or_label_file(write, suffix):
    pack, plain = PACKERS[suffix], read_bags(write("t.csv", TEXT))
    labels = write(f"l.csv{suffix}", pack(b"id,label\nb,off\na,on\n"))
    assert read_bags(write(f"t.csv{suffix}", pack(TEXT.encode())), label_file=labels).digest == plain.digest
    with pytest.raises(InputError, match=rf"damaged or is not a \{suffix} file"):
        read_bags(write(f"t.csv{suffix}", pack(TEXT.encode())[:-12]))
    with pytest.raises(InputError, match="not UTF-8"):
        read_bags(write(f"t.csv{suffix}", pack(TEXT.replace("b", "é").encode("cp1252"))))


def test_what_a_compressed_file_may_not_hold(write, monkeypatch):
    with pytest.raises(InputError, match=r"'0\.csv', '1\.csv', not one file"):
        read_bags(write("t.csv.zip", zipped(TEXT, TEXT)))
    with pytest.raises(InputError, match="no format of tables"):
        read_bags(write("t.csv", TEXT), split_file=write("s.npz", b"\x93"))
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="unpack to"):
        read_bags(write("t.csv.gz", gzip.compress((TEXT + "b,off,5,6\n" * 100_000).encode())))


@pytest.mark.parametrize("delimiter", [" ", "\t", ","])
@pytest.mark.parametrize("quote", ['"', ""])
def test_row_names_without_a_cell_in_the_header(write, delimiter, quote):
    text = "~bag~,~label~,~p~,~q~\n~1~,~a~,~on~,1.5,2\n~2~,~a~,~on~,3,4\n~3~,~b~,~off~,5,6\n"
    data = read_bags(write("r.txt", text.replace("~", quote).replace(",", delimiter)))
    assert (data.digest, data.bags.feature_names) == (read_bags(write("t.csv", TEXT)).digest, ("p", "q"))


def test_an_empty_last_column_does_not_make_bags_of_the_row_names(write):
    path = write("r.tsv", '"bag"\t"label"\t"p"\t"q"\n"1"\t"a"\t0\t1.5\t\n"2"\t"a"\t0\t2\t\n')
    assert read_bags(path, ignore_columns="q").bags[0].tolist() == [[1.5], [2]]


def test_decimal_commas_without_quotes_are_no_row_names(write):
    with pytest.raises(InputError, match="needs quotes"):
        read_bags(write("t.csv", "bag,label,x\na,1,1,5\nb,0,2,5\nc,0,3,5\n"))


def test_object_names_above_the_header(write):
    text = "Image,Image,Nuclei,Cells,Cells\nImageNumber,label,Area,Area,Form\n1,on,1,2,3\n2,off,4,5,6\n"
    data = read_bags(write("t.csv", text), bag_column="ImageNumber")
    assert (data.bags.feature_names, data.bags[1].tolist()) == (
        ("Nuclei_Area", "Cells_Area", "Form"),
        [[4, 5, 6]],
    )
