"""The two things that a model can learn: which class, or how much."""

from superbag.core.errors import InputError

CLASSIFICATION, REGRESSION = TASKS = "classification", "regression"
REGRESSION_ADVICE = "To predict how much, give task='regression'; or turn them into classes by a threshold."


def check_task(task: object) -> None:
    if task not in TASKS:
        raise InputError(f"task= must be {CLASSIFICATION!r} or {REGRESSION!r}; got {task!r}.")
