import hashlib
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from superbag.core.errors import InputError
from superbag.datasets import DATASETS, MissingDataError, load_dataset
from superbag.datasets.sources import Source, fetch

TABLE = b"1,1,0.5,2\n1,1,1.5,3\n0,2,2.5,4\n"


@pytest.fixture
def served(tmp_path, data_folder, monkeypatch):
    """A folder, and a function that makes a source of one of its files on a loopback server."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = tmp_path / "served"
    folder.mkdir()
    (folder / "bags.csv").write_bytes(TABLE)

    def source(name="bags.csv", path="toy/bags.csv"):
        checksum = hashlib.sha256((folder / name).read_bytes()).hexdigest()
        return Source(path, f"sha256:{checksum}", f"http://127.0.0.1:{server.server_port}/{name}")

    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield folder, source
        server.shutdown()


def test_a_download_is_read_and_kept(served, monkeypatch):
    folder, source = served
    monkeypatch.setitem(DATASETS, "toy", replace(DATASETS["musk1"], sources=(source(),)))
    assert load_dataset("toy").y.tolist() == [1, 0]
    (folder / "bags.csv").unlink()
    assert load_dataset("toy", download=False).bags.sizes.tolist() == [2, 1]


def test_the_data_folder_comes_first_and_is_checked(served, data_folder):
    sources = (served[1](),)
    fetch("toy", sources, download=True)
    (data_folder / "toy").mkdir()
    (data_folder / "toy/bags.csv").write_bytes(TABLE)
    assert fetch("toy", sources, download=True) == [data_folder / "toy/bags.csv"]
    (data_folder / "toy/bags.csv").write_bytes(TABLE[:-10])
    with pytest.raises(InputError, match=r"bags\.csv is damaged"):
        fetch("toy", sources, download=True)


def test_a_corrupt_download_is_named_and_dropped(served, tmp_path):
    folder, source = served
    sources = (source(),)
    (folder / "bags.csv").write_bytes(TABLE[:-10])
    with pytest.raises(InputError, match=r"toy/bags\.csv.*corrupt"):
        fetch("toy", sources, download=True)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_failed_download_says_where_to_put_the_file(served, data_folder):
    folder, source = served
    sources = (source(),)
    (folder / "bags.csv").unlink()
    with pytest.raises(MissingDataError, match="download failed") as caught:
        fetch("toy", sources, download=True)
    assert f"save {sources[0].url} as {data_folder / 'toy/bags.csv'}" in str(caught.value)


def test_a_file_without_a_checksum_is_not_downloaded(served):
    with pytest.raises(MissingDataError, match="no known checksum"):
        fetch("toy", (replace(served[1](), checksum=""),), download=True)


@pytest.mark.parametrize(("name", "kind"), [("../outside", tarfile.REGTYPE), ("kit/link", tarfile.SYMTYPE)])
def test_an_archive_may_hold_only_plain_files_inside_it(name, kind, served, tmp_path):
    folder, source = served
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, "bags.csv"
    with tarfile.open(folder / "kit.tar", "w") as archive:
        archive.addfile(member)
    with pytest.raises(InputError, match="no plain file inside"):
        fetch("toy", (source("kit.tar", "kit"),), download=True)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_an_archive_is_unpacked(served, monkeypatch):
    monkeypatch.delattr(tarfile.TarFile, "extractall")  # Python 3.11.2's takes no filter
    folder, source = served
    with tarfile.open(folder / "kit.tar", "w") as archive:
        archive.add(folder / "bags.csv", "kit/2010/bags.csv")
    (unpacked,) = fetch("toy", (source("kit.tar", "kit/2010"),), download=True)
    assert (unpacked / "bags.csv").read_bytes() == TABLE


@pytest.mark.parametrize("name", [name for name in DATASETS if name != "digits"])
def test_one_message_names_every_missing_file(name, data_folder, monkeypatch):
    monkeypatch.delenv("SUPERBAG_DATA")
    with pytest.raises(MissingDataError, match="set SUPERBAG_DATA") as caught:
        load_dataset(name, download=False)
    assert all(source.path in str(caught.value) for source in DATASETS[name].sources)
