"""What a pipeline left in the working folder."""

import pandas as pd

from superbag.tracking.runs import connect


def results(pipeline="digits"):
    return pd.read_csv(f"data/08_reporting/{pipeline}/results.csv")


def runs(pipeline="digits"):
    """The latest MLflow run of each name."""
    client = connect()
    found = client.search_runs([client.get_experiment_by_name(pipeline).experiment_id])
    return {run.info.run_name: run for run in reversed(found)}
