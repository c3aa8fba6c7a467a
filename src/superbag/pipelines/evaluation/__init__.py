"""The evaluation stage."""

from superbag.pipelines.evaluation.nodes import evaluate

__all__ = ["evaluate"]
