"""Logging a trained model to MLflow, in a form that ``mlflow models serve`` can run."""

from __future__ import annotations

import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow
import numpy as np
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, Array, ColSpec, DataType, Schema

import superbag
from superbag.estimators.model import BagModel, blank_bag
from superbag.estimators.registry import as_model
from superbag.persistence.model_file import save_model
from superbag.tasks import CLASSIFICATION
from superbag.tracking import runs

# What predicting imports. superbag itself travels with the model, as that name on PyPI is not ours.
_REQUIREMENTS = (
    "mlflow",
    "defusedxml",
    "joblib",
    "lazy-loader",
    "llvmlite",
    "numba",
    "numpy",
    "pandas",
    "psutil",
    "scikit-learn",
    "scipy",
    "threadpoolctl",
)


def log_model(model: Any, *, run_name: str | None = None, experiment: str = "models") -> str:
    """Log a fitted model in a run of its own, and return its URI, ``models:/<id>``.

    The logged model takes a column ``bag``, each cell a list of instances with the features in training
    order, and a column for each covariate. It returns the columns of ``BagModel.prediction_table``.
    """
    return log_with_origin(model, {}, {}, run_name=run_name, experiment=experiment)


def log_with_origin(
    model: Any,
    parameters: Mapping[str, Any],
    tags: Mapping[str, str],
    *,
    run_name: str | None,
    experiment: str = "models",
) -> str:
    """``log_model``, with further parameters and tags that say how the model was made."""
    client = runs.connect()
    mlflow.set_tracking_uri(client.tracking_uri)
    # Or MLflow copies the working folder's uv.lock into the model, and serves with that instead.
    os.environ["MLFLOW_UV_AUTO_DETECT"] = "false"
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    model = as_model(model)
    outputs = "classes" if model.task_name == CLASSIFICATION else "targets"
    with tempfile.TemporaryDirectory() as folder:
        model_file = Path(folder) / "model.superbag"
        save_model(model, model_file)
        with (
            _without_novelty_warnings(),
            mlflow.start_run(
                experiment_id=runs.experiment_id(client, experiment),
                run_name=run_name,
                nested=mlflow.active_run() is not None,
                tags=dict(tags),
            ),
        ):
            mlflow.log_params({**model[-1].get_params(), **parameters})
            logged = mlflow.pyfunc.log_model(
                name="model",
                python_model=str(Path(__file__).with_name("serving_model.py")),
                artifacts={"model_file": str(model_file)},
                code_paths=[str(Path(superbag.__file__).parent)],
                pip_requirements=[f"{name}=={version(name)}" for name in _REQUIREMENTS],
                signature=_signature(model),
                input_example=_example(model),
                metadata={"features": list(model.feature_names_ or ()), outputs: list(model.task_.names)},
            )
    return logged.model_uri


@contextmanager
def _without_novelty_warnings() -> Iterator[None]:
    """The example bag holds zeros, which are unfamiliar to most models."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*novelty_percentile")
        yield


def _example(model: BagModel) -> pd.DataFrame:
    bag = np.zeros((1, 2, model.n_features_in_)).tolist()
    return pd.DataFrame({"bag": bag} | {name: ["NA"] for name in model.covariate_names_})


def _signature(model: BagModel) -> ModelSignature:
    example = model.prediction_table(*blank_bag(model))
    kinds = {"b": DataType.boolean, "i": DataType.long, "u": DataType.long, "f": DataType.double}
    outputs = [
        ColSpec(kinds.get(dtype.kind, DataType.string), name) for name, dtype in example.dtypes.items()
    ]
    # MLflow would refuse whole numbers as doubles. The model checks the values itself.
    bag = ColSpec(Array(Array(AnyType())), "bag")
    covariates = [ColSpec(AnyType(), name, required=False) for name in model.covariate_names_]
    return ModelSignature(Schema([bag, *covariates]), Schema([*outputs]))
