"""No command loses a file, leaves half of one, or makes a private one public."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from superbag import load_model, save_model
from superbag.core.errors import InputError
from superbag.core.writing import atomic_path

COMMANDS = {
    "model": "train bags.csv --method c2b --folds 0 -o",
    "predictions": "predict trained new.csv -o",
    "scores": "explain trained new.csv -o",
    "page": "explain trained new.csv --html",
}
posix_only = pytest.mark.skipif(os.name != "posix", reason="It needs POSIX's permissions and signals.")


@pytest.fixture
def run(superbag, table):
    new = table.assign(bag="n" + table["bag"], charge=table["charge"][::-1].to_numpy())
    new[:6].to_csv("new.csv", index=False)  # two bags, since a page draws each
    superbag(*COMMANDS["model"].split(), "trained")
    return lambda line, status=0: superbag(*line.split(), status=status)


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_an_output_replaces_only_an_earlier_one_of_its_kind(run, table):
    for name, command in COMMANDS.items():
        run(f"{command} {name}")
    table.rename(columns={"bag": "bag_id", "mass": "score_1", "charge": "score_2"}).to_csv(
        "table", index=False
    )
    pd.read_csv("predictions").assign(notes="ask again").to_csv("annotated", index=False)
    before = contents()
    for name, command in COMMANDS.items():
        for other in {*COMMANDS, "table", "annotated"} - {name}:
            assert "would be lost" in run(f"{command} {other}", status=1)
    assert contents() == before
    for name, command in COMMANDS.items():
        run(f"{command} {name}")
        run(f"{command} table --force")
        assert Path("table").read_bytes() == Path(name).read_bytes()


def test_so_does_save_model(run):
    with pytest.raises(InputError, match="no earlier model"):
        save_model(load_model("trained"), "new.csv")
    save_model(load_model("trained"), "new.csv", force=True)
    assert load_model("new.csv").class_names_ == ["active", "inert"]


@pytest.mark.parametrize(
    "line",
    [
        "predict trained new.csv -o results/../new.csv",
        "predict trained new.csv -o results/../trained",
        "predict trained new.csv -o hard.csv",
        "train bags.csv -o results/../bags.csv",
        "train slides -o labels.csv",
        "train slides -o elsewhere/000.npy",
        "explain trained new.csv --training bags.csv --html bags.csv",
        "evaluate trained predictions.csv -o results/..",
    ],
)
def test_not_even_force_replaces_an_input(run, table, line):
    for folder in ("slides", "elsewhere"):
        Path(folder).mkdir()
    np.save("elsewhere/000.npy", np.ones((2, 2)))
    table[["bag", "label"]].to_csv("labels.csv", index=False)
    Path("slides/labels.csv").symlink_to("../labels.csv")
    Path("slides/more").symlink_to("../elsewhere")
    os.link("new.csv", "hard.csv")
    shutil.copy("new.csv", "predictions.csv")
    before = contents()
    assert "overwrite an input" in run(f"{line} --force", status=1)
    assert contents() == before


def test_nor_does_a_comparison(run):
    shutil.copy("bags.csv", "results.csv")
    assert "overwrite this input" in run("compare results.csv -o .", status=1)


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode(run, mode):
    lines = [
        *(f"{command} out/{name}" for name, command in COMMANDS.items()),
        "evaluate trained new.csv -o out",
    ]
    for line in lines:
        run(line)
    for path in contents("out"):
        path.chmod(mode)
    for line in lines:
        run(line)
    assert {path.stat().st_mode & 0o777 for path in contents("out")} == {mode}


def test_a_full_disk_leaves_the_earlier_evaluation_whole(run, monkeypatch):
    def full_disk(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    run("evaluate trained new.csv -o out")
    before = contents("out")
    monkeypatch.setattr(Path, "write_text", full_disk)  # the page, which comes last
    assert "out: No space left" in run("evaluate trained new.csv -o out --positive inert", status=1)
    assert contents("out") == before


@posix_only
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_killed_run_leaves_no_hidden_copy_for_long(tmp_path, name):
    (tmp_path / "file").write_text("earlier")
    program = f"""
import signal
from superbag.core.writing import atomic_path
with atomic_path("file") as temporary:
    temporary.write_text("secret")
    signal.raise_signal(signal.{name})
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == -getattr(signal, name)
    assert (tmp_path / "file").read_text() == "earlier"
    assert len(contents(tmp_path)) == (2 if name == "SIGKILL" else 1)
    with atomic_path(tmp_path / "file") as temporary:
        temporary.write_text("later")
    assert list(contents(tmp_path).values()) == [b"later"]
