"""The notebooks run from top to bottom, and what their text says holds."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
# Run in the notebook's kernel, after its last cell.
CHECKS = {
    "quick_start": """
precision = {name: average_precision(test_y, m.decision_function(test_bags)) for name, m in models.items()}
assert precision["auto"] > precision["c2b"] > precision["prior"]
assert np.array_equal(loaded.predict(test_bags), model.predict(test_bags))
""",
    "reproduction_tour": """
assert shares["test bags nearest to it, paper"][8] > 0.9 * len(test)
assert shares["test bags nearest to it, normalised"][8] < 0.5 * len(test)
assert 0.4 < recall["paper"]["training"] < 0.7
assert recall["paper"]["test"] <= recall["paper"]["training"]
assert means["average_precision"].idxmax() == ("c2b", "calibrated")
moved = ~np.isclose(means.loc["c2b", "held-out"], means.loc["c2b", "normalised"])
assert list(means.columns[moved]) == ["hamming_loss"]
""",
}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_is_stored_clean_and_runs(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    (working := tmp_path / "working").mkdir()
    notebook.cells.append(nbformat.v4.new_code_cell(CHECKS[path.stem]))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": working}}).execute()
    assert not list(working.iterdir())
