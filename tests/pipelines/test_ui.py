"""``superbag ui``, its pages in a browser, and its server as a remote tracking server."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from browser import needs_browser, open_page
from pipelines.outputs import enter_project, results, runs, skip_figures, write_table
from scipy.spatial.distance import pdist
from skimage.color import rgb2lab

from superbag.core.errors import InputError
from superbag.experiment import provenance
from superbag.pipelines.launch import run_pipeline
from superbag.tracking import runs as tracking
from superbag.tracking.tracker import colour
from superbag.tracking.ui import latest_pages, serve_ui

pytestmark = pytest.mark.usefixtures("project", "no_figures")
QUICK = {"source": {"path": "bags.csv"}, "n_jobs": 1, "protocol": {"folds": 2}, "methods": "prior"}
# More than the ten runs that MLflow charts by itself.
MANY = QUICK | {
    "methods": "c2b prior b2c citation-knn migraph pooled-svm mimlsvm mimlsvm+",
    "variants": "paper normalised logistic calibrated",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def ui(folder):
    """The two addresses that it prints. It must print nothing else, and leave no process behind."""
    command = [sys.executable, "-m", "superbag", "ui", "--no-browser", "--port", str(free_port())]
    environment = {name: value for name, value in os.environ.items() if name != "MLFLOW_TRACKING_URI"}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder, env=environment, **streams) as process:
        try:
            lines = [process.stdout.readline() for _ in range(2)]
            assert lines[0].startswith("Compare the runs at http://127.0.0.1:"), lines
            children = psutil.Process(process.pid).children(recursive=True)
            yield [line.split()[-1] for line in lines]
        finally:
            process.terminate()
        assert process.stdout.read() == ""
    left = psutil.wait_procs(children, timeout=30)[1]
    assert [child for child in left if child.status() != psutil.STATUS_ZOMBIE] == []


@contextmanager
def in_a_checkout(folder):
    """Within this, superbag takes itself for a new git checkout. Yields its commit."""

    def git(*arguments):
        settings = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *settings, *arguments], cwd=folder, text=True).strip()

    def forget_commit():
        provenance.commit.cache_clear()
        tracking._provenance.cache_clear()

    git("init", "--quiet")
    git("commit", "--quiet", "--allow-empty", "--message", "Start")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(provenance, "superbag", SimpleNamespace(__file__=folder / "src/superbag/__init__.py"))
        forget_commit()
        try:
            yield git("rev-parse", "HEAD")
        finally:
            forget_commit()


@pytest.fixture(scope="module")
def served(tmp_path_factory, empty_database):
    """One ``superbag ui`` on two runs, since MLflow's server takes long to start."""
    with pytest.MonkeyPatch.context() as patch:
        enter_project(tmp_path_factory.mktemp("served"), empty_database, patch)
        skip_figures(patch)
        write_table("bags.csv")
        run_pipeline("compare", QUICK)  # an earlier run, which must not show
        with in_a_checkout(tmp_path_factory.mktemp("checkout")) as commit:
            run_pipeline("compare", MANY)
        methods = {name: run for name, run in runs("compare").items() if name != "report"}
        folder = Path.cwd()
    with ui(folder) as (comparison, report):
        yield SimpleNamespace(comparison=comparison, report=report, methods=methods, commit=commit)


def test_without_runs_it_says_so_and_makes_no_database():
    Path("mlflow.db").unlink()
    with pytest.raises(InputError, match="Run a pipeline first"):
        latest_pages()
    assert not Path("mlflow.db").exists()


def test_a_port_that_another_server_holds_is_refused(capsys):
    with (
        socket.create_server(("127.0.0.1", 0)) as other,
        pytest.raises(InputError, match="in use by another"),
    ):
        serve_ui("127.0.0.1", other.getsockname()[1], open_browser=False)
    assert capsys.readouterr().out == ""


def test_a_tracking_server_that_is_not_there_is_named_without_its_password(monkeypatch):
    with socket.socket() as closed:  # bound, so that no other test takes the port, but not listening
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@{address}")
        with pytest.raises(InputError, match=f"^No tracking server answers at {address},"):
            run_pipeline("digits")


def test_no_two_methods_have_similar_colours():
    channels = np.array([list(bytes.fromhex(colour(number)[1:])) for number in range(30)], np.uint8)
    assert pdist(rgb2lab(channels)).min() > 20
    assert len(set(map(colour, range(100)))) == 100


def test_the_view_is_of_the_latest_run_that_has_scores():
    write_table("bags.csv")
    run_pipeline("compare", QUICK)
    client = tracking.connect()
    client.create_run(tracking.experiment_id(client, "digits"), tags={"group": "interrupted"})
    experiment = runs("compare")["prior"].info.experiment_id
    assert latest_pages().comparison.startswith(f"#/experiments/{experiment}/")
    view = json.loads(client.get_experiment(experiment).tags["mlflow.sharedViewState.superbag-latest"])
    assert [run.info.run_name for run in client.search_runs([experiment], view["searchFilter"])] == ["prior"]


def test_a_run_names_its_commit(tmp_path_factory):
    write_table("bags.csv")
    with in_a_checkout(tmp_path_factory.mktemp("checkout")) as commit:
        folder = run_pipeline("compare", QUICK)
    assert [run.data.tags["commit"] for run in runs("compare").values()] == [commit, commit]
    assert commit in (folder / "report.html").read_text(encoding="utf-8")


def test_a_pipeline_tracks_to_a_server(served, monkeypatch, capsys):
    Path("mlflow.db").unlink()
    server = served.comparison.partition("/#")[0]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    run_pipeline("digits", {"methods": "prior", "n_jobs": 1})
    coverage = results().query("metric == 'coverage'")["value"].mean()
    assert runs()["prior"].data.metrics["coverage"] == pytest.approx(coverage)
    artifacts = tracking.connect().list_artifacts(runs()["report"].info.run_id)
    assert "details.csv" in [file.path for file in artifacts]
    serve_ui("127.0.0.1", 5000, open_browser=False)
    printed = capsys.readouterr().out
    assert f"Compare the runs at {server}/#/experiments/2/" in printed
    assert "View run" not in printed  # MLflow's lines with emoji
    assert not Path("mlflow.db").exists()


@needs_browser
def test_the_pages_in_a_browser(served):
    methods = served.methods
    assert len(methods) == 11
    with open_page() as page:
        page.goto(served.comparison)
        chart = page.locator(".js-plotly-plot").first
        bars = chart.locator(".barlayer .point path")
        bars.nth(len(methods) - 1).wait_for(state="attached")
        assert len(set(bars.evaluate_all("bars => bars.map(bar => bar.style.fill)"))) == len(methods)
        assert page.locator("[data-testid=experiment-view-compare-runs-card] h4").first.inner_text() == "auc"
        links = page.locator(".ag-row a[href*='/runs/']").all()
        listed = [link.inner_text() for link in sorted(links, key=lambda link: link.bounding_box()["y"])]
        assert sorted(listed) == sorted(methods)
        scores = [methods[name].data.metrics["auc"] for name in listed]
        assert scores == sorted(scores, reverse=True)

        links[0].click()
        page.get_by_text("Run ID").wait_for()
        assert served.commit in page.inner_text("body")

        page.goto(served.report)
        inside = page.frame_locator("iframe")
        assert served.commit in inside.locator("dl").inner_text()
        inside.get_by_role("link", name="Curves and mistakes").click()
        heading = inside.get_by_role("heading", name="Curves and mistakes")
        assert 0 <= heading.evaluate("heading => heading.getBoundingClientRect().top") < 100
