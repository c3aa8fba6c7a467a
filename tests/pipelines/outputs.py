"""Running pipelines in the working folder, and what they left there."""

from pathlib import Path

import numpy as np
import pandas as pd
from kedro.framework.project import configure_project
from kedro.framework.session import KedroSession

from superbag.tracking.runs import connect


def run_slice(pipeline, params, **flags):
    """As ``kedro run`` with these flags, in this process."""
    configure_project("superbag")
    with KedroSession.create(Path.cwd(), runtime_params=params) as session:
        session.run(pipeline_names=[pipeline], **flags)


def write_table(path, seed=0, n_bags=36, every=2):
    """Bags of three instances. One bag in ``every`` is active, and has an instance that lies far out."""
    rng, bag = np.random.default_rng(seed), np.repeat(np.arange(n_bags), 3)
    is_active = bag % every == 0
    table = {
        "bag": [f"{number:03}" for number in bag],
        "label": np.where(is_active, "active", "inert"),
        "mass": rng.normal(size=len(bag)) + 5 * (is_active & (np.arange(len(bag)) % 3 == 0)),
        "charge": rng.normal(size=len(bag)),
    }
    pd.DataFrame(table).round(3).to_csv(path, index=False)


def results(pipeline="digits"):
    return pd.read_csv(f"data/08_reporting/{pipeline}/results.csv")


def runs(pipeline="digits"):
    """The latest MLflow run of each name."""
    client = connect()
    found = client.search_runs([client.get_experiment_by_name(pipeline).experiment_id])
    return {run.info.run_name: run for run in reversed(found)}
