"""The super-bags stage."""

from superbag.pipelines.super_bags.pipeline import create_pipeline

__all__ = ["create_pipeline"]
