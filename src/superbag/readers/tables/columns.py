"""What each column of a long table is for."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.core.spelling import name_key
from superbag.readers.options import Names, ReadOptions, as_names
from superbag.readers.splits import obvious_split_column
from superbag.readers.tables.table import Table

BAG_NAMES = ("bag", "bag_id", "bag_name")
LABEL_NAMES = ("label", "labels", "class", "bag_label")
SMILES_NAMES = ("smiles", "canonical_smiles", "isomeric_smiles")
_MOLECULE_NAMES = ("id", "molecule_id", "compound_id", "molecule_chembl_id", "chembl_id", "name", "title")
SMILES_NAME_LABEL = 3  # the columns of a table of molecules that has no header
_SCAFFOLD = "scaffold"  # as a group column that a table of molecules lacks, it is computed
_INSTANCE_WORDS = ("instance", "inst", "tile", "patch")
_INSTANCE_NAMES = (
    "instance",
    *(f"{word}_{end}" for word in _INSTANCE_WORDS for end in ("id", "name", "number", "no", "index", "idx")),
)
_INSTANCE_LABEL_NAMES = tuple(f"{word}_{end}" for word in _INSTANCE_WORDS for end in ("label", "class"))
# Ids and labels that were not chosen would still give the answer away as features.
NEVER_FEATURES = (*BAG_NAMES, *LABEL_NAMES, *_INSTANCE_NAMES, *_INSTANCE_LABEL_NAMES)
_UNNAMED = re.compile(r"(Unnamed: \d+)?")


@dataclass(frozen=True)
class Defaults:
    """The columns that a format's own convention gives, where no option names them."""

    bag: int | None = None
    labels: Sequence[int] = ()
    instance: int | None = None
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of features that are words


@dataclass(frozen=True)
class Roles:
    bag: int | None
    labels: list[int]
    group: int | None
    weight: int | None
    instance: int | None
    text: int | None
    features: list[int]
    feature_names: tuple[str, ...] | None
    recipe: dict[str, Any]
    split: int | None = None
    coordinates: Sequence[int] = ()
    smiles: int | None = None
    groups_by_scaffold: bool = False


def named_columns(table: Table, names: Names, option: str) -> list[int]:
    return list(dict.fromkeys(table.require(name, option) for name in as_names(names)))


def obvious_column(table: Table, names: Sequence[str], option: str) -> list[int]:
    """The one column that has one of the usual names, if any has."""
    found = table.find_all(names)
    if len(found) > 1:
        raise InputError(f"Say which of {listed(table.names[c] for c in found)} is meant, with {option}=.")
    return found


def assign_roles(table: Table, options: ReadOptions, defaults: Defaults) -> Roles:
    """An option comes first, then the recipe, then a usual name, then the format's convention."""
    recipe = options.remembered("columns")
    if not table.has_header:
        defaults = _headerless_defaults(table, options, recipe)
    known = recipe if recipe.get("has_header") == table.has_header else {}
    if not table.has_header and len(table.names) != known.get("width"):
        known = {}  # numbered columns move when one is left out
    taken: dict[int, str] = {}

    def claim(option: str) -> list[int]:
        names = getattr(options, option)
        may_lack = option in ("label_columns", "split_column") and not options.labelled
        may_lack |= option == "ignore_columns" and options.label_file is not None  # it may be one of theirs
        columns = table.find_all(as_names(names)) if may_lack else named_columns(table, names, option)
        for column in columns:
            if taken.setdefault(column, option) != option:
                raise InputError(f"{taken[column]}= and {option}= both name {table.names[column]!r}.")
        return columns

    def infer(option: str, usual: Sequence[str] = (), default: Sequence[int | None] = ()) -> list[int]:
        free = [name for name in usual if table.find(name) not in taken]
        columns = table.find_all(known.get(option, ())) or obvious_column(table, free, option) or default
        untaken = [column for column in columns if column is not None and column not in taken]
        taken.update(dict.fromkeys(untaken, option))
        return untaken

    bag, labels, text, ignored = map(claim, ("bag_column", "label_columns", "text_column", "ignore_columns"))
    weight, smiles = claim("weight_column"), claim("smiles_column")
    spare_weight = infer("weight_column")
    ignored += infer("ignore_columns")
    text = text or infer("text_column")
    is_chemical = bool(smiles or recipe.get("smiles_column"))
    is_bag_named = bool(bag)
    bag = bag or infer("bag_column", BAG_NAMES, [defaults.bag])
    if not smiles and not text and (is_chemical or not (bag or recipe)):
        smiles = infer("smiles_column", SMILES_NAMES)
    labels = labels or infer(
        "label_columns", LABEL_NAMES if len(defaults.labels) < 2 else (), defaults.labels
    )
    by_scaffold = bool(smiles) and _wants_scaffolds(table, options)
    group = [] if by_scaffold else named_columns(table, options.group_column, "group_column")
    spare_group = infer("group_column")
    if options.labelled or options.remembered("merged"):  # bags to predict need no groups
        group = group or spare_group
    coordinates = claim("coordinate_columns") or infer("coordinate_columns")
    if options.coordinate_columns and len(coordinates) != 2:
        raise InputError("coordinate_columns= must name two columns, x and y.")
    split = claim("split_column") or infer("split_column", default=[obvious_split_column(table)])
    instance = [c for c in [*table.find_all(_INSTANCE_NAMES), defaults.instance] if c is not None]
    if smiles:
        bag = bag or _molecule_names(table, taken)
    elif is_chemical:
        raise InputError(f"Name the SMILES with smiles_column=. The columns are {listed(table.names, 12)}.")
    if not bag and not text and not smiles:
        raise InputError(
            f"Name the column that says which bag a row is in, with bag_column=. "
            f"The columns are {listed(table.names, 12)}."
        )
    if not labels and options.labelled and options.label_file is None:
        raise InputError(
            "Name the labels with label_columns=, or give a label_file=. "
            f"The columns are {listed(table.names, 12)}."
        )
    if not text and recipe.get("text_column"):
        raise InputError(
            f"It lacks the column {recipe['text_column'][0]!r}. Name the text with text_column=."
        )
    spare = {*taken, *group, *instance, *table.find_all(NEVER_FEATURES)}
    spare.update(defaults.labels if table.has_header else ())
    features, names = ([], None) if text or smiles else feature_columns(table, spare, recipe.get("features"))
    chosen = {
        "bag_column": bag if is_bag_named or not smiles else [],  # names need not tell new molecules apart
        "label_columns": labels,
        "ignore_columns": ignored,
        "group_column": group or spare_group,
        "text_column": text,
    }
    rarer = {
        "weight_column": weight or spare_weight,
        "split_column": split,
        "coordinate_columns": coordinates,
        "smiles_column": smiles,
    }
    chosen |= {option: columns for option, columns in rarer.items() if columns}
    new_recipe = {option: [table.names[column] for column in columns] for option, columns in chosen.items()}
    return Roles(
        bag=next(iter(bag), None),
        labels=labels,
        group=next(iter(group), None),
        weight=next(iter(weight), None),
        instance=next(iter(instance), None),
        text=next(iter(text), None),
        features=features,
        feature_names=names,
        recipe={
            **new_recipe,
            "features": names and list(names),
            "n_features": len(features),
            "has_header": table.has_header,
            "width": len(table.names),
        },
        split=next(iter(split), None),
        coordinates=coordinates if len(coordinates) == 2 else (),
        smiles=next(iter(smiles), None),
        groups_by_scaffold=by_scaffold,
    )


def _wants_scaffolds(table: Table, options: ReadOptions) -> bool:
    if options.group_column is None:
        return options.labelled and bool(options.remembered("scaffolds"))
    return name_key(str(options.group_column)) == _SCAFFOLD and table.find(_SCAFFOLD) is None


def _molecule_names(table: Table, taken: Collection[int]) -> list[int]:
    """A usual column that gives each row a name of its own. Without one, the rows are numbered."""
    for column in table.find_all(_MOLECULE_NAMES if table.has_header else ["2"]):
        if column not in taken and len(set(table.texts(column)) - {""}) == len(table.lines):
            return [column]
    return []


def _headerless_defaults(table: Table, options: ReadOptions, recipe: dict[str, Any]) -> Defaults:
    if options.smiles_column is not None or recipe.get("smiles_column"):
        return Defaults(
            labels=[2] if len(table.names) == SMILES_NAME_LABEL and options.label_file is None else []
        )
    lacks_labels = not options.labelled and len(table.names) - 1 == recipe.get("n_features")
    if options.label_file is not None or lacks_labels:
        return Defaults(bag=0)
    return Defaults(bag=1, labels=[0]) if len(table.names) > 1 else Defaults()


def feature_columns(
    table: Table, spare: set[int], expected: list[str] | None
) -> tuple[list[int], tuple[str, ...] | None]:
    if expected and table.has_header:
        if absent := [name for name in expected if table.find(name) is None]:
            raise InputError(f"It lacks feature columns that the model was trained on: {listed(absent)}.")
        features = table.find_all(expected)
        if len(features) < len(expected):
            raise InputError(
                "Some of the model's features differ only in case or spacing: spell all exactly."
            )
        return features, tuple(expected)
    features = [column for column in range(len(table.names)) if column not in spare]
    if features[:1] == [0] and _UNNAMED.fullmatch(table.names[0]):
        features.pop(0)  # the row numbers that pandas and R write
    if not features:
        raise InputError("It has no feature columns.")
    for column in features:
        if not table.names[column]:
            raise InputError(f"Column {column + 1} has values but no name. Name it, or remove it.")
        table.find(table.names[column])  # refuses a repeated name
    return features, tuple(table.names[column] for column in features) if table.has_header else None
