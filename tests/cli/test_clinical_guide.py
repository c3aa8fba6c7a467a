"""docs/clinical.md works as written, and its pages work in a browser."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
from browser import needs_browser, open_page
from manual import blocks
from mlflow import MlflowClient

from superbag.tracking import runs


@needs_browser
def test_from_slides_and_a_clinical_table_to_a_kaplan_meier_plot(superbag, empty_database, monkeypatch):
    shutil.copy(empty_database, ".")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    script, *commands = blocks("clinical.md", "sh")
    exec(script.removeprefix("python - <<'END'").removesuffix("END\n"), {})
    lines = "".join(commands).replace("-o comparison", "-o comparison --params n_jobs=1").splitlines()
    output = "".join(superbag(*shlex.split(line)[1:]) for line in lines)
    # Pytest undoes the filter that hides two of Kedro's.
    assert not re.search("Warning: (?!register_new_resolver|One or more dataset names)", output)
    assert "The event is '1:DECEASED' in 'OS_STATUS'" in output
    assert "The bags add something to the covariates: +0." in output
    assert "This model is better than the other: +0." in output
    assert "High in feature" in output

    harrell = pd.read_csv("evaluation/metrics.csv", index_col="metric").loc["harrell_c"]
    assert 0.6 < harrell["low"] < harrell["value"] < harrell["high"] < 0.95
    assert set(pd.read_csv("evaluation/subgroups.csv")["subgroup"]) == {"north", "south", "(within)"}
    risks = pd.read_csv("risks.csv")
    assert (risks["survival_12"] > risks["survival_60"]).all()
    assert 30 < (risks["risk_group"] == "high").sum() < 70

    client = MlflowClient(runs.tracking_uri())
    logged = {
        run.info.run_name: run.data.metrics
        for run in client.search_runs([runs.experiment_id(client, "compare")])
    }
    both, alone = logged["codebook (with covariates)"], logged["covariates alone"]
    assert both["low/uno_c"] < both["uno_c"] < both["high/uno_c"]
    assert 0 < both["bags_add/low"] < both["harrell_c"] - alone["harrell_c"] < both["bags_add/high"]

    pages = {"comparison/report.html": 3, "evaluation/report.html": 1, "heat-map.html": 1}
    with open_page(width=390) as page:
        for name, n_pictures in pages.items():
            page.goto(Path(name).absolute().as_uri())
            assert (
                page.evaluate("[...document.images].filter(image => image.naturalWidth).length") >= n_pictures
            )
            assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.goto(Path("comparison/report.html").absolute().as_uri())
        assert page.locator("h2").first.inner_text() == "Do the bags add anything?"
        page.goto(Path("evaluation/report.html").absolute().as_uri())
        assert "100 patients; log-rank p < .001" in page.inner_text("body")
    for line in lines[3:5]:  # their outputs are known again, and so replaced
        superbag(*shlex.split(line)[1:])
