"""docs/slides.md works as written, and its pages work in a browser."""

import shlex
from pathlib import Path

import pandas as pd
from browser import needs_browser, open_page
from manual import blocks


@needs_browser
def test_from_feature_files_to_an_external_auc_and_a_heat_map(superbag):
    script, *commands = blocks("slides.md", "sh")
    exec(script.removeprefix("python - <<'END'").removesuffix("END\n"), {})
    lines = "".join(commands).replace("\\\n", "").splitlines()
    output = "".join(superbag(*shlex.split(line)[1:]) for line in lines)
    assert "Warning" not in output
    assert "bootstrap over 24 groups" in output
    auc = pd.read_csv("evaluation/metrics.csv", index_col="metric").loc["auc"]
    assert 0.7 < auc["low"] <= auc["value"] <= auc["high"] <= 1
    tiles = pd.read_csv("tiles.csv")
    best = tiles.loc[tiles["score_tumour"].idxmax()]
    assert best["bag_id"] == "theirs07-A"
    with open_page(width=390) as page:
        for name, n_pictures in {"evaluation/report.html": 3, "heat-maps.html": 2}.items():
            page.goto(Path(name).absolute().as_uri())
            assert (
                page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == n_pictures
            )
            assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert f"x={best['x']} y={best['y']}" in page.locator("li").first.inner_text()
