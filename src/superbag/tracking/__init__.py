"""MLflow: runs, the web interface and serving. Importing this turns off its telemetry."""

import os

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
# With a tracking server, each run would end in two lines with emoji, which some terminals cannot print.
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
