"""A data set: bags with their labels, names and origin."""

from __future__ import annotations

import hashlib
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from superbag.core.bags import Array, BagsLike
from superbag.core.covariates import check_covariates, rows_of
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.grade_targets import GradeTargets
from superbag.core.lazy_bags import AnyBags, LazyBags
from superbag.core.lazy_rows import LazyRows
from superbag.core.validation import reiterable
from superbag.core.weights import check_weights

_PER_BAG = (
    *("y", "bag_ids", "groups", "sites", "is_test", "sample_weight"),
    *("images", "documents", "molecules", "slides"),
)
_PER_INSTANCE = (
    *("instance_labels", "instance_classes", "instance_names"),
    *("boxes", "coordinates", "conformers", "annotations"),
)


class Slide(NamedTuple):
    """A run of a bag's instances that lie in one plane. ``tile_size`` is in the unit of the coordinates."""

    name: str
    n_instances: int
    has_coordinates: bool
    tile_size: float | None = None
    is_in_microns: bool = False


@dataclass(frozen=True, eq=False)
class BagData:
    """What a reader returns.

    Attributes
    ----------
    bags : Bags
        A sequence of (n_i, d) arrays; ``bags.feature_names`` names the columns, if the source does.
        A folder of more than 2**26 values stays on disk: its bags, and what is known of each instance, are
        read when they are asked for. ``bags.instances`` then loads them all, if they fit in memory.
    y : array or None
        One label per bag, an (N, K) 0/1 matrix with NaN where untested, or None for unlabelled bags. For a
        regression, floats of shape (N,) or (N, K), with NaN for a missing one of several. For survival,
        (N, 2): the time, and 1 for an event.
    bag_ids : array of str
    label_names : tuple of str, optional
        The columns of a label matrix.
    groups : array of str, optional
        Bags of one group, such as a patient, are held out together: in folds, and inside a fit.
    is_test : bool array, optional
        A fixed split, used in place of folds.
    blocks : tuple of int, optional
        Sizes of consecutive groups of features, for ``BagScaler``.
    instance_labels : bool array of shape (T, K), optional
        The true classes of each instance. They are for evaluation only, never for training.
    instance_names : array of str, optional
        What each instance is, for explanations: a box, a tile, a passage.
    images, boxes : optional
        Each bag's picture or folder of patches, and each instance's (left, top, right, bottom) pixels in it.
    recipe : dict
        How the features were made, as JSON values. A model file keeps it, to treat new files alike.
    refit : callable, optional
        Set where features depend on the data, as with a vocabulary. It takes the indices of the
        training bags and returns all the bags, with features fitted on those alone.
    sample_weight : array of float, optional
        How much each bag counts in training.
    source : str
        The user's file or folder.
    coordinates : array of shape (T, 2), optional
        Each instance's x and y on its slide; NaN in a bag that has none.
    documents : tuple of str, optional
        Each bag's text.
    left_out : dict
        From each item that ``skip_bad`` left out to the reason.
    task : {"classification", "regression", "ordinal", "survival"}
        What ``y`` was read for.
    molecules, conformers : arrays of str, optional
        Each bag's SMILES, without salts; and each instance's, extended by its atoms' coordinates.
    labels_are_listed : bool
        Whether the label matrix came from each bag's list of labels. No bag then has a label that is not a
        column. Otherwise nothing is known of such a label.
    notes, findings : tuple of str
        What the reader decided unasked; and what it saw that may spoil a model or flatter its scores.
    sites : array of str, optional
        Each bag's value in a column that alone predicts the label. ``train`` also scores within each.
    annotations : array of str, optional
        Each instance's value in the ``annotation_column``, such as its cell type. No method sees it.
    slides : tuple, optional
        For each bag, the slides that it is made of: several after ``merge_groups``, each with its own plane
        of coordinates.
    read_options : dict, optional
        Of bags that stay on disk, the options with which ``read_bags`` finds them again.
    covariates : DataFrame, optional
        A row per bag, of numbers and text, with NaN where a value is missing.
    classes : tuple, optional
        Of an ordinal task, the grades from the lowest to the highest.
    instance_classes : array of str, optional
        Each instance's label as a table or file gives it, or "". Only ``evaluate`` sees them.
    """

    bags: AnyBags
    y: Array | None
    bag_ids: Array
    label_names: tuple[str, ...] | None = None
    groups: Array | None = field(default=None, repr=False)
    is_test: Array | None = field(default=None, repr=False)
    blocks: tuple[int, ...] | None = None
    instance_labels: Array | None = field(default=None, repr=False)
    instance_names: Array | None = field(default=None, repr=False)
    images: tuple[Path, ...] | None = field(default=None, repr=False)
    boxes: Array | None = field(default=None, repr=False)
    recipe: dict[str, Any] = field(default_factory=dict, repr=False)
    refit: Callable[[Array], AnyBags] | None = field(default=None, repr=False)
    sample_weight: Array | None = field(default=None, repr=False)
    source: str = field(default="", repr=False)
    coordinates: Array | None = field(default=None, repr=False)
    documents: tuple[str, ...] | None = field(default=None, repr=False)
    left_out: dict[str, str] = field(default_factory=dict, repr=False)
    task: str = field(default="classification", repr=False)
    molecules: Array | None = field(default=None, repr=False)
    conformers: Array | None = field(default=None, repr=False)
    labels_are_listed: bool = field(default=False, repr=False)
    notes: tuple[str, ...] = field(default=(), repr=False)
    findings: tuple[str, ...] = field(default=(), repr=False)
    sites: Array | None = field(default=None, repr=False)
    annotations: Array | None = field(default=None, repr=False)
    slides: tuple[tuple[Slide, ...], ...] | None = field(default=None, repr=False)
    read_options: dict[str, Any] | None = field(default=None, repr=False)
    covariates: pd.DataFrame | None = field(default=None, repr=False)
    classes: tuple[Any, ...] | None = field(default=None, repr=False)
    instance_classes: Array | None = field(default=None, repr=False)

    def slides_of(self, bag: int) -> list[tuple[Slide, slice]]:
        """The bag's slides, each with its rows in the arrays that have one for each instance."""
        start, size = int(self.bags.offsets[bag]), int(self.bags.sizes[bag])
        if self.slides is None:
            is_placed = (
                self.coordinates is not None and np.isfinite(self.coordinates[start : start + size]).all()
            )
            return [(Slide(str(self.bag_ids[bag]), size, bool(is_placed)), slice(start, start + size))]
        ends = start + np.cumsum([slide.n_instances for slide in self.slides[bag]])
        return [
            (slide, slice(end - slide.n_instances, end))
            for slide, end in zip(self.slides[bag], ends.tolist(), strict=True)
        ]

    @property
    def is_trained_on(self) -> Array:
        """A mask of the bags that have a weight, and are not the test bags of a fixed split."""
        has_weight = check_weights(self.sample_weight, len(self.bags)) > 0
        return has_weight if self.is_test is None else has_weight & ~self.is_test

    @property
    def named_y(self) -> Any:
        """``y``, as a DataFrame if its columns have names, and as an ordered Categorical if it has grades."""
        if self.classes is not None and self.y is not None:
            grades = GradeTargets.checked(self.y, len(self.y), self.classes)
            return pd.Categorical.from_codes(grades.steps, list(self.classes), ordered=True)
        return self.y if self.label_names is None else pd.DataFrame(self.y, columns=list(self.label_names))

    def subset(self, chosen: Array) -> BagData:
        """Some of the bags, by their positions or a mask, with all that is known of them."""
        bags = np.arange(len(self.bags))[chosen]
        if np.array_equal(bags, np.arange(len(self.bags))):
            return self  # spares a copy of the instances
        parts: dict[str, Any] = {"covariates": rows_of(self.covariates, bags)}
        for name in _PER_BAG:
            if isinstance(values := getattr(self, name), tuple):
                parts[name] = tuple(values[bag] for bag in bags)
            elif values is not None:
                parts[name] = np.asarray(values)[bags]
        for name in _PER_INSTANCE:
            if isinstance(values := getattr(self, name), LazyRows):
                parts[name] = values.pieces(self.bags.offsets[bags], self.bags.sizes[bags])
            elif values is not None:
                parts[name] = np.asarray(values)[self.bags.rows(bags)]
        if self.is_test is not None and len(set(parts["is_test"])) < 2:
            parts["is_test"] = None
        if (refit := self.refit) is not None:
            # Ours cut themselves down, and so stay what a file can hold.
            parts["refit"] = (
                refit.subset(bags) if hasattr(refit, "subset") else partial(_refit_part, refit, bags)
            )
        return replace(self, bags=self.bags[bags], **parts)

    def refitted(self, training: Array) -> BagData:
        """All the bags, with the vocabulary or fill values that the ``training`` ones alone give."""
        return self if self.refit is None else replace(self, bags=self.refit(training))

    def training_part(self, chosen: Array) -> BagData:
        """Some of the bags, with all that a fit takes of them."""

        def part(values: Array | None) -> Array | None:
            return None if values is None else np.asarray(values)[chosen]

        return BagData(
            self.bags[chosen],
            part(self.y),
            self.bag_ids[chosen],
            self.label_names,
            part(self.groups),
            sample_weight=part(self.sample_weight),
            task=self.task,
            covariates=rows_of(self.covariates, chosen),
            classes=self.classes,
        )

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the instances, their grouping, the labels and any covariates."""
        if isinstance(self.bags, LazyBags) and not self.bags.is_loaded:
            digest = hashlib.sha256(self.bags.digest.encode())
        else:
            digest = hashlib.sha256(repr((self.bags.instances.shape, self.bags.dtype.str)).encode())
            for array in (self.bags.instances, self.bags.offsets):
                digest.update(np.ascontiguousarray(array).data)
        digest.update(repr(None if self.y is None else self.y.tolist()).encode())
        if self.covariates is not None:
            digest.update(self.covariates.to_csv(index=False).encode(errors="replace"))
        return digest.hexdigest()


def _refit_part(refit: Callable[[Array], AnyBags], bags: Array, training: Array) -> AnyBags:
    return refit(bags[training])[bags]


def with_defaults_from(
    bags: BagData | BagsLike, y: Any, groups: Any = None, sample_weight: Any = None
) -> tuple[BagsLike, Any, Any, Any]:
    """Bags, labels, groups and weights, where a data set supplies those that were not given."""
    if not isinstance(bags, BagData):
        return reiterable(bags), list(y) if isinstance(y, Iterator) else y, groups, sample_weight
    return (
        bags.bags,
        bags.named_y if y is None else y,
        bags.groups if groups is None else groups,
        bags.sample_weight if sample_weight is None else sample_weight,
    )


def fit_arguments(
    bags: BagData | BagsLike, y: Any, groups: Any, sample_weight: Any
) -> tuple[BagsLike, Any, Any, Any]:
    """The four arguments of ``fit``, without the test bags of a fixed split."""
    bags_given, *per_bag = with_defaults_from(bags, y, groups, sample_weight)
    if isinstance(bags, BagData) and bags.is_test is not None:
        warnings.warn(
            f"The data has a fixed split, so its {bags.is_test.sum():,} test bags are not trained on. "
            "To train on all, fit on data.bags and data.y.",
            stacklevel=3,
        )
        bags_given, per_bag = bags_given[~bags.is_test], [_rows(each, ~bags.is_test) for each in per_bag]
    y, groups, sample_weight = per_bag
    return bags_given, y, groups, sample_weight


def training_covariates(bags: BagData | BagsLike, covariates: Any) -> Any:
    """Those that ``fit`` was given, or else a data set's own; without the test bags of a fixed split."""
    if not isinstance(bags, BagData):
        return covariates
    table = check_covariates(bags.covariates if covariates is None else covariates, len(bags.bags))
    return table if bags.is_test is None else rows_of(table, ~bags.is_test)


def _rows(values: Any, mask: Array) -> Any:
    if values is None or np.isscalar(values):
        return values
    values = values if hasattr(values, "shape") else np.asarray(values)
    if values.shape[0] != len(mask):
        raise InputError(f"There are {len(mask)} bags, the test bags included, but {values.shape[0]} values.")
    return values[mask]


def truth_for(bags: BagData | BagsLike, y: Any, trained_names: tuple[str, ...] | None) -> Any:
    """For ``score``: the given labels or the data set's, with named columns in the order of training."""
    y = bags.named_y if y is None and isinstance(bags, BagData) else y
    if trained_names is None or not hasattr(y, "columns") or len(trained_names) == len(y.columns) == 1:
        return y
    given = list(map(str, y.columns))
    if absent := [name for name in trained_names if name not in given]:
        raise InputError(f"y lacks the columns {listed(absent)}. It has {listed(given)}.")
    return y.iloc[:, [given.index(name) for name in trained_names]]
