import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from report.synthetic import bag_data, evaluation, result

from superbag.report import pictures
from superbag.report.files import render_report
from superbag.report.plots import shared_ranks

NAMES = (r"$\frac{$", "<b>猫</b>", "c", "d", "e")


@pytest.fixture
def pictured(tmp_path):
    """The first half of the bags have one label, the others two."""
    Image.new("RGB", (200, 160), "teal").save(path := tmp_path / "picture.png")
    boxes = np.tile([[0, 0, 100, 160], [100, 0, 200, 160]], (20, 1))
    return replace(bag_data(5, n_bags=20), images=(path,) * 20, boxes=boxes, label_names=NAMES)


def weighed(data, method):
    """Each coefficient tells its instance and class: the row in the data, plus a tenth of the column."""
    train = evaluation("voc", data, []).splits[0].train
    significance = data.bags.rows(train)[:, None] + np.arange(5) / 10
    scored = result(method, "paper", arrays={"significance": significance}, average_precision=[0.5] * 5)
    return evaluation("voc", data, [scored])


def test_ranks_are_among_the_same_opponents():
    scores = pd.DataFrame(
        {"x": [0.1, 0.9, 0.5, 1.0], "y": [0.7, 0.7, 0.2, np.nan], "z": [0.3, np.nan, np.nan, np.nan]},
        index=list("abcd"),
    )
    ranks = shared_ranks(scores)
    assert list(ranks.itertuples(name=None)) == [("b", 1, 1.5), ("a", 3, 1.5), ("c", 2, 3)]
    assert shared_ranks(scores[["x"]]).empty


def test_pictures_with_two_labels_and_large_boxes_come_first(pictured):
    pictured.boxes[20] = [0, 0, 5, 5]
    assert pictures.choose_pictures(pictured, np.arange(20)) == [11, 12, 13, 14]
    assert pictures.choose_pictures(pictured, np.array([0, 5, 1, 12])) == [3, 0, 2]


def test_each_box_shows_its_own_coefficient(pictured, monkeypatch):
    drawn = []
    monkeypatch.setattr(pictures, "_draw_panel", lambda axes, panel, weights: drawn.append((panel, weights)))
    pictures.pictures_section([weighed(pictured, "isd")])
    assert len(drawn) == 8
    for panel, weights in drawn:
        bag, name = panel.title.split("\nin class ")
        assert pictured.y[int(bag), NAMES.index(name)] == 1
        assert weights == pytest.approx(2 * int(bag) + np.arange(2) + NAMES.index(name) / 10)


def test_figures_are_files_and_in_the_page_with_the_caveat(pictured):
    files = render_report("voc", [weighed(pictured, "c2b-sc")])
    assert Image.open(io.BytesIO(files["figures/figure2-voc-c2b-sc-paper.jpg"])).format == "JPEG"
    figure = files["report.html"].decode().partition("data:image/jpeg")[2]
    assert "another sample" in figure


def test_a_lost_picture_does_not_cost_the_report(pictured):
    pictured.images[0].unlink()
    assert len(pictures.pictures_section([weighed(pictured, "isd")]).figures) == 1
