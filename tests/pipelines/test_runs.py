import json
import socket
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from kedro.runner import SequentialRunner, ThreadRunner
from pipelines.outputs import enter_project, kedro_run, results, run_slice, runs, skip_figures

from superbag import C2B, ISD
from superbag.core.errors import InputError
from superbag.experiment.progress import Forecast
from superbag.pipelines.launch import run_pipeline
from superbag.tracking import runs as tracking
from superbag.tracking.ui import latest_pages

pytestmark = pytest.mark.usefixtures("project", "no_figures")
QUICK = {"methods": "c2b isd-ls prior", "variants": "paper", "n_jobs": 1, "protocol": {"folds": 2}}


def kedro(*arguments):
    return subprocess.run([sys.executable, "-m", "kedro", "run", *arguments], capture_output=True, text=True)


@pytest.fixture(scope="module")
def serial_results(tmp_path_factory, empty_database):
    """From another folder, so that a run which writes nothing cannot pass for it."""
    with pytest.MonkeyPatch.context() as patch:
        enter_project(tmp_path_factory.mktemp("serial"), empty_database, patch)
        skip_figures(patch)
        run_pipeline("digits", QUICK)
        return results()


def test_plain_kedro_run_prints_writes_and_tracks():
    done = kedro("--params", "methods=c2b prior,n_jobs=1")
    assert done.returncode == 0, done.stderr
    table, tracked = results(), runs()
    assert list(table)[:6] == ["dataset", "method", "variant", "fold", "metric", "value"]
    assert len(table) == 3 * 5 * 5
    assert set(tracked) == {"c2b (paper)", "c2b (calibrated)", "prior", "report"}
    assert {run.info.status for run in tracked.values()} == {"FINISHED"}

    run = tracked["c2b (calibrated)"]
    folds = table.query("variant == 'calibrated' and metric == 'average_precision'")["value"]
    assert f"{folds.mean():.3f} ± {folds.std():.3f}" in done.stdout
    assert run.data.metrics["average_precision"] == pytest.approx(folds.mean())
    assert run.data.metrics["std/average_precision"] == pytest.approx(folds.std())
    history = tracking.connect().get_metric_history(run.info.run_id, "fold/average_precision")
    steps = [step.value for step in sorted(history, key=lambda step: step.step)]
    assert steps == pytest.approx([*folds, folds.mean()])
    assert run.data.metrics["fold/average_precision"] == pytest.approx(folds.mean())
    assert (run.data.tags["place"], run.data.tags["verdict"]) == ("1", "best")
    assert tracked["prior"].data.tags["verdict"] == "worse"
    artifacts = {file.path for file in tracking.connect().list_artifacts(tracked["report"].info.run_id)}
    assert {"report.html", "results.csv", "details.csv", "predictions.csv"} <= artifacts
    assert {"fit_seconds", "predict_seconds"} <= set(run.data.metrics)
    assert {"chosen.width", "data_digest", "seed", "scale"} <= set(run.data.params)
    assert {"version.numpy", "group"} <= set(run.data.tags)
    assert f"/experiments/{run.info.experiment_id}/" in latest_pages().comparison


def test_a_mistyped_key_stops_kedro_with_one_message():
    done = kedro("--pipeline=benchmark", "--params", "sead=1")
    assert done.returncode != 0
    assert "sead: there is no such key" in done.stderr
    assert "Traceback" not in done.stdout + done.stderr


def test_the_parallel_runner_gives_the_serial_results(serial_results):
    settings = "methods=c2b isd-ls prior,variants=paper,protocol.folds=2"
    done = kedro("--runner=ParallelRunner", "--params", settings)
    assert done.returncode == 0, done.stderr
    assert "partial" not in done.stderr
    assert results().equals(serial_results)
    assert len(runs()) == 4
    ((status, _),) = {(run.info.status, run.data.tags["group"]) for run in runs().values()}
    assert status == "FINISHED"


def test_the_thread_runner_gives_the_serial_results(serial_results):
    run_slice("digits", QUICK, runner=ThreadRunner(max_workers=4))
    assert results().equals(serial_results)
    assert all(len(run.inputs.dataset_inputs) == 1 for name, run in runs().items() if name != "report")


def test_a_run_in_which_every_method_failed_is_an_error_after_its_report():
    done = kedro_run("--pipelines=digits", "--params", "methods=c2b,time_budget=1e-6,n_jobs=1")
    assert done.exit_code == 1
    assert done.stderr.strip().startswith(
        "Error: Every method failed. c2b (calibrated): a fold passed the time"
    )
    assert set(results()["status"]) == {"over budget"}


def test_a_warning_is_on_the_runs_page_as_text(monkeypatch):
    fit = C2B._fit
    monkeypatch.setattr(C2B, "_fit", lambda *given: (warnings.warn("![x](y)", stacklevel=1), fit(*given)))
    run_pipeline("digits", QUICK | {"methods": "c2b"})
    tags = runs()["c2b (paper)"].data.tags
    assert tags["warnings"] == "Warned on 2 of 2 folds: ![x](y)"
    assert tags["mlflow.note.content"].splitlines()[0] == r"Warned on 2 of 2 folds: !\[x\](y)"


def test_a_failed_method_is_a_visible_row_and_the_rest_go_on(monkeypatch):
    monkeypatch.setattr(C2B, "_fit", lambda *_: 1 / 0)
    run_pipeline("digits", QUICK)
    statuses = results().groupby("method")["status"].first().to_dict()
    assert statuses == {"c2b": "failed", "isd-ls": "finished", "prior": "finished"}
    assert runs()["c2b (paper)"].info.status == "FAILED"
    assert "ZeroDivisionError" in Path("data/08_reporting/digits/report.html").read_text(encoding="utf-8")


def test_an_interrupted_run_is_marked_and_resumes(monkeypatch):
    fit, calls = ISD._fit, []

    def interrupted_on_the_second_fold(*arguments):
        calls.append(None)
        if len(calls) == 2:
            raise KeyboardInterrupt
        fit(*arguments)

    monkeypatch.setattr(ISD, "_fit", interrupted_on_the_second_fold)
    with pytest.raises(KeyboardInterrupt):
        run_pipeline("digits", QUICK)
    assert runs()["isd-ls (paper)"].info.status == "KILLED"
    run_pipeline("digits", QUICK)
    assert len(calls) == 3
    assert runs()["isd-ls (paper)"].data.tags["reused_folds"] == "1"


def test_a_run_whose_process_died_is_closed_by_the_next():
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        client = tracking.connect()
    tags = {"host": socket.gethostname(), "pid": str(ended.pid)}
    client.create_run(tracking.experiment_id(client, "digits"), run_name="lost", tags=tags)
    run_pipeline("digits", QUICK | {"methods": "prior"})
    assert runs()["lost"].info.status == "KILLED"


def test_missing_data_says_which_file_to_put_where(project, monkeypatch):
    for name in ("SUPERBAG_DATA", "SUPERBAG_CACHE"):
        monkeypatch.setenv(name, str(project))
    with pytest.raises(InputError, match=r"musk1\.csv"):
        run_pipeline("musk1", {"download": False})


def test_an_unconverged_run_is_marked_and_never_first():
    cut_short = QUICK | {"protocol": QUICK["protocol"] | {"estimators": {"isd-ls": {"max_iter": 1}}}}
    run_pipeline("digits", cut_short | {"methods": "isd-ls", "variants": "paper"})
    assert runs()["isd-ls (paper)"].data.tags["place"] != "1"
    run_pipeline("digits", cut_short | {"methods": "isd-ls prior"})
    early, prior = runs()["isd-ls (paper)"], runs()["prior"]
    assert early.data.metrics["average_precision"] > prior.data.metrics["average_precision"]
    assert early.data.tags["unconverged"]
    assert early.data.tags["verdict"] != "best"
    assert early.data.tags["place"] == "2"
    latest_pages()
    client, experiment = tracking.connect(), early.info.experiment_id
    view = json.loads(client.get_experiment(experiment).tags["mlflow.sharedViewState.superbag-latest"])
    order = f"{view['orderByKey']} {'ASC' if view['orderByAsc'] else 'DESC'}"
    assert (
        client.search_runs([experiment], view["searchFilter"], order_by=[order])[0].info.run_name == "prior"
    )


@pytest.mark.parametrize("runner", [SequentialRunner, ThreadRunner])
def test_one_bar_counts_the_folds_of_a_whole_run_and_of_a_part(runner, monkeypatch):
    notes, forecasts = [], set()
    take = Forecast.take

    def watched(forecast, note):
        forecasts.add(forecast)
        notes.append((note.job.method, note.event, note.folds))
        take(forecast, note)

    monkeypatch.setattr(Forecast, "take", watched)
    run_slice("digits", QUICK | {"methods": "prior"}, runner=runner())
    assert [each.folds() for each in forecasts] == [(2, 2)]
    notes.clear()
    forecasts.clear()
    run_slice("digits", QUICK | {"methods": "c2b prior"}, tags=["training"], runner=runner())
    assert [each.folds() for each in forecasts] == [(4, 4)]
    assert [note for note in notes if note[1] == "fitted"] == [("c2b", "fitted", 1)] * 2
    assert notes.index(("prior", "stored", 2)) < notes.index(("c2b", "started", 0))
