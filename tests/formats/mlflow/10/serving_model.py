"""The script that MLflow copies beside a logged model, and runs to load it."""

from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

from superbag import InputError, load_model  # a logged model keeps these paths for good


class ServedModel(PythonModel):
    def load_context(self, context: Any) -> None:
        self.model = load_model(context.artifacts["model_file"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        try:
            # MLflow may hand a bag over as a 1-D array of rows.
            bags = [list(bag) for bag in model_input["bag"]]
            return self.model.prediction_table(bags, model_input if self.model.covariate_names_ else None)
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from error


set_model(ServedModel())
