"""The super-bags stage."""

from superbag.pipelines.super_bags.nodes import build_super_bags, make_folds

__all__ = ["build_super_bags", "make_folds"]
