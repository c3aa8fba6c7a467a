import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from pipelines.outputs import results, runs

from superbag.core.bag_data import BagData
from superbag.core.bags import Bags
from superbag.datasets.catalogue import DATASETS, Dataset
from superbag.experiment import folds
from superbag.experiment.evaluation import COLUMNS
from superbag.pipelines.launch import run_pipeline
from superbag.pipelines.registry import PIPELINES, REPORT_TABLES


def one_witness_a_bag():
    """Forty bags of three instances. In half of them, the first instance is far from all others."""
    y = np.arange(40) % 2
    is_witness = np.column_stack([y, np.zeros((40, 2))]).ravel() > 0
    instances = np.random.default_rng(0).normal(size=(120, 2)) + 20 * is_witness[:, None]
    labels = np.column_stack([~is_witness, is_witness])
    return BagData(Bags.from_sizes(instances, [3] * 40), y, np.arange(40).astype(str), instance_labels=labels)


@pytest.mark.usefixtures("project", "no_figures")
def test_the_suite_runs_without_torch_and_says_what_it_skipped(monkeypatch, capsys):
    monkeypatch.setitem(PIPELINES, "suite", ("news_sci_space", "tcr_thym"))
    for name in PIPELINES["suite"]:
        monkeypatch.setitem(DATASETS, name, Dataset(one_witness_a_bag))
    monkeypatch.setattr("superbag.estimators.registry.find_spec", lambda _: None)
    settings = {"methods": "c2b prior mi-net attention", "variants": "paper", "n_jobs": 1}
    folder = run_pipeline("suite", settings)

    assert "attention: It needs torch" in capsys.readouterr().out
    table = results("suite")
    assert list(table) == [*COLUMNS, "format_version"]
    assert set(table["metric"]) == {"accuracy"}
    assert set(table.query("status == 'skipped'")["method"]) == {"mi-net", "attention"}
    counts = table.query("method == 'prior'").groupby("dataset").size()
    assert counts.to_dict() == {"news_sci_space": 10, "tcr_thym": 5}
    assert runs("suite")["prior on tcr_thym"].data.params["class_weight"] == "balanced"

    assert {path.name for path in folder.glob("*.csv")} == set(REPORT_TABLES) - {"readings.csv"}
    by_family = pd.read_csv(folder / "suite.csv").query("metric == 'balanced_accuracy'")
    assert by_family.query("method == 'prior'").set_index("family")["mean"].to_dict() == {
        "newsgroups": 0.5,
        "tcr": 0.5,
        "all": 0.5,
    }
    # c2b weighs a positive bag's three instances alike, and one of them is the witness.
    precision = pd.read_csv(folder / "details.csv").query("metric == 'top_instance_precision'")["value"]
    assert precision.tolist() == pytest.approx([1 / 3] * 15)


@pytest.mark.usefixtures("project", "no_figures")
def test_memory_holds_the_scaled_folds_of_one_set_at_a_time(monkeypatch):
    monkeypatch.setitem(PIPELINES, "suite", ("tcr_brca", "tcr_luad", "tcr_thym"))
    for name in PIPELINES["suite"]:
        monkeypatch.setitem(DATASETS, name, Dataset(one_witness_a_bag))
    scale, alive, held_before = folds.scaled_folds, weakref.WeakSet(), []

    def watched(*arguments):
        gc.collect()
        held_before.append(len(alive))
        made = scale(*arguments)
        alive.update(made)
        return made

    monkeypatch.setattr(folds, "scaled_folds", watched)
    run_pipeline(
        "suite", {"methods": "c2b prior", "variants": "paper", "n_jobs": 1, "protocol": {"folds": 2}}
    )
    assert held_before == [0, 0, 0]
