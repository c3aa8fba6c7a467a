"""The pipeline ``compare``: sets from the catalog, where the report goes, and reused folds."""

from pathlib import Path

import pandas as pd
import pytest
from manual import blocks
from pipelines.outputs import results, run_slice, runs, write_table
from sklearn import metrics

from superbag.core.errors import InputError
from superbag.pipelines.launch import run_pipeline
from superbag.tracking.ui import latest_pages

QUICK = {"methods": "c2b prior", "n_jobs": 1}
ON_FILE = QUICK | {"source": {"path": "bags.csv"}}
ENTRY = "{}:\n  type: superbag.BagsDataset\n  filepath: bags.csv\n"


@pytest.fixture(autouse=True)
def table(project, no_figures):
    write_table("bags.csv", n_bags=50, every=5)


def predictions(folder):
    return pd.read_csv(folder / "predictions.csv", dtype={"bag_id": str}, float_precision="round_trip")


def test_the_manuals_catalog_ranks_the_methods_on_several_sets(capsys):
    Path("conf/local/catalog.yml").write_text(blocks("pipelines.md", "yaml")[0])
    Path("data/01_raw").mkdir(parents=True)
    write_table("data/01_raw/molecules.csv", seed=1)
    slides = pd.read_csv("bags.csv")
    slides.assign(patient=slides["bag"] // 2).to_csv("data/01_raw/slides.csv", index=False)
    folder = run_pipeline("compare", QUICK | {"datasets": {"slides": {"folds": 3}}})

    assert "Best over the 2 data sets: c2b (calibrated), with a mean rank of 1.00" in capsys.readouterr().out
    assert results("compare").groupby("dataset")["fold"].nunique().to_dict() == {"slides": 3, "molecules": 5}
    rows = predictions(folder).query("dataset == 'slides'")
    assert rows.groupby(rows["bag_id"].astype(int) // 2)["fold"].nunique().max() == 1
    assert "data/01_raw/molecules.csv" in (folder / "report.html").read_text(encoding="utf-8")
    assert "| prior | 0.500 | 0.500 | 2.00 |" in (folder / "tables.md").read_text(encoding="utf-8")
    assert runs("compare")["prior, overall"].data.metrics["mean_rank"] == 2
    assert "prior on slides" in runs("compare")
    assert latest_pages().report is not None

    Path("data/01_raw/slides.csv").unlink()
    run_pipeline("compare", QUICK | {"only": "molecules"})
    assert set(results("compare")["dataset"]) == {"molecules"}
    # The figures of the report on both sets went along with it, in every format.
    (earlier,) = (folder / "earlier").iterdir()
    assert {path.suffix for path in earlier.glob("figures/*slides*")} == {".png", ".pdf"}
    assert not list(folder.glob("figures/*slides*"))


def test_a_set_that_only_leaves_out_keeps_its_files_also_in_a_dataset_of_the_users():
    own_kind = "compare.second.metrics:\n  type: pipelines.outputs.PlainCsv\n  filepath: mine.csv\n"
    Path("conf/local/catalog.yml").write_text(ENTRY.format("first") + ENTRY.format("second") + own_kind)
    settings = QUICK | {"methods": "prior", "protocol": {"folds": 2}}
    run_slice("compare", settings)
    files = [Path("mine.csv"), *Path("data").glob("*/compare/second/**/*.npz")]
    assert len(files) == 6
    written = [path.stat().st_mtime_ns for path in files]

    for part in ({}, {"tags": ["evaluation", "reporting"]}, {"only_missing_outputs": True}):
        run_slice("compare", settings | {"only": "first", "seed": 1}, **part)
        assert set(results("compare")["dataset"]) == {"first"}
    assert [path.stat().st_mtime_ns for path in files] == written


def test_an_earlier_releases_catalog_runs_with_parameters_from_conf_local():
    """It has no ``moved_by``, and names the user's sets by their long path."""
    base = Path("conf/base/catalog.yml")
    base.write_text(base.read_text().replace("  moved_by: [name, output]\n", ""))
    assert "moved_by:" not in base.read_text()
    entry = ENTRY.format("mine").replace("superbag.", "superbag.pipelines.catalog_datasets.")
    Path("conf/local/catalog.yml").write_text(entry)
    Path("conf/local/parameters.yml").write_text("name: May\nmethods: prior\nn_jobs: 1\n")
    run_slice("compare", {})
    assert [path.name for path in Path("data/08_reporting/compare").iterdir()] == ["May"]
    assert set(results("compare/May")["dataset"]) == {"mine"}


def test_a_table_is_moved_only_by_the_parameters_that_its_entry_lists():
    kind = "superbag.pipelines.catalog_datasets.CsvTable"
    entry = f"compare.details:\n  type: {kind}\n  filepath: kept/details.csv\n"
    Path("conf/local/catalog.yml").write_text(entry + "  moved_by: [output]\n")
    folder = run_pipeline("compare", ON_FILE | {"methods": "prior", "name": "May"})
    assert (folder / "results.csv").exists()
    assert not (folder / "details.csv").exists()
    assert Path("kept/details.csv").exists()
    Path("conf/local/catalog.yml").write_text(entry + "  moved_by: [seed]\n")
    with pytest.raises(InputError, match="moved_by may list only name and output"):
        run_pipeline("compare", ON_FILE)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (ENTRY.format("musk1"), "'musk1' needs another name"),
        (ENTRY.format("mine") + "  load_args: {colour: red}\n", r"load_args\.colour: read_bags has no such"),
        (ENTRY.format("mine").replace("bags.csv", "absent.csv"), r"absent\.csv: There is no such file"),
    ],
)
def test_a_wrong_entry_gets_one_message(entry, cause):
    Path("conf/local/catalog.yml").write_text(entry)
    with pytest.raises(InputError, match=cause) as error:
        run_pipeline("compare", QUICK)
    assert "\n" not in str(error.value)


def test_predictions_give_the_reported_metrics_and_their_folds_can_be_reused(capsys):
    folder = run_pipeline("compare", ON_FILE | {"methods": "kernel-c2b prior", "protocol": {"repeats": 2}})
    assert "balanced_accuracy mcc pr_auc accuracy" in " ".join(capsys.readouterr().out.split())
    first = predictions(folder)
    assert set(first.groupby(["method", "repeat", "bag_id"]).size()) == {1}
    assert len(first) == 2 * 2 * 50
    details = pd.read_csv(folder / "details.csv").set_index(["method", "fold", "metric"])["value"]
    for (method, fold), rows in first.groupby(["method", "fold"]):
        is_rare = rows["truth"] == "active"
        expected = {
            "auc": metrics.roc_auc_score(~is_rare, rows["score_inert"]),
            "pr_auc": metrics.average_precision_score(is_rare, -rows["score_inert"]),
            "mcc": metrics.matthews_corrcoef(rows["truth"], rows["predicted"]),
            "balanced_accuracy": metrics.balanced_accuracy_score(rows["truth"], rows["predicted"]),
        }
        assert {name: details[method, fold, name] for name in expected} == pytest.approx(expected)
    with_probabilities = first.query("method == 'kernel-c2b'")
    assert (with_probabilities["probability_inert"] > 0.5).equals(with_probabilities["predicted"] == "inert")
    figures = {path.stem for path in (folder / "figures").iterdir()}
    assert figures == {f"{kind}-own_data" for kind in ("roc", "precision-recall", "calibration")}

    reusing = ON_FILE | {"methods": "prior", "seed": 7, "folds_from": str(folder / "predictions.csv")}
    key = ["repeat", "fold", "bag_id"]
    again = predictions(run_pipeline("compare", reusing))
    assert again[key].values.tolist() == first.query("method == 'prior'")[key].values.tolist()
    assert "5 folds x 2 repeats" in (folder / "report.html").read_text(encoding="utf-8")


def test_the_positive_class_has_the_first_score_and_may_be_chosen():
    for chosen, positive in ((None, "active"), ("inert", "inert")):
        folder = run_pipeline("compare", ON_FILE | {"protocol": {"positive": chosen, "folds": 2}})
        assert predictions(folder).filter(like="score_").columns[0] == f"score_{positive}"
        assert f"PR-AUC is that of the class {positive}" in (folder / "report.html").read_text(
            encoding="utf-8"
        )
    with pytest.raises(InputError, match="positive= names 'other'"):
        run_pipeline("compare", ON_FILE | {"protocol": {"positive": "other"}})


def test_a_report_never_overwrites_a_file():
    Path("out/figures").mkdir(parents=True)
    Path("out/figures/mine.png").write_bytes(b"mine")
    folder = run_pipeline("compare", ON_FILE | {"output": "out", "name": "first <try>"})
    first = {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*") if path.stem != "mine"
    }
    assert b"<h1>first &lt;try&gt;</h1>" in first[Path("report.html")]
    assert run_pipeline("compare", ON_FILE | {"output": "out", "methods": "prior"}) == Path("out").absolute()
    (earlier,) = Path("out/earlier").iterdir()
    assert {path.relative_to(earlier): path.read_bytes() for path in earlier.rglob("*.*")} == first
    assert [path.name for path in Path("out/figures").iterdir()] == ["mine.png"]
    named = run_pipeline("compare", ON_FILE | {"name": 2026, "methods": "prior"})
    assert list(Path("data/08_reporting").rglob("report.html")) == [
        Path("data/08_reporting/compare/2026/report.html")
    ]
    assert named.name == "2026"


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"name": "../voc"}, "cannot be '../voc'"),
        ({"output": "bags.csv/out"}, "would disturb the input"),
        ({"output": ".", "source": {"path": "results.csv"}}, "would disturb the input"),
        ({"output": ".", "source": {"path": "suite.csv"}}, "would disturb the input"),
        ({"folds_from": "bags.csv", "protocol": {"folds": 3}}, "neither folds= nor repeats="),
        ({"protocol": {"headline": "coverage"}}, "headline= must be one of auc"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_training(params, cause):
    with pytest.raises(InputError, match=cause):
        run_pipeline("compare", ON_FILE | params)
    assert not Path("data/07_model_output").exists()
