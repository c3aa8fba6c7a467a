"""Damaged and oversized files are refused with a message."""

import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

from superbag.core import limits
from superbag.core.errors import InputError
from superbag.readers.formats.arff import read_mulan_labels
from superbag.readers.reading import read_bags

ARRAYS = {"features": np.zeros((2000, 500)), "bag_ids": np.zeros(2000), "labels": np.zeros(2000)}
FRAME = pd.DataFrame({"bag": ["a", "b"], "label": [0, 1], "x": [1.5, 2.5]})
ENTITIES = '<!DOCTYPE a [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]>'


def save_hdf5(path, **dataset):
    with h5py.File(path, "w") as file:
        file.create_dataset("features", **dataset)


def save_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


BOMBS = {
    "t.npz": lambda path: np.savez_compressed(path, **ARRAYS),
    "t.mat": lambda path: savemat(path, ARRAYS, do_compression=True),
    "t.xlsx": lambda path: save_zip(path, {"xl/sharedStrings.xml": bytes(8 * limits.MIB)}),
    "t.h5": lambda path: save_hdf5(path, shape=(10**9, 1000), dtype="f4", chunks=True),
}
SOUND = {
    "t.npz": lambda path: np.savez(path, bags=np.ones((2, 2, 2)), y=[0, 1]),
    "t.mat": lambda path: savemat(path, {"bags": np.ones((2, 2, 2)), "y": [0, 1]}),
    "t.xlsx": FRAME.to_excel,
    "t.parquet": FRAME.to_parquet,
    "t.npy": lambda path: np.save(path, np.ones((20, 20))),
    "t.h5": lambda path: save_hdf5(path, data=np.ones((2, 2))),
}


@pytest.mark.parametrize("name", BOMBS)
def test_compression_bombs(tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", limits.MIB)
    BOMBS[name](tmp_path / name)
    with pytest.raises(InputError, match="unpack to"):
        read_bags(tmp_path / name, labelled=False)


@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize("name", SOUND)
def test_truncated_files(tmp_path, name, share):
    path = tmp_path / name
    SOUND[name](path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(InputError, match=rf"{name}: It is (damaged|cut short)"):
        read_bags(path, labelled=False)


def test_sparse_matrix_too_large_to_fill_out(tmp_path):
    savemat(tmp_path / "t.mat", {**ARRAYS, "features": sparse.csc_array((10**9, 100))})
    with pytest.raises(InputError, match="100,000,000,000 values"):
        read_bags(tmp_path / "t.mat")


@pytest.mark.parametrize("limit", ["MAX_VALUES", "MAX_COLUMNS", "MAX_TEXT_BYTES", "MAX_LINE_CHARACTERS"])
def test_table_limits(write, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match="the limit is 2"):
        read_bags(write("t.csv", FRAME.to_csv()))


def test_entities_in_label_xml(write):
    with pytest.raises(InputError, match="XML entities"):
        read_mulan_labels(write("t.xml", ENTITIES + '<labels><label name="&b;"/></labels>'))


def test_entities_in_a_workbook(tmp_path):
    FRAME.to_excel(tmp_path / "t.xlsx")
    with zipfile.ZipFile(tmp_path / "t.xlsx") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    start = members[sheet].index(b"<worksheet")
    save_zip(tmp_path / "t.xlsx", {**members, sheet: ENTITIES.encode() + members[sheet][start:]})
    with pytest.raises(InputError, match="XML entities"):
        read_bags(tmp_path / "t.xlsx")


def test_hdf5_may_not_read_other_files(tmp_path, write):
    save_hdf5(tmp_path / "t.h5", shape=(1, 4), dtype="u1", external=[(write("other", "text"), 0, 4)])
    with pytest.raises(InputError, match="stored in the file"):
        read_bags(tmp_path / "t.h5", labelled=False)
