"""Labels in the user's form, and as the (N, K) matrix that every method learns from."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from superbag.core.bags import Array
from superbag.core.errors import InputError


def check_labels(y: Any, n_bags: int) -> Array:
    """Return ``y`` as 1-D labels or an (N, K) 0/1 matrix. A single column counts as 1-D labels."""
    if y is None:
        raise InputError("Labels are required: one per bag, or an (n_bags, n_labels) 0/1 matrix.")
    try:
        labels = y.toarray() if sparse.issparse(y) else np.asarray(y)
    except ValueError as error:
        raise InputError(
            "Label lists of unequal length: give an (n_bags, n_labels) 0/1 matrix (see MultiLabelBinarizer). "
            "If they label the instances, give one label for each bag, such as their maximum."
        ) from error
    if labels.dtype.kind == "U" and labels.ndim == 1 and not all(isinstance(label, str) for label in y):
        labels = np.array(list(y), dtype=object)  # NumPy would turn 1 and NaN into text
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim not in (1, 2):
        raise InputError(f"Labels have shape {labels.shape}; expected (n_bags,) or (n_bags, n_labels).")
    if len(labels) != n_bags:
        raise InputError(f"There are {n_bags} bags but {len(labels)} labels.")
    if (missing := pd.isna(labels)).any():
        raise InputError(f"The label of bag {np.argwhere(missing)[0, 0]} is missing.")
    if labels.ndim == 2 and (odd := (labels != 0) & (labels != 1)).any():
        bag, column = np.argwhere(odd)[0]
        raise InputError(
            f"A label matrix holds 0 and 1 only, but bag {bag} has {labels[bag, column]}. "
            "For several measurements, give task='regression'."
        )
    return labels


def warn_of_labels_per_instance(shape: tuple[int, ...], bag_sizes: Array) -> None:
    """For labels whose columns have no names. In bags of one size, instance labels look like a matrix."""
    if len(shape) == 2 and shape[1] > 1 and (bag_sizes == shape[1]).all():
        warnings.warn(
            f"Every bag has {shape[1]} instances and {shape[1]} labels, which count as {shape[1]} separate "
            "labels of the bag. If they label its instances, give one label for each bag, such as their "
            "maximum. If not, name the labels, by a DataFrame's columns or a file's 'label_names'.",
            stacklevel=4,
        )


def encode_labels(labels: Array) -> tuple[Array, Array]:
    """The sorted classes of checked labels, and the (N, K) boolean matrix ``Y`` of both papers."""
    if labels.ndim == 2:
        return np.arange(labels.shape[1]), labels.astype(bool)
    codes, classes = pd.factorize(labels, sort=True)
    return np.asarray(classes, dtype=labels.dtype), codes[:, None] == np.arange(len(classes))


def per_class(decision: Array) -> Array:
    """A column of scores for each class, also where there are two."""
    return np.column_stack([-decision, decision]) if decision.ndim == 1 else decision
