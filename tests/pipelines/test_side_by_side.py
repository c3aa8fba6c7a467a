"""Two runs of ``compare`` at once in one folder."""

import errno
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock
from pipelines.outputs import run_slice, write_table

from superbag.core.errors import InputError
from superbag.pipelines import catalog_datasets
from superbag.pipelines.launch import run_pipeline
from superbag.pipelines.reporting import nodes as reporting

pytestmark = pytest.mark.usefixtures("project", "no_figures")
REPORT = Path("data/08_reporting/compare")
# Each spawned worker spends seconds on its imports.
SUPERBAG_WITH_ONE_WORKER = """
import os
os.cpu_count = lambda: 1
from superbag.cli import main
main()
"""


def on(n_bags):
    write_table(f"{n_bags}.csv", n_bags=n_bags)
    return {"source": {"path": f"{n_bags}.csv"}, "methods": "prior", "n_jobs": 1, "protocol": {"folds": 2}}


def reports():
    """The number of bags of each, whose tables and page must be of one run."""
    sizes = []
    for table in REPORT.rglob("predictions.csv"):
        sizes.append(len(pd.read_csv(table)))
        assert f"compare {sizes[-1]}.csv" in table.with_name("report.html").read_text(encoding="utf-8")
    return sorted(sizes)


def stage_files():
    files = [*Path("data/stamps").iterdir(), *Path("data").glob("0[357]*/compare/**/*.*")]
    return {path: path.read_bytes() for path in files}


def test_a_run_between_anothers_tables_and_page_disturbs_nothing(monkeypatch):
    """The other run has spawned workers, which share through files, and find no logging.yml here."""
    shutil.rmtree("conf")
    run_pipeline("compare", on(10))
    render = reporting.render_report
    command = [sys.executable, "-c", SUPERBAG_WITH_ONE_WORKER, "run", "compare"]

    def after_another_run(*arguments, **keywords):
        before, path = stage_files(), on(14)["source"]["path"]
        settings = f"source.path={path},methods=prior,protocol.folds=2"
        monkeypatch.setenv("KEDRO_MP_CONTEXT", "spawn")
        monkeypatch.delenv("KEDRO_LOGGING_CONFIG")
        done = subprocess.run([*command, "--parallel", "--params", settings], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "INFO" not in done.stdout + done.stderr
        assert stage_files() == before
        return render(*arguments, **keywords)

    monkeypatch.setattr(reporting, "render_report", after_another_run)
    run_pipeline("compare", on(12))
    assert reports() == [10, 12, 14]
    assert not list(Path("data").glob(".scratch*"))


def test_a_report_is_published_under_a_lock(monkeypatch):
    set_aside, locked = catalog_datasets.ReportOutput.set_aside, []

    def watched(output, earlier):
        locked.append((REPORT / ".publishing").exists())
        return set_aside(output, earlier)

    monkeypatch.setattr(catalog_datasets.ReportOutput, "set_aside", watched)
    run_pipeline("compare", on(10))
    assert set(locked) == {True}
    assert not (REPORT / ".publishing").exists()


def test_a_full_disk_leaves_the_earlier_report_whole(monkeypatch):
    run_pipeline("compare", on(10))
    before, copyfile = (
        {path: path.read_bytes() for path in REPORT.rglob("*") if path.is_file()},
        shutil.copyfile,
    )

    def without_room_for_the_page(source, target, **options):
        if Path(source).name == "report.html" and Path(target).name.startswith(".partial"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return copyfile(source, target, **options)

    monkeypatch.setattr(shutil, "copyfile", without_room_for_the_page)
    with pytest.raises(InputError, match="No space left"):
        run_pipeline("compare", on(12))
    assert {path: path.read_bytes() for path in REPORT.rglob("*") if path.is_file()} == before


def test_a_run_that_fails_leaves_the_earlier_report_and_no_lock(monkeypatch):
    run_pipeline("compare", on(10))
    monkeypatch.setattr(reporting, "render_report", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError) as failure:
        run_slice("compare", on(12))
    assert reports() == [10]
    with FileLock("data/.compare.lock", timeout=0):
        del failure  # it keeps the catalog alive, whose end would also release the lock
