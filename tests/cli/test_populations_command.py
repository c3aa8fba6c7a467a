"""``superbag populations``, and docs/populations.md as written."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser import needs_browser, open_page
from manual import blocks
from PIL import Image

from superbag import read_bags

FILES = ["annotations.csv", "markers.csv", "populations.csv", "populations.html", "shares.csv"]


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("SUPERBAG_CACHE", str(tmp_path / "cache"))


def page_text():
    return Path("out/populations.html").read_text(encoding="utf-8")


def test_from_fcs_files_to_populations(superbag):
    pytest.importorskip("flowio")
    script, *commands = blocks("populations.md", "sh")
    exec(script.removeprefix("python - <<'END'").removesuffix("END\n"), {})
    output = "".join(superbag(*shlex.split(line)[1:]) for line in "".join(commands).splitlines())
    assert "Warning" not in output
    assert "1. High in CD25, CD4, CD3" in output
    (population,) = pd.read_csv("populations/populations.csv").itertuples()
    assert (round(population.share, 2), round(population.share_in_others, 2)) == (0.12, 0.04)
    assert population.consists_of.startswith("3: ")
    kinds = pd.read_csv("populations/annotations.csv", index_col="annotation")
    assert kinds["mean_score"].idxmax() == 3
    assert kinds.index[kinds["verdict"] == "differs"].tolist() == [3]


@pytest.fixture
def cohort(superbag):
    """``cells.csv`` and its model. Many of a sick bag's cells are far out. The names are awkward."""
    rng, bag = np.random.default_rng(100), np.repeat(np.arange(20), 60)
    is_odd = rng.random(len(bag)) < np.where(bag % 2, 0.4, 0.05)
    table = {
        "bag": bag,
        "label": np.where(bag % 2, "<b>sick $x^$", "control"),
        "=mass $^$": rng.normal(size=len(bag)) + 9 * is_odd,
        "charge": rng.normal(size=len(bag)),
        "kind": np.where(is_odd, "@<i>odd", "usual"),
        "x": rng.integers(100, size=len(bag)),
        "y": rng.integers(100, size=len(bag)),
    }
    pd.DataFrame(table).to_csv("cells.csv", index=False)
    reading = "--ignore-columns", "kind", "--coordinate-columns", "x,y"
    superbag("train", "cells.csv", *reading, "--method", "prior", "--folds", "0", "-o", "m.superbag")
    return "populations", "m.superbag", "cells.csv", "-o", "out"


@needs_browser
def test_the_page_fits_a_phone_and_names_stay_text(superbag, cohort):
    output = superbag(*cohort, "--by", "kind")
    assert "clustered anew" in output
    assert "follows others" in output
    assert pd.read_csv("out/populations.csv")["high_in"].tolist() == ["'=mass $^$"]
    assert pd.read_csv("out/annotations.csv")["annotation"].tolist() == ["'@<i>odd", "usual"]
    with open_page(width=390) as page:
        page.goto(Path("out/populations.html").absolute().as_uri())
        assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 2
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.locator("b, i").count() == 0
        examples = page.locator("#section-2 ~ .blocks tbody tr").all_inner_texts()
    assert len(examples) == 5
    assert all("@<i>odd" in row and "x=" in row for row in examples)


def test_it_replaces_its_own_files_and_no_others(superbag, cohort):
    superbag(*cohort, "--by", "kind")
    superbag(*cohort, "--positive", "control")
    assert sorted(path.name for path in Path("out").iterdir()) == FILES
    assert pd.read_csv("out/annotations.csv").empty
    assert pd.read_csv("out/populations.csv")[["target", "format_version"]].to_numpy().tolist() == [
        ["control", 1]
    ]
    pd.read_csv("out/shares.csv").assign(remark="mine").to_csv("out/shares.csv", index=False)
    assert "shares.csv is no earlier table of populations" in superbag(*cohort, status=1)
    assert "remark" in pd.read_csv("out/shares.csv")
    superbag(*cohort, "--force")
    assert "remark" not in pd.read_csv("out/shares.csv")
    assert "'kinds'" in superbag(*cohort, "--by", "kinds", status=1)


def write_documents(n_telling, n_sentences):
    rng, words = np.random.default_rng(100), [f"word{letter}" for letter in "abcdefghijkl"]
    rows = []
    for number in range(24):
        plain = [" ".join(rng.choice(words, 60)) + "." for _ in range(n_sentences[number % 2])]
        telling = [" ".join(rng.choice(["fever", "cough"], 60)) + "." for _ in range(n_telling[number % 2])]
        rows.append((number, ["well", "ill"][number % 2], " ".join(plain + telling)))
    pd.DataFrame(rows, columns=["bag", "label", "text"]).to_csv("notes.csv", index=False)


def test_passages_are_shown_and_the_whole_document_is_not_counted(superbag):
    write_documents(n_telling=(0, 3), n_sentences=(8, 5))
    superbag("train", "notes.csv", "--text-column", "text", "--method", "prior", "--folds", "0", "-o", "m")
    superbag("populations", "m", "notes.csv", "-o", "out")
    first = pd.read_csv("out/populations.csv").iloc[0]
    assert set(first["high_in"].split(", ")) == {"fever", "cough"}
    assert "fever cough" in page_text()

    sizes = read_bags("notes.csv", text_column="text").bags.sizes
    assert pd.read_csv("out/shares.csv")["size"].tolist() == (sizes - 1).tolist()


def test_tiles_are_shown_as_pictures(superbag):
    for number in range(16):
        pixels = np.random.default_rng(number).integers(100, 140, (96, 96, 3), np.uint8)
        if number % 2:
            pixels[:40] = 255, 0, 0
        (folder := Path("photos", ["plain", "red"][number % 2])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    superbag("train", "photos", "--regions", "tiles", "--method", "prior", "--folds", "0", "-o", "m")
    superbag("populations", "m", "photos", "-o", "out")
    assert 'alt="Examples"' in page_text()
