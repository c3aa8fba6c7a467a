"""The instance-to-bag table, its two kernels, and the distances that derive from it."""

from superbag.distances.table import (
    instance_to_bag,
    maximal_hausdorff,
    minimal_hausdorff,
    nearest_rows,
    nearest_table,
    typical_distance,
)

__all__ = [
    "instance_to_bag",
    "maximal_hausdorff",
    "minimal_hausdorff",
    "nearest_rows",
    "nearest_table",
    "typical_distance",
]
