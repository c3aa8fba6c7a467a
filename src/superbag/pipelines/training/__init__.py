"""The training stage."""

from superbag.pipelines.training.nodes import train, train_plug_ins

__all__ = ["train", "train_plug_ins"]
