"""evaluate, explain and predict on bags that the model has not seen."""

import errno
import html
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from features.samples import write_picture

from superbag.cli import main

QUICK = ("--method", "kernel-c2b", "--folds", "0", "-o", "model")
SOURCES = Path(__file__).parents[1] / "formats"


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("SUPERBAG_CACHE", str(tmp_path / "cache"))


def page(name="explanation.html"):
    return Path(name).read_text(encoding="utf-8")


def test_train_and_evaluate_honour_a_fixed_split(superbag, table):
    table.assign(split=np.where(table["bag"] < "016", "train", "test")).to_csv("bags.csv", index=False)
    output = superbag("train", "bags.csv", *QUICK[:2], "-o", "model")
    assert "Held out: 8 bags, the fixed split's test bags" in output
    output = superbag("evaluate", "model", "bags.csv", "-o", "out", "--positive", "active")
    assert "also in training" not in output
    assert "8 test bags" in output
    assert pd.read_csv("out/predictions.csv")["bag_id"].tolist() == list(range(16, 24))
    output = superbag("evaluate", "model", "bags.csv", "-o", "out", "--ignore-columns", "split")
    for shown in (output, page("out/report.html")):
        assert "16 of 24 bags were also in training" in shown
        assert "8 test bags" in shown
    assert "24 test bags" in superbag(
        "evaluate", "model", "bags.csv", "--ignore-columns", "split", "--keep-seen"
    )


def test_the_worst_mistake_comes_first_and_names_stay_text(superbag, table):
    superbag("train", "bags.csv", *QUICK)
    table.loc[table["bag"] == "001", ["bag", "label"]] = "<script>=x", "inert"
    table.loc[table["bag"] == "002", "label"] = "odd"
    table.assign(bag="n" + table["bag"], charge=table["charge"][::-1].to_numpy()).replace(
        "n<script>=x", "<script>=x"
    ).to_csv("new.csv", index=False)
    assert "knows only 'active', 'inert'" in superbag("evaluate", "model", "new.csv", status=1)
    assert "23 test bags" in superbag("evaluate", "model", "new.csv", "-o", "out", "--skip-bad")
    mistakes = page("out/report.html").partition("The surest mistakes first")[2]
    assert re.search(r'class="label">([^<]*)</th>', mistakes.partition("<tbody>")[2])[1] == "&lt;script&gt;=x"
    superbag("explain", "model", "new.csv", "--bag", "<script>=x", "--html")
    assert "<script" not in page() + page("out/report.html")
    assert "overwrite an input" in superbag("explain", "model", "new.csv", "--html", "new.csv", status=1)


@pytest.mark.parametrize("options", [(), ("--label", "inert"), ("--label", "active")])
def test_the_screen_and_the_table_agree(superbag, table, options):
    superbag("train", "bags.csv", *QUICK)
    output = superbag("explain", "model", "bags.csv", "--top", "1", "-o", "out.csv", *options)
    written = pd.read_csv("out.csv", dtype={"bag_id": str}).set_index(["bag_id", "instance"])
    shown = re.findall(r"Bag (\d+): .*\n.*\n +(\S+)  instance (\d)\n", output)
    assert len(shown) == 24
    column = f"score_{options[-1] if options else 'active'}"
    for bag, score, instance in shown:
        assert written.loc[(bag, int(instance)), column] == written.loc[bag, column].max()
        assert float(score) == pytest.approx(written.loc[bag, column].max(), rel=0.01)
    assert "the classes are 'active', 'inert'" in superbag(
        "explain", "model", "bags.csv", "--label", "x", status=1
    )


def test_predict_warns_of_unfamiliar_bags(superbag, table):
    superbag("train", "bags.csv", *QUICK)
    assert "Warning" not in superbag("predict", "model", "bags.csv", "-o", "out.csv")
    table.assign(mass=1000 * table["mass"]).to_csv("bags.csv", index=False)
    assert re.search(
        "24 of 24 bags are unfamiliar.*'000'", superbag("predict", "model", "bags.csv", "-o", "out.csv")
    )
    assert set(pd.read_csv("out.csv")["novelty_percentile"]) == {100}


@pytest.mark.parametrize("regions", ["tiles", "segments", "patches"])
def test_a_picture_is_shown_with_training_crops_only_if_they_are_given(superbag, regions):
    for seed in range(8):
        write_picture(
            Path("photos", "ab"[seed % 2], str(seed) * (regions == "patches"), f"0_{seed}.png"), seed
        )
    superbag("train", "photos", "--regions", regions, *QUICK)
    explain = ("explain", "model", str(write_picture(Path("new/0_0.png"), 9)), "--top", "1", "--html")

    def n_pictures():
        return page().count('<img src="data:image/')

    superbag(*explain)
    assert n_pictures() == 2  # the bag, and its best instance
    shutil.move("photos", "moved")
    superbag(*explain, "--training", "moved")
    assert n_pictures() == 3
    for seed, path in enumerate(Path("moved").rglob("*.png"), 20):
        write_picture(path, seed)
    assert "holds none of the bags" in superbag(*explain, "--training", "moved", status=1)


def test_a_documents_passages_are_marked_and_the_whole_is_no_reason(superbag):
    rng, filler = np.random.default_rng(0), [a + b + "x" for a in "bcdfg" for b in "aeiou"]

    def document(topic):
        return " ".join([*rng.choice(filler, 100), *[topic] * 20, "<b>", *rng.choice(filler, 60)])

    topics = ["harbour", "garden"] * 6
    pd.DataFrame({"label": topics, "text": map(document, topics)}).to_csv("texts.csv", index=False)
    superbag("train", "texts.csv", "--text-column", "text", "--positive", "garden", *QUICK)
    Path("new.txt").write_text(text := document("garden"))
    output = superbag(
        "explain", "model", "new.txt", "--top", "1", "-o", "why.html", "--training", "texts.csv"
    )
    assert "Bag new.txt: garden" in output
    assert not re.search(r"whole document|instance 1\b", output)
    shown = "".join(re.findall(r"<p>(.*?)</p>", page("why.html"), re.DOTALL))
    assert html.unescape(re.sub(r'<span class="rank">1|<[^>]*>', "", shown)).strip() == text
    assert "garden garden" in "".join(re.findall(r"<mark.*?</mark>", shown))
    assert len(re.findall("<q>", page("why.html"))) == 2


def test_a_model_of_the_first_release_is_evaluated_and_explained(superbag):
    model, documents = (
        str(SOURCES / "version-1/recipe.documents.superbag"),
        str(SOURCES / "sources/documents"),
    )
    assert "8 of 8 bags have ids that were also in training" in superbag(
        "evaluate", model, documents, status=1
    )
    assert "cannot tell unfamiliar" in superbag("predict", model, documents, "-o", "out.csv")
    assert "Warning" not in superbag("explain", model, documents, "--html", "--training", documents)


def test_a_failed_save_names_its_file_and_spares_the_earlier_one(superbag, table, monkeypatch):
    def full_disk(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    superbag("train", "bags.csv", *QUICK)
    earlier = Path("model").read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    assert "Error: model: No space left on device." in superbag("train", "bags.csv", *QUICK, status=1)
    assert (Path("model").read_bytes(), sorted(path.name for path in Path().iterdir())) == (
        earlier,
        ["bags.csv", "model"],
    )


def test_the_page_says_what_was_evaluated_how_and_when(superbag, table):
    superbag("train", "bags.csv", *QUICK)
    new = table.assign(bag="n" + table["bag"], charge=table["charge"][::-1].to_numpy())
    new[["bag", "label"]][3::3].to_csv("truth.csv", index=False)
    new.drop(columns="label").to_csv("new.csv", index=False)
    superbag(
        *(
            "evaluate",
            "model",
            "new.csv",
            "-o",
            "out",
            "--label-file",
            "truth.csv",
            "--skip-bad",
            "--threshold",
            "0.3",
        )
    )
    facts = dict(re.findall("<dt>(.*?)</dt><dd>(.*?)</dd>", page("out/report.html")))
    assert abs(pd.Timestamp(facts.pop("date")[:16]) - pd.Timestamp.now()) < pd.Timedelta(hours=1)
    assert facts == {
        "model": "model",
        "data": "new.csv",
        "labels": "truth.csv",
        "method": "KernelC2B",
        "threshold": "active from a probability of 0.3",
    }
    assert re.search(
        "n000.*The label file has no row for it",
        page("out/report.html").partition("Not in the")[2],
        re.DOTALL,
    )


def test_a_name_that_the_terminal_cannot_encode_is_escaped(table):
    table.replace("active", "活性").to_csv("bags.csv", index=False)
    result = CliRunner(charset="cp1252").invoke(main, ["inspect", "bags.csv"], catch_exceptions=False)
    assert rb"\u6d3b\u6027: 12 bags" in result.stdout_bytes


def test_the_assumed_layout_is_stated(superbag, table):
    table[["label", "bag", "mass", "charge"]].to_csv("bags.csv", index=False, header=False)
    assert "column 1 as a label, column 2 as the bag id" in superbag("train", "bags.csv", *QUICK)
