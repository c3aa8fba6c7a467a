"""What every reader does last, once it has bags and labels."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.grade_targets import GradeTargets
from superbag.core.groups import Groups
from superbag.core.lazy_bags import LazyBags, sample_of
from superbag.core.lazy_rows import LazyRows
from superbag.core.sentinels import find_sentinels
from superbag.core.targets import NOT
from superbag.readers import covariates
from superbag.readers.bag_columns import with_groups
from superbag.readers.feature_roles import feature_names
from superbag.readers.imputation import complete
from superbag.readers.label_files import label_file_recipe
from superbag.readers.leaks import confounders, refuse_ungrouped_patients, telling_features
from superbag.readers.options import ReadOptions, as_names
from superbag.readers.plan import DATA, NO_OTHER_ROLE, SPLIT_FILE, Role
from superbag.readers.splits import with_split_file
from superbag.readers.table_plans import table_recipe
from superbag.tasks import ORDINAL, SURVIVAL

_MOST_LISTED = 20


def finish(data: BagData, options: ReadOptions) -> BagData:
    plan = options.plan
    if options.has_numeric_targets:
        data = _as_measured(data, options)
    elif options.task == ORDINAL:
        data = _as_graded(data, options)
    elif options.labelled and not options.recipe:
        data = _with_lone_label_as_classes(data)
    if not plan.names(SPLIT_FILE, Role.SPLIT):  # a folder's reader matches it by the bags' paths
        data = with_split_file(data, options)
    if options.skip_bad:
        data = _without_damaged_bags(data, options)
    data = covariates.with_checked_covariates(data, options)
    data = with_groups(replace(data, is_test=None) if options.split_column is False else data, options)
    if options.merge_groups or options.remembered("merged"):
        data = _merged(data, options)
    if data.is_test is not None and data.documents is not None and data.refit is not None:
        bags = data.refit(np.flatnonzero(~data.is_test))  # test bags have no say in the vocabulary
        data = replace(data, bags=bags, recipe={**data.recipe, "vocabulary": list(bags.feature_names or ())})
    if options.left_out:
        reasons = [f"{item}: {reason}" for item, reason in options.left_out.items()]
        more = ["`superbag inspect` lists the rest."] if len(reasons) > _MOST_LISTED else []
        warnings.warn(
            "\n".join([f"Left out {len(reasons):,} item(s).", *reasons[:_MOST_LISTED], *more]), stacklevel=2
        )
    data = complete(replace(data, left_out=dict(options.left_out)), options)
    data = replace(data, recipe=_recipe(data, options), notes=tuple(plan.notes))
    return data if options.recipe is not None else _with_findings(data, options)


def _with_findings(data: BagData, options: ReadOptions) -> BagData:
    findings, sites = list(options.plan.findings), None
    if "kind" not in data.recipe:  # superbag did not extract the features itself
        names = feature_names(data, options.plan)
        findings += [
            f"The value {value:g} repeats far from all others in {listed(names[c] for c in columns)}. "
            "If it is a code for a missing value, empty those cells and give impute=."
            for value, columns in find_sentinels(sample_of(data.bags).instances).items()
        ]
        findings += telling_features(data, names) if options.labelled else ()
    if options.labelled and data.y is not None:
        if options.task == SURVIVAL and data.groups is None and options.group_column is not False:
            refuse_ungrouped_patients(data)
        spare = {name: values for (_, name), values in options.plan.spare.items() if name}
        sentences, sites = confounders(data, {} if "merged" in data.recipe else spare)
        findings += sentences
        if options.has_numeric_targets:
            numbers = data.y[:, 0] if options.task == SURVIVAL else data.y
            codes = find_sentinels(numbers[np.isfinite(numbers), None])
            findings += [
                f"The target {code:g} repeats far from all others. It may mark a missing one."
                for code in codes
            ]
    notes = [
        f"Not used: {listed(step['names'])}, as {step['reason']}."
        for step in data.recipe["plan"]
        if (step["place"], step["role"]) == (DATA, Role.UNUSED) and step["reason"] != NO_OTHER_ROLE
    ]
    return replace(data, notes=(*data.notes, *notes), findings=tuple(findings), sites=sites)


def _recipe(data: BagData, options: ReadOptions) -> dict[str, Any]:
    """The plan with its reasons, and the names by which the readers follow it."""
    plan = options.plan
    parts = {"columns": table_recipe, "label_file": label_file_recipe}
    recipe = (
        data.recipe | plan.recipe | {part: make(plan) for part, make in parts.items() if part in plan.recipe}
    )
    if kept := as_names(options.keep_labels):
        recipe["keep_labels"] = kept
    if "bag_tables" in recipe:
        recipe["bag_tables"] = {"features": data.bags.feature_names and list(data.bags.feature_names)}
    return recipe | {"plan": plan.as_json()}


def _as_measured(data: BagData, options: ReadOptions) -> BagData:
    has_classes = data.y is not None and data.y.dtype.kind != "f"
    if has_classes and options.labelled:
        raise InputError(
            f"Its folders or annotations give classes. A {options.task} task needs a label_file= of numbers."
        )
    data = replace(data, y=None, label_names=None) if has_classes else data
    return replace(data, task=options.task, recipe={**data.recipe, "task": options.task})


def _as_graded(data: BagData, options: ReadOptions) -> BagData:
    """The labels take the spelling of their grades. Those of bags to predict need be none."""
    classes = options.classes or (options.recipe or {}).get("classes")
    recipe = data.recipe | {"task": ORDINAL}
    if data.y is None or not options.labelled:
        return replace(data, y=None, label_names=None, task=ORDINAL, recipe=recipe)
    grades = GradeTargets.checked(data.y, len(data.y), classes)
    order = grades.classes.tolist()
    return replace(
        data, y=grades.labels, classes=tuple(order), task=ORDINAL, recipe=recipe | {"classes": order}
    )


def _with_lone_label_as_classes(data: BagData) -> BagData:
    """Lists in which only one label ever occurs make two classes, such as "cat" and "not cat"."""
    if data.y is None or data.label_names is None or len(data.label_names) > 1:
        return data
    (name,) = data.label_names
    return replace(data, y=np.where(data.y[:, 0], name, NOT + name), label_names=None)


def _without_damaged_bags(data: BagData, options: ReadOptions) -> BagData:
    will_fill = options.impute or options.remembered("imputation")
    bags = data.bags.outline if isinstance(data.bags, LazyBags) else data.bags
    is_damaged = np.array([(np.isinf(bag) if will_fill else ~np.isfinite(bag)).any() for bag in bags])
    options.leave_out(data.bag_ids[is_damaged], "It holds a missing or infinite value.", "")
    options.check_some_are_left((~is_damaged).sum())
    return data.subset(~is_damaged)


def _unlike_their_first(values: Array, groups: Groups) -> Array:
    """The bags that differ from the first of their group. Two missing values are alike."""
    firsts = values[groups.firsts[groups.of]]
    return np.nonzero((values != firsts) & ~(pd.isna(values) & pd.isna(firsts)))[0]


def _merged(data: BagData, options: ReadOptions) -> BagData:
    """A bag for each group, whose instances are named after the bags that they were in."""
    if data.images is not None or data.documents is not None or data.molecules is not None:
        raise InputError(
            "merge_groups= is for feature files and tables, not for pictures or documents, nor molecules."
        )
    if data.groups is None:
        if options.merge_groups:
            raise InputError("merge_groups= needs groups: give group_column=, or a label file by patient.")
        warnings.warn(
            "The model was trained on merged groups, but these bags have no groups and are taken singly. "
            "Give group_column=, or a label file by patient.",
            stacklevel=2,
        )
        return data
    groups = Groups.named(data.groups)
    for values, what in (
        (data.y, "label"),
        (data.sample_weight, "weight"),
        (data.is_test, "side of the split"),
    ):
        if values is not None and len(torn := _unlike_their_first(values, groups)):
            raise InputError(
                f"The bags of group {listed(np.unique(data.groups[torn]), 3)} differ in their {what}."
            )
    order = np.argsort(groups.of, kind="stable")
    ordered, members = data.subset(order), np.split(order, np.cumsum(groups.sizes)[:-1])
    bag_ids, names = (
        data.groups[groups.firsts],
        LazyRows(partial(_named_after_bag, ordered), ordered.bags.sizes),
    )
    merged = replace(
        data.subset(groups.firsts),
        bag_ids=bag_ids,
        instance_labels=ordered.instance_labels,
        instance_classes=ordered.instance_classes,
        covariates=covariates.of_groups(data.covariates, groups, pd.Index(bag_ids)),
        coordinates=ordered.coordinates,
        annotations=ordered.annotations,
        slides=tuple(tuple(slide for bag in own for slide, _ in data.slides_of(bag)) for own in members),
        recipe={**data.recipe, "merged": {"by": "group"}},
    )
    if isinstance(data.bags, LazyBags):
        lazy: dict[str, Any] = {"bags": data.bags.joined(members, bag_ids.tolist()), "instance_names": names}
        return replace(merged, **lazy)
    sizes = np.bincount(groups.of, data.bags.sizes).astype(int)
    bags = Bags.from_sizes(ordered.bags.instances, sizes, data.bags.feature_names)
    return replace(merged, bags=bags, instance_names=np.asarray(names))


def _named_after_bag(data: BagData, bag: int) -> Array:
    bag_id, (start, stop) = str(data.bag_ids[bag]), data.bags.offsets[bag : bag + 2]
    if data.instance_names is None:
        return np.full(stop - start, bag_id)
    return f"{bag_id} " + data.instance_names[start:stop]
