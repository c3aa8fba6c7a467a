"""A bag's page looks the same alone as among others, and marks only what speaks for the class."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pytest
from browser import needs_browser, open_page
from features.samples import write_voc
from PIL import Image

GRID = np.argwhere(np.ones((10, 10)))
IS_LESION = np.hypot(*(GRID - [3, 6]).T) < 2


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("SUPERBAG_CACHE", str(tmp_path / "cache"))


def write_slide(path, strength, rng):
    tiles = rng.normal(size=(len(GRID), 6))
    tiles[IS_LESION, :3] += strength
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, features=tiles, coords=256 * GRID)


def first_picture():
    content = base64.b64decode(re.search('base64,([^"]+)"', Path("explanation.html").read_text())[1])
    return np.array(Image.open(io.BytesIO(content)).convert("RGB"))


def count_yellow_and_red(picture):
    red, green, blue = picture[:, : picture.shape[1] * 3 // 4].reshape(-1, 3).T  # without the colour bar
    return ((red > 150) & (green > 200) & (blue < 70)).sum(), ((red > 200) & (green < 40)).sum()


@pytest.mark.parametrize("method", ["witness", "kernel-c2b", "c2b"])
def test_a_normal_slide_alone_is_dark_and_has_no_ring(superbag, method):
    rng = np.random.default_rng(0)
    for n in range(24):
        write_slide(f"train/{['healthy', 'cancer'][n % 2]}/{n}.npz", 3 * (n % 2), rng)
    for name, strength in {"normal": 0, "tumour": 3}.items():
        write_slide(f"new/{name}.npz", strength, rng)
    superbag("train", "train", "--method", method, "--folds", "0", "-o", "model")
    assert "healthy (shown: the evidence for cancer)" in superbag(
        "explain", "model", "new/normal.npz", "--html"
    )
    alone = first_picture()
    assert count_yellow_and_red(alone) == (0, 0)
    superbag("explain", "model", "new", "--html")
    np.testing.assert_array_equal(first_picture(), alone)
    superbag("explain", "model", "new/tumour.npz", "--html")
    found = first_picture()
    assert min(count_yellow_and_red(found)) > 100
    missed = superbag(
        "explain",
        "model",
        "new/tumour.npz",
        "--html",
        "--threshold",
        "1e9" if method == "c2b" else "0.99999999",
    )
    assert "Bag tumour: healthy" in missed
    np.testing.assert_array_equal(first_picture(), found)


def test_a_pictures_only_box_is_not_shaded(superbag):
    write_voc(Path("voc"), [["cat"], ["dog"]] * 4)
    superbag("train", "voc", "--method", "c2b", "--folds", "0", "-o", "model")
    brightness = []
    for label in ("cat", "dog"):
        superbag("explain", "model", "voc", "--label", label, "--top", "1", "--html")
        brightness.append(np.median(first_picture()))
    assert brightness[0] == pytest.approx(brightness[1], abs=2)


@needs_browser
def test_a_document_opens_at_its_first_mark_and_shows_no_training_text(superbag):
    rng, filler = np.random.default_rng(0), [a + b + "x" for a in "bcdfg" for b in "aeiou"]

    def write(path, topic, name, n_paragraphs):
        paragraphs = [" ".join([name, *rng.choice(filler, 40)]) for _ in range(n_paragraphs)]
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes("\r\n\r\n".join([*paragraphs, f"{topic} " * 20, "The end."]).encode())

    for n in range(12):
        write(f"notes/{['ill', 'well'][n % 2]}/{n}.txt", ["fever", "garden"][n % 2], "Confidential", 3)
    write("new.txt", "fever", "", 40)
    assert "words of the training documents" in superbag(
        "train", "notes", "--method", "witness", "--folds", "0", "-o", "model"
    )
    assert "of bag" not in superbag("explain", "model", "new.txt", "--html")
    assert "Confidential" not in Path("explanation.html").read_text()
    with open_page(width=1100) as page:
        page.goto(Path("explanation.html").absolute().as_uri())
        document, mark = page.locator(".document"), page.locator("mark").first
        assert 0 <= mark.bounding_box()["y"] - document.bounding_box()["y"] < 100
        assert "fever\n\nThe end." in document.inner_text()
    assert "of bag ill/" in superbag("explain", "model", "new.txt", "--html", "--training", "notes")
    assert "Confidential" in Path("explanation.html").read_text()
