"""The page's tables on paper and on a phone."""

import pytest
from browser import needs_browser, open_page
from report.synthetic import CLASS_METRICS, bag_data, evaluation, result, whole_reproduction

from superbag.report.files import render_report

pytestmark = needs_browser
A4_WITHIN_MARGINS = 680  # pixels, with margins of 15 mm
PHONE = 390
# Cells that reach beyond the page or their table's frame, or whose text overflows them.
CLIPPED_CELLS = """() => [...document.querySelectorAll('th, td')].filter(cell => {
    const edge = Math.min(innerWidth, cell.closest('.scroll').getBoundingClientRect().right);
    return cell.getBoundingClientRect().right > edge + 1 || cell.scrollWidth > cell.clientWidth + 1;
}).map(cell => cell.innerText)"""


@pytest.fixture(scope="module")
def page():
    long_name = result(
        "my_laboratory.estimators.attention:GatedAttentionClassifier",
        **dict.fromkeys(CLASS_METRICS, (0.5,) * 5),
    )
    own = evaluation("own_data", bag_data(), [long_name])
    with open_page() as page:
        page.set_content(render_report("reproduce", [*whole_reproduction(), own])["report.html"].decode())
        yield page


def test_every_column_survives_printing(page):
    page.set_viewport_size({"width": A4_WITHIN_MARGINS, "height": 1000})
    page.emulate_media(media="screen")
    assert "average precision ↑" in page.evaluate(CLIPPED_CELLS)  # so the check can fail
    page.emulate_media(media="print")
    assert page.evaluate(CLIPPED_CELLS) == []


def test_a_phone_shows_the_headline_metric_and_keeps_the_names_in_view(page):
    page.set_viewport_size({"width": PHONE, "height": 800})
    page.emulate_media(media="screen")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE
    for name, metric in [("voc", "average precision ↑"), ("own_data", "AUC ↑")]:
        frame = page.locator(f"h3:text-is('{name}') + .scroll").first
        headline, method = frame.locator("thead th").nth(1), frame.locator("tbody th").first
        assert headline.inner_text() == metric
        assert headline.bounding_box()["x"] + headline.bounding_box()["width"] <= PHONE
        before = method.bounding_box()["x"]
        assert frame.evaluate("frame => { frame.scrollLeft = 9999; return frame.scrollLeft }") > 0
        assert method.bounding_box()["x"] == pytest.approx(before, abs=1)
