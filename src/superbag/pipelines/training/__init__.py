"""The training stage."""

from superbag.pipelines.training.nodes import train

__all__ = ["train"]
