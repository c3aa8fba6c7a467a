"""Labels from a table of their own, with a row per bag or per patient; or from a folder of arrays."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import blaming, decoding, listed
from superbag.core.spelling import name_key
from superbag.readers import known_names
from superbag.readers.bag_columns import NO_GROUPS, bag_fields, with_fields
from superbag.readers.columns import Columns, note_patients, optional_roles, remembered_columns
from superbag.readers.covariates import follow_covariates
from superbag.readers.grouping import Grouping
from superbag.readers.id_matching import Match, Matcher, best_match, report_match
from superbag.readers.labels import is_flag_column
from superbag.readers.options import SKIP_ADVICE, ReadOptions, as_names
from superbag.readers.plan import LABEL_FILE, USUAL_NAME, Plan, Role
from superbag.readers.splits import NO_SPLIT, TEST, TRAIN, VALIDATION, follow_split_name, with_sides_in_rows
from superbag.readers.survival import follow_outcome_names
from superbag.readers.tables.headers import HEAD_ROWS, named_header
from superbag.readers.tables.sources import frame_table, load_table
from superbag.readers.tables.table import LIST_JOINER, Row, Table

_HEADER_NAMES = (
    *known_names.ID_NAMES,
    *known_names.LABEL_NAMES,
    "patient_id",
    "case_id",
    "sample_id",
    "train_label",
)
_PLURALS = ("labels", "classes", "tags", "categories")
_REMEMBERED = (Role.LABEL, Role.SPLIT, Role.LEFT_OUT, Role.GROUP)
_LETTERS_AND_DIGITS = re.compile(r"[^\W\d_]|[1-9]\d*")


def with_label_file(data: BagData, options: ReadOptions) -> BagData:
    """``data`` with the labels, and any groups, weights and split, of ``options.label_file``."""
    if options.label_file is None:
        return data
    return with_fields(data, label_file_fields(data.bag_ids.tolist(), options), options)


def label_file_fields(
    bag_ids: list[str],
    options: ReadOptions,
    files: Sequence[Path] | None = None,
    key: str | int | None = None,
) -> dict[str, Any]:
    """What the label file says of the bags, for ``with_fields``. ``key`` names the data's bag column."""
    path = Path(str(options.label_file))
    matcher = Matcher(bag_ids, files)
    recipe = options.remembered("label_file")
    if options.label_separator is None:
        options = replace(options, label_separator=recipe.get("label_separator"))
    with blaming(f"label file {path}"):
        table = _load(matcher, options, key)
        columns = Columns(table, options.plan, LABEL_FILE)
        columns.follow_options(
            options, [Role.LABEL, Role.WEIGHT, Role.SPLIT], may_lack=optional_roles(options)
        )
        match = _find_ids(columns, matcher, options, key)
        _check_every_bag_has_a_row(table, match, bag_ids, options)
        grouping = matcher.keep_rows(columns, match)
        follow_covariates(columns, options)
        ignored = table.find_all(as_names(options.ignore_columns))
        columns.give(ignored, Role.LEFT_OUT, "ignore_columns= names it")
        columns.follow_options(options, [Role.GROUP])
        columns.follow_recipe(recipe if table.has_header else {}, _REMEMBERED)
        follow_split_name(columns, options)
        _follow_split_words(columns, options)
        follow_outcome_names(columns, options)
        columns.follow_name(Role.LABEL, known_names.LABELS)
        if len(columns.free()) > 1 or columns[Role.LABEL]:  # alone, "animal" is the label
            note_patients(columns, grouping, options)
        _find_labels(columns, options)
        fields = bag_fields(columns, grouping, options)
        if match.is_by_start and not columns[Role.GROUP]:
            fields["groups"] = _groups_by_id(columns, grouping, options)[
                np.isin(grouping.bag_ids, fields["bag_ids"])
            ]
    report_match(table, match, path)
    options.plan.recipe["label_file"] = {
        "has_header": table.has_header,
        "label_separator": options.label_separator,
    }
    return {"y": None, "label_names": None} | fields


def label_file_recipe(plan: Plan) -> dict[str, Any]:
    layout = plan.recipe["label_file"]
    names = remembered_columns(plan, LABEL_FILE, _REMEMBERED if layout["has_header"] else ())
    return names | (
        {} if layout["label_separator"] is None else {"label_separator": layout["label_separator"]}
    )


def count_named(bag_ids: list[str], options: ReadOptions) -> int:
    """How many of these ids the label file holds."""
    matcher = Matcher(bag_ids)
    with blaming(f"label file {options.label_file}"):
        table = _load(matcher, options)
    return max(len(set(map(matcher.find, table.texts(column))) - {-1}) for column in range(len(table.names)))


def _find_ids(columns: Columns, matcher: Matcher, options: ReadOptions, key: str | int | None) -> Match:
    table = columns.table
    named = table.require(as_names(options.bag_column), "bag_column")
    shared = table.find_all(as_names(key)) if table.has_header else []
    usual = (
        table.find_all(known_names.BAG_NAMES)
        or table.find_all(known_names.ID_NAMES)
        or [*columns.free(known_names.SLIDES), 0]
    )
    match = best_match(columns, matcher, named or shared or usual)
    if named and match.column != named[0]:  # the user named the patients
        by_patient = matcher.match(table.texts(named[0]), named[0])
        match = max(match._replace(is_by_start=True), by_patient, key=lambda each: each.n_bags)
    how = "its ids start the bags' names" if match.is_by_start else "its ids match the bags"
    columns.give(named or [match.column], Role.BAG, how, again=True)
    columns.give([match.column], Role.UNUSED, "it names the bags")
    return match


def _follow_split_words(columns: Columns, options: ReadOptions) -> None:
    """A column "dataset" more often names the study, so it gives the split only in the plainest words."""
    if columns[Role.SPLIT] or options.split_column is not None or options.split_file is not None:
        return
    for column in columns.free(known_names.PERHAPS_SPLITS)[:1]:
        words = {word.lower() for word in columns.table.texts(column)}
        if {TRAIN, TEST} <= words <= {TRAIN, TEST, VALIDATION, "val"}:
            columns.give([column], Role.SPLIT, "it holds train and test")
            if options.is_training_data:
                options.plan.notes.append(
                    f"Column {columns.table.names[column]!r} fixes the split. {NO_SPLIT}"
                )


def _groups_by_id(columns: Columns, grouping: Grouping, options: ReadOptions) -> Array:
    """The bags that one id stands for. ``with_groups`` may find that several such ids are of one patient."""
    (column,) = columns[Role.BAG]
    name, groups = columns.table.names[column], grouping.groups(columns.table, column)
    if column in columns.table.matching(known_names.PATIENTS):
        options.plan.patients[LABEL_FILE, name] = pd.Series(groups, grouping.bag_ids, object)
    if len(set(groups)) < len(groups) and options.group_column is None and options.is_training_data:
        options.plan.notes.append(
            f"The bags of one {name!r} in the label file are held out together. {NO_GROUPS}"
        )
    return groups


def _check_every_bag_has_a_row(table: Table, match: Match, bag_ids: list[str], options: ReadOptions) -> None:
    if not (lacking := [bag_ids[bag] for bag in np.setdiff1d(np.arange(len(bag_ids)), match.bags)]):
        return
    ids = table.texts(match.column)
    message = f"It has no row for bag {listed(lacking, 5)}. "
    message += f"Its column {table.names[match.column]!r} holds {listed(ids, 3)}."
    if not match.n_bags:
        raise InputError(f"{message} No other column matches either.")
    outlines = {tuple(_LETTERS_AND_DIGITS.findall(bag.casefold())) for bag in lacking}
    alike = [
        text
        for text in np.delete(ids, match.rows)
        if tuple(_LETTERS_AND_DIGITS.findall(text.casefold())) in outlines
    ]
    advice = (
        f"Its ids {listed(alike, 5)} are alike, but no sure match: spell them as the bags are."
        if alike
        else SKIP_ADVICE
    )
    options.leave_out(lacking, "The label file has no row for it.", message, advice)


def _find_labels(columns: Columns, options: ReadOptions) -> None:
    """Where no name gives them: the only other column, all if they hold 0 and 1, or numbered ones."""
    table = columns.table
    others = [column for column in columns.free() if table.names[column]]
    if not columns[Role.LABEL] and (len(others) == 1 or all(is_flag_column(table.texts(c)) for c in others)):
        columns.give(others, Role.LABEL, "no other column could be")
        if options.is_training_data and others and table.has_header:
            options.plan.notes.append(
                f"The labels are {listed(columns.names(others))}. To choose, give label_columns=."
            )
    if not columns[Role.LABEL]:
        columns.give(columns.free(known_names.NUMBERED_LABELS), Role.LABEL, USUAL_NAME)
    labels = columns[Role.LABEL]
    if not labels and options.labelled:  # for bags to predict, the file may give their patients alone
        raise columns.ask_for("the labels", Role.LABEL)
    if labels and table.names[labels[-1] + 1 : labels[-1] + 2] == [""]:
        raise InputError(
            f"Column {labels[-1] + 2} has values but no name. If they are further labels, call the columns "
            "label1, label2 and so on."
        )


def _load(matcher: Matcher, options: ReadOptions, key: str | int | None = None) -> Table:
    path = Path(str(options.label_file))
    named = [*as_names(options.bag_column or key), *as_names(options.label_columns)]
    named += [*as_names(options.covariate_columns), *(options.recipe or {}).get("covariates", ())]
    known = [name for name in (*named, *_HEADER_NAMES) if not name.isdigit()]
    if path.is_dir():
        return _from_arrays(path)
    if path.suffix.lower() == ".json":
        raise InputError(
            "Labels in JSON are read only as COCO annotations of pictures. Save them as a table."
        )

    def is_data(rows: list[Sequence[str]]) -> bool:
        return matcher.match([rows[0][0].strip()]).n_bags > 0

    table = load_table(path, known, is_data, options, partial(_evened, known, matcher))
    return with_sides_in_rows(table, matcher) if table.matching(r"train(ing)?labels?") else table


def _from_arrays(folder: Path) -> Table:
    """torchmil's layout: a file for each bag, with its class or a 0/1 vector."""
    labels = {}
    for file in sorted(folder.glob("[!.]*.npy")):
        with blaming(file.name), decoding("an .npy file"):
            labels[file.stem] = np.load(file, mmap_mode="r", allow_pickle=False).ravel().tolist()
    if len(lengths := set(map(len, labels.values()))) != 1:
        raise InputError(
            "Expected an .npy file for each bag, all with one label or one number of them. "
            "Labels of instances will not do."
        )
    names = ["label"] if lengths == {1} else [f"label[{k}]" for k in range(max(lengths))]
    return frame_table(pd.DataFrame(labels.values(), pd.Index(labels, name="bag"), names))


def _evened(known: Collection[str], matcher: Matcher, rows: Iterable[Row]) -> list[Row]:
    """Rows of an id and any number of labels get these as one list. Other rows may stop short."""
    rows = list(rows)
    start = named_header(rows[:HEAD_ROWS], known)
    if not rows:
        return rows
    if start is None:
        # A header of two cells may be too short for its rows to be seen as one.
        start = next((index for index, (_, cells) in enumerate(rows) if len(cells) > 1), 0)
    first = [cell for cell in rows[start][1] if cell.strip()]
    has_header = not matcher.match([first[0].strip()]).n_bags
    body = rows[start + has_header :]
    if _is_ragged(first if has_header else None, [cells for _, cells in body]):
        listed_rows = [(line, [cells[0], LIST_JOINER.join([*cells[1:], "", ""])]) for line, cells in body]
        return [(rows[start][0], first if has_header else ["id", "labels"]), *listed_rows]
    width = len(rows[start][1])
    return [*rows[:start], *((line, [*cells, *[""] * (width - len(cells))]) for line, cells in rows[start:])]


def _is_ragged(header: list[str] | None, body: list[Sequence[str]]) -> bool:
    further = {cell.strip() for cells in body for cell in cells[2:]} - {""}
    if not further or (header is not None and len(header) != 2):
        return False
    if header is not None and name_key(header[1]) in _PLURALS:
        return True
    counts = {sum(bool(cell.strip()) for cell in cells) for cells in body}
    if len(counts) == 1 or is_flag_column(
        np.array([cell.strip() for cells in body for cell in cells[1:]], object)
    ):
        return False
    # "carcinoma, ductal" without its quotes is no list: "ductal" never comes first.
    recurs = not further.isdisjoint(cell.strip() for cells in body for cell in cells[1:2])
    return recurs or (header is None and len(set(map(len, body))) > 1)
