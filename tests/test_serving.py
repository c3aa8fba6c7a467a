import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from http.client import HTTPConnection
from importlib.metadata import packages_distributions
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from superbag import load_model

BAGS = [[[0.1, 0.0], [5, 1]], [[0, 1]]]  # JSON tells whole numbers from others
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}


@pytest.fixture(scope="module")
def project(tmp_path_factory, empty_database):
    """A folder in which `superbag train --log-to-mlflow` has run."""
    folder = tmp_path_factory.mktemp("project")
    shutil.copy(empty_database, folder)
    rows = np.arange(24)
    table = {
        "bag": rows // 2,
        "label": np.where(rows // 2 % 2, "active", "inert"),
        "mass": 5 * (rows % 4 == 3) + np.sin(rows) / 4,
        "charge": np.cos(rows),
    }
    pd.DataFrame(table).to_csv(folder / "bags.csv", index=False)
    # A uv project's lock file must not travel with the model.
    (folder / "uv.lock").write_text("version = 1\n")
    (folder / "pyproject.toml").write_text("[project]\nname = 'study'\n")
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db",
        **QUIET,
    }
    settings = {"cwd": folder, "env": environment, "text": True}
    train = "-m superbag train bags.csv -o model.superbag --folds 0 --log-to-mlflow"
    result = subprocess.run([sys.executable, *train.split()], capture_output=True, **settings)
    assert result.returncode == 0, result.stderr
    assert "Warning:" not in result.stderr, result.stderr
    return folder, result.stdout.split()[-1], settings


def assert_predicts_as_the_file(records, folder):
    expected = load_model(folder / "model.superbag").prediction_table(BAGS)
    assert expected["label"].tolist() == ["active", "inert"]
    pd.testing.assert_frame_equal(pd.DataFrame(records), expected)


def assert_loads_and_brings_its_own_code(project):
    folder, uri, settings = project
    script = (
        "import json, sys, mlflow, pandas\n"
        "model = mlflow.pyfunc.load_model(sys.argv[1])\n"
        "table = model.predict(pandas.DataFrame({'bag': json.loads(sys.argv[2])}))\n"
        "ours = [vars(module) for name, module in sys.modules.items() if name.startswith('superbag')]\n"
        "values = [value for names in ours for value in names.values()]\n"
        "used = {getattr(v, '__module__', None) or getattr(v, '__name__', '') for v in values}\n"
        "print(json.dumps([table.to_dict('records'), sys.modules['superbag'].__file__, list(used)]))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, uri, json.dumps(BAGS)], **settings)
    records, home, used = json.loads(output)
    assert_predicts_as_the_file(records, folder)
    assert Path(home).parts[-3:] == ("code", "superbag", "__init__.py")

    (requirements,) = folder.glob("mlruns/**/requirements.txt")
    required = {line.partition("==")[0] for line in requirements.read_text().split()}
    providers = packages_distributions()
    packages = {name.partition(".")[0] for name in used} & set(providers) - {"superbag"}
    assert "superbag" not in required
    assert [package for package in packages if required.isdisjoint(providers[package])] == []
    assert not (requirements.parent / "uv.lock").exists()


@pytest.mark.parametrize(
    ("sample", "covariates"),
    [
        ("version-6/regression.auto", {}),
        ("version-10/survival.auto", {"age": [61, None], "sex": [None, "F"]}),
    ],
)
def test_a_logged_model_of_another_task_answers_as_its_file(sample, covariates, tmp_path, empty_database):
    shutil.copy(empty_database, tmp_path)
    environment = os.environ | QUIET | {"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db"}
    settings = {"cwd": tmp_path, "env": environment, "text": True}
    script = (
        "import sys, mlflow, superbag\n"
        "from mlflow.pyfunc.scoring_server import invocations\n"
        "model = mlflow.pyfunc.load_model(superbag.log_model(superbag.load_model(sys.argv[1])))\n"
        "schema = model.metadata.get_input_schema()\n"
        "print(invocations(sys.argv[2], 'application/json', model, schema).response)"
    )
    stored = Path(__file__).parent / f"formats/{sample}.superbag"
    records = [
        {"bag": bag, **{name: cells[n] for name, cells in covariates.items()}} for n, bag in enumerate(BAGS)
    ]
    request = json.dumps({"dataframe_records": records})
    output = subprocess.check_output([sys.executable, "-c", script, stored, request], **settings)
    expected = load_model(stored).prediction_table(BAGS, covariates or None)
    pd.testing.assert_frame_equal(pd.DataFrame(json.loads(output)["predictions"]), expected)


def ask(port, path, bags=None):
    connection = HTTPConnection("127.0.0.1", port, timeout=120)
    body = bags and json.dumps({"dataframe_records": [{"bag": bag} for bag in bags]})
    try:
        connection.request("POST" if bags else "GET", path, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


@pytest.fixture
def port(project):
    _, uri, settings = project
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    serve = f"mlflow models serve -m {uri} --env-manager local --host 127.0.0.1 --port {port}"
    server = subprocess.Popen(serve.split(), start_new_session=True, **settings)
    try:
        for _ in range(900):
            assert server.poll() is None, "The server stopped."
            try:
                ask(port, "/ping")
                break
            except ConnectionError:
                time.sleep(0.2)
        yield port
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def test_a_logged_model_loads_and_is_served(project, port):
    assert_loads_and_brings_its_own_code(project)  # one test, or each worker would log a model of its own
    status, answer = ask(port, "/invocations", BAGS)
    assert status == 200, answer
    assert_predicts_as_the_file(json.loads(answer)["predictions"], project[0])
    status, answer = ask(port, "/invocations", [[[1.0, 2.0, 3.0]]])
    assert status == 400
    assert "has 3 features; expected 2" in answer
    assert ask(port, "/invocations", [[[5, 1]]]) == ask(port, "/invocations", [[[5.0, 1.0]]])
    for bad in ([[["heavy", 1]]], [[[None, 1]]], [[5, 1]], [[]]):
        assert ask(port, "/invocations", bad)[0] == 400, bad
