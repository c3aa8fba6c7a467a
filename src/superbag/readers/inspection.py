"""What a data set holds, and what in it would spoil a model or flatter its scores."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.continuous_targets import ContinuousTargets
from superbag.core.copies import with_copies_joined, with_near_copies_joined
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.grade_targets import GradeTargets
from superbag.core.groups import Groups
from superbag.core.lazy_bags import AnyBags, LazyBags, sample_of
from superbag.core.residue import residue_columns
from superbag.core.survival_targets import SurvivalTargets
from superbag.core.targets import ClassTargets, Targets, encode_labels
from superbag.tasks import targets_of

_FEW_BAGS = 5  # fewer than one for each fold
_MOST_LISTED_CLASSES = 30
_ENOUGH_FOR_PATTERNS = 20  # below this many bags, most may have their own class by chance


def describe(data: BagData) -> list[str]:
    """Lines on the bags, their features and their labels."""
    bags, sizes = data.bags, data.bags.sizes
    lines = [
        f"Bags: {len(bags):,} ({listed(data.bag_ids, 3)})",
        f"Instances: {bags.n_instances:,} ({sizes.min():,} to {sizes.max():,} a bag, "
        f"median {np.median(sizes):g})",
        f"Features: {bags.n_features:,}" + (f" ({listed(bags.feature_names)})" if bags.feature_names else ""),
    ]
    if data.coordinates is not None:
        placed = sum(
            any(slide.has_coordinates for slide, _ in data.slides_of(bag)) for bag in range(len(bags))
        )
        lines.append(f"Coordinates: in {placed:,} bags")
    if data.groups is not None:
        lines.append(f"Groups: {len(set(data.groups)):,}")
    if data.is_test is not None:
        lines.append(
            f"Fixed split: {(~data.is_test).sum():,} training bags, {data.is_test.sum():,} test bags"
        )
    if data.covariates is not None:
        lines += [f"Covariates: {data.covariates.shape[1]:,}", *_covariate_lines(data.covariates)]
    if data.y is None:
        return [*lines, "Labels: none"]
    if isinstance(targets := targets_of(data), ContinuousTargets):
        return [*lines, *_target_lines(targets)]
    if isinstance(targets, SurvivalTargets):
        times, count = targets.times, targets.events.sum()
        follow_up = f"Times: {times.min():.4g} to {times.max():.4g}, median {np.median(times):.4g}"
        return [
            *lines,
            follow_up,
            f"Events: {count:,} ({count / len(times):.0%}); censored: {len(times) - count:,}",
        ]
    if isinstance(targets, GradeTargets):
        counts = zip(targets.classes, targets.strata.sum(axis=0), strict=True)
        by_grade = [f"  {grade}: {count:,} bags ({count / len(bags):.0%})" for grade, count in counts]
        return [*lines, f"Grades, from the lowest: {len(by_grade)}", *by_grade]
    names, Y = _classes(data)
    counts = Y.sum(axis=0)
    lines.append(
        f"Classes: {len(names):,}"
        if data.y.ndim == 1
        else f"Labels: {len(names):,} ({counts.sum() / len(Y):.2f} a bag)"
    )
    for k in np.argsort(-counts, kind="stable")[:_MOST_LISTED_CLASSES]:
        untested = pd.isna(targets.truth[:, k]).sum()
        line = f"  {names[k]}: {counts[k]:,} bags ({counts[k] / max(len(Y) - untested, 1):.0%})"
        lines.append(f"{line}; {untested:,} untested" if untested else line)
    if len(names) > _MOST_LISTED_CLASSES:
        lines.append(f"  and {len(names) - _MOST_LISTED_CLASSES:,} more")
    return lines


def _covariate_lines(covariates: pd.DataFrame) -> Iterator[str]:
    for name, cells in covariates.items():
        known = cells.dropna()
        if known.empty or cells.dtype.kind != "f":
            values = f"{known.nunique():,} categories ({listed(known.value_counts().index, 5)})"
        else:
            values = f"{known.min():.4g} to {known.max():.4g}"
        yield f"  {name}: {values}" + (f"; {cells.isna().sum():,} missing" if len(known) < len(cells) else "")


def _target_lines(targets: ContinuousTargets) -> Iterator[str]:
    for column, values in enumerate(targets.values.T):
        called, known = targets.called(column), values[~np.isnan(values)]
        spread = (
            f"{known.min():.4g} to {known.max():.4g}, median {np.median(known):.4g}, " if len(known) else ""
        )
        yield f"{called[0].upper()}{called[1:]}: {spread}in {len(known):,} bags"


def _target_problems(targets: Targets) -> list[str]:
    try:
        targets.check_vary()
    except InputError as error:
        return [str(error)]
    return targets.lopsided() if isinstance(targets, ContinuousTargets) else []


def find_problems(data: BagData) -> list[str]:
    """A sentence for each problem."""
    problems = [*_repeated_rows(data), *data.findings, *_groups_on_both_sides(data)]
    if data.molecules is None:  # of a fingerprint, many columns are always empty
        problems += _useless_features(data.bags)
    problems += [f"Left out {item}: {reason}" for item, reason in data.left_out.items()]
    if data.y is None:
        return problems
    targets = targets_of(data)
    of_targets = _label_problems(data) if isinstance(targets, ClassTargets) else _target_problems(targets)
    return [*problems, *_near_copies(data), *of_targets]


def _classes(data: BagData) -> tuple[Array, Array]:
    assert data.y is not None
    classes, Y = encode_labels(data.y)
    return np.array(data.label_names or classes), Y


def _feature_names(bags: AnyBags, columns: Iterable[int | np.integer]) -> str:
    return listed(bags.feature_names[column] if bags.feature_names else column + 1 for column in columns)


def _digest(values: Array) -> bytes:
    return hashlib.blake2b((values + 0.0).tobytes(), digest_size=16).digest()  # adding 0 makes -0 into 0


def _equal_sets(keys: Iterable[object]) -> list[list[int]]:
    """The positions of each key that occurs more than once."""
    positions = defaultdict(list)
    for position, key in enumerate(keys):
        positions[key].append(position)
    return [found for found in positions.values() if len(found) > 1]


def _contents_and_repeats(bags: AnyBags) -> tuple[Iterable[object], Array]:
    """For each bag, a key that its copies share, and how many of its instances repeat earlier ones.

    Of lazy bags, only repeats within a bag are known.
    """
    if isinstance(bags, LazyBags):
        return bags.bag_digests.tolist(), bags.repeats
    codes, _ = pd.factorize(np.fromiter(map(_digest, bags.instances), object))
    is_repeat = pd.Series(codes).duplicated().to_numpy()
    return (np.sort(part).tobytes() for part in bags.split(codes)), bags.sum(is_repeat.astype(int))


def _repeated_rows(data: BagData) -> Iterator[str]:
    bags = data.bags
    contents, repeats = _contents_and_repeats(bags)
    if copies := _equal_sets(contents):
        yield (
            f"Duplicate bags: {sum(len(equal) - 1 for equal in copies):,}, such as "
            f"{listed(data.bag_ids[copies[0]])}. They count once, and are held out together."
        )
    labels = pd.DataFrame(data.y)
    if data.y is not None and (
        torn := [equal for equal in copies if (labels.iloc[equal].nunique() > 1).any()]
    ):
        yield f"Identical bags have different labels, such as {listed(data.bag_ids[torn[0]])}."
    if repeats.any():
        first = data.bag_ids[np.flatnonzero(repeats)[0]]
        yield f"Duplicate instances: {repeats.sum():,}, the first in bag {listed([first])}."
    if bags.sizes.max() == 1:
        yield "Every bag has one instance. Check that the bag column names bags, not rows."


def _groups_on_both_sides(data: BagData) -> Iterator[str]:
    if data.is_test is None or data.groups is None:
        return
    if len(both := np.intersect1d(data.groups[data.is_test], data.groups[~data.is_test])):
        yield (
            f"{len(both):,} group(s) have bags on both sides of the split, so their test bags are not "
            f"scored: {listed(both, 5)}."
        )


def _near_copies(data: BagData) -> Iterator[str]:
    groups = with_copies_joined(Groups.checked(data.groups, len(data.bags)), data.bags)
    joined = with_near_copies_joined(
        groups, data.bags, targets_of(data).strata, were_given=data.groups is not None
    )
    if joined.count < groups.count:
        firsts = joined.firsts[joined.of]
        copy = np.argmax(groups.of != groups.of[firsts])
        yield (
            f"Many bags are near copies of others, such as {listed(data.bag_ids[[firsts[copy], copy]])}. "
            "They are held out together. To say yourself which do, give --groups."
        )


def _useless_features(bags: AnyBags) -> Iterator[str]:
    instances = sample_of(bags).instances
    if isinstance(bags, LazyBags):  # a rare value may be missing from the sample, but not from the extremes
        instances = np.vstack([instances, *bags.outline])
    varies = np.ptp(instances, axis=0) > 0
    if not varies.all():
        yield f"Constant features: {(~varies).sum():,} ({_feature_names(bags, np.flatnonzero(~varies))})."
    if len(residue := residue_columns(sample_of(bags), None)):
        yield f"Features that vary by rounding alone, and count as constant: {_feature_names(bags, residue)}."
    columns = np.flatnonzero(varies)
    if copies := _equal_sets(_digest(instances[:, column]) for column in columns):
        yield (
            f"Duplicate features: {sum(len(equal) - 1 for equal in copies):,}, such as "
            f"{_feature_names(bags, columns[copies[0]])}."
        )


def _label_problems(data: BagData) -> Iterator[str]:
    names, Y = _classes(data)
    counts = Y.sum(axis=0)
    if (Y[0] == Y).all():
        yield "Every bag has the same label, so there is nothing to learn."
        return
    if data.y is not None and data.y.ndim == 1 and len(Y) >= _ENOUGH_FOR_PATTERNS and 2 * len(names) > len(Y):
        yield (
            "Nearly every bag has its own class. Measurements or ids cannot be learned as classes. "
            "For measurements, give task='regression'."
        )
    if (rare := counts < _FEW_BAGS).any():
        yield f"Classes with fewer than {_FEW_BAGS} bags, too few to score reliably: {listed(names[rare])}."
    if not pd.isna(data.y).any() and (bare := (~Y.any(axis=1)).sum()):
        yield f"Bags with no label: {bare:,}, such as {listed(data.bag_ids[~Y.any(axis=1)][:3])}."
