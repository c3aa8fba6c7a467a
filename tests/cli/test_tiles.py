"""``explain -o x.geojson``, and the heat maps of merged slides."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from slide_files import TILE, write_slides

from superbag import make_method, read_bags, save_model
from superbag.assessment.tiles import _paths, spacing


@pytest.fixture
def explain(superbag):
    """It makes the slides and a model of them, and gives the command."""

    def make(suffix=".h5", attributes=None, **options):
        folder = write_slides(Path("s"), suffix, n_slides=8, attributes=attributes)
        data = read_bags(folder, group_column="case_id", **options)
        save_model(make_method("c2b", variant="paper").fit(data), "m.superbag")
        return lambda *arguments, status=0: superbag("explain", "m.superbag", "s", *arguments, status=status)

    return make


def tiles_in(path):
    collection = json.loads(Path(path).read_text())
    assert collection["type"] == "FeatureCollection"
    assert {feature["properties"]["objectType"] for feature in collection["features"]} == {"tile"}
    rings = np.array([feature["geometry"]["coordinates"][0] for feature in collection["features"]])
    return rings, pd.DataFrame(feature["properties"]["measurements"] for feature in collection["features"])


@pytest.mark.parametrize(
    ("attributes", "side"),
    [
        ({}, TILE),
        ({"patch_size_level0": 512, "patch_size": 224}, 512),
        ({"patch_size": 64, "patch_level": 1}, TILE),
    ],
)
def test_each_tile_is_a_square_with_its_scores(explain, attributes, side):
    run = explain(attributes=attributes)
    run("--bag", "s03", "-o", "t.geojson")
    run("--bag", "s03", "-o", "t.csv")
    (rings, measurements), table = tiles_in("t.geojson"), pd.read_csv("t.csv")
    square = side * np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])
    np.testing.assert_array_equal(rings, table[["x", "y"]].to_numpy()[:, None] + square)
    pd.testing.assert_frame_equal(measurements, table[["score_tumour", "score_normal"]], check_dtype=False)


def test_micrometres_need_the_size_of_a_pixel(explain):
    run = explain(attributes={"unit": "um", "tile_size_um": 256.0})
    assert "micrometres per pixel in --pixel-size" in run("--bag", "s03", "-o", "t.geojson", status=1)
    run("--bag", "s03", "-o", "t.geojson", "--pixel-size", "0.5")
    assert tiles_in("t.geojson")[0][1, 2].tolist() == [512, 1024]


def test_merged_slides_keep_their_own_planes(explain):
    run, patient = explain(merge_groups=True), ["--label-file", "s/labels.csv", "--bag", "s-patient1"]
    run(*patient, "-o", "t.geojson", "--html", "page.html")
    run(*patient, "-o", "t.csv")
    table = pd.read_csv("t.csv")
    assert sorted(path.name for path in Path().glob("*.geojson")) == ["t-s01.geojson", "t-s05.geojson"]
    for slide, own in table.groupby("slide"):
        rings, measurements = tiles_in(f"t-{slide}.geojson")
        np.testing.assert_array_equal(rings[:, 0], own[["x", "y"]])
        np.testing.assert_allclose(measurements["score_tumour"], own["score_tumour"], rtol=1e-6)
    assert re.findall('alt="Heat map of (.*?)"', Path("page.html").read_text()) == ["s01", "s05"]


def test_refusals_write_nothing(explain):
    run = explain(".npy")
    assert "GeoJSON needs each tile's coordinates" in run("-o", "t.geojson", status=1)
    assert "explain writes .csv, .geojson" in run("-o", "t.xlsx", status=1)
    assert not list(Path().glob("t*"))


def test_it_replaces_its_own_files_but_no_annotations(explain):
    run = explain()
    run("-o", "t.geojson")
    run("-o", "t.geojson")
    Path("t-s02.geojson").write_text('{"type": "FeatureCollection", "features": []}')
    assert "t-s02.geojson is no earlier file of scored tiles" in run("-o", "t.geojson", status=1)


def test_any_names_give_distinct_files_in_one_folder():
    paths = _paths(Path("out/t.geojson"), ["../a", ".._A", "b"])
    assert [path.as_posix() for path in paths] == [
        "out/t-.._a.geojson",
        "out/t-.._A-2.geojson",
        "out/t-b.geojson",
    ]


def test_a_sparse_grid_has_the_spacing_of_its_tiles_and_cells_have_no_grid():
    rng = np.random.default_rng(0)
    assert spacing(TILE * rng.integers(0, 100, (300, 2))) == (TILE, True)
    assert not spacing(rng.integers(0, 10_000, (3000, 2)))[1]
