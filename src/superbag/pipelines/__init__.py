"""Kedro pipelines. Importing this turns off Kedro's and MLflow's telemetry."""

import os

import superbag.tracking  # noqa: F401  (sets MLflow's switches before anything can import it)

os.environ.setdefault("KEDRO_DISABLE_TELEMETRY", "true")
