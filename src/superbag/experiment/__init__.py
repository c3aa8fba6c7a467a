"""Folds, cross-validation, result tables and reports. Nothing here knows Kedro or MLflow."""
