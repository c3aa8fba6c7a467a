"""Kedro pipelines and MLflow tracking. Importing this turns off both tools' telemetry."""

import os

for _name, _value in {
    "KEDRO_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}.items():
    os.environ.setdefault(_name, _value)
