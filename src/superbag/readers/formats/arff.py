"""ARFF: its syntax, and bags from Weka's relational layout or a row per instance, with Mulan's labels."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
from defusedxml import ElementTree

from superbag.core import limits
from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import FilePath, blaming, decoding, listed, sibling, text_lines, unpacked_name
from superbag.readers.columns import Convention
from superbag.readers.long_tables import bags_from_table, instance_name_column
from superbag.readers.options import ReadOptions
from superbag.readers.tables.headers import is_number
from superbag.readers.tables.table import Row, Table, stack_rows

Cells: TypeAlias = list[str | None]  # None is ARFF's "?"

_QUOTED = r"""'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*\""""
_TOKEN = re.compile(rf"""{_QUOTED}|[{{}},%'"]|[^\s{{}},%'"][^\s{{}},%]*""")
_SPECIAL = re.compile(r"""[\s'"{}%?]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_KINDS = {"real": "numeric", "integer": "numeric"} | {
    kind: kind for kind in ("numeric", "string", "date", "relational")
}


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: str  # numeric, nominal, string, date or relational
    values: tuple[str, ...] = ()
    children: tuple[Attribute, ...] = ()


@dataclass(frozen=True, eq=False)
class Arff:
    """A parsed file. Sparse rows are filled out; a relational cell is text for ``parse_row``."""

    attributes: tuple[Attribute, ...]
    rows: list[Cells]
    lines: list[int]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(attribute.name for attribute in self.attributes)

    def matrix(self) -> Array:
        """All rows as floats, for a file whose every value is a number."""
        return np.array(self.rows, dtype=np.float64)


def parse_arff(path: FilePath) -> Arff:
    with blaming(path):
        return parse_lines(text_lines(Path(path)))


def parse_lines(text: Iterator[str]) -> Arff:
    numbered = ((number, line.strip()) for number, line in enumerate(text, 1))
    content = ((number, line) for number, line in numbered if line and not line.startswith("%"))
    attributes = _attributes(content, "@data")
    allowed = [(column, set(item.values)) for column, item in enumerate(attributes) if item.values]
    rows: list[list[str | None]] = []
    lines = []
    for number, line in content:
        with blaming(f"line {number}"):
            limits.check_count((len(rows) + 1) * len(attributes), limits.MAX_ARFF_CELLS, "or more cells")
            cells = parse_row(line, attributes)
            for column, values in allowed:
                if cells[column] not in values and cells[column] is not None:
                    raise InputError(f"{cells[column]!r} is not a value of {attributes[column].name!r}.")
        rows.append(cells)
        lines.append(number)
    return Arff(attributes, rows, lines)


def parse_row(line: str, attributes: tuple[Attribute, ...]) -> Cells:
    if not _SPECIAL.search(line):
        cells: Cells = list(line.split(","))
    elif (tokens := _tokens(line))[:1] == ["{"]:
        return _sparse_cells(tokens, attributes)
    elif "{" in tokens:
        raise InputError("Instance weights, such as {2}, are not supported.")
    else:
        cells = [_value(token) for token in tokens if token != ","]
    if len(cells) != len(attributes):
        raise InputError(f"A row has {len(cells)} values, but {len(attributes)} attributes are declared.")
    return cells


def _tokens(line: str) -> list[str]:
    tokens = _TOKEN.findall(line)
    if "%" in tokens:
        tokens = tokens[: tokens.index("%")]
    if "'" in tokens or '"' in tokens:
        raise InputError("A quote is not closed.")
    return tokens


def _unquoted(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _value(token: str) -> str | None:
    return None if token == "?" else _unquoted(token)


def _sparse_cells(tokens: list[str], attributes: tuple[Attribute, ...]) -> Cells:
    items = [token for token in tokens[1:-1] if token != ","]
    if tokens[-1] != "}" or "}" in items or len(items) % 2:
        raise InputError("A sparse row must read {index value, ...}, without a weight.")
    cells: Cells = [
        item.values[0] if item.values else "0" if item.kind == "numeric" else None for item in attributes
    ]
    previous = -1
    for index, token in zip(items[::2], items[1::2], strict=True):
        if not (index.isdecimal() and len(index) < 10 and previous < int(index) < len(cells)):
            raise InputError(f"Sparse indices must rise from 0 to {len(cells) - 1}; got {index[:20]!r}.")
        previous = int(index)
        cells[previous] = _value(token)
    return cells


def _attributes(content: Iterator[tuple[int, str]], closer: str) -> tuple[Attribute, ...]:
    attributes: list[Attribute] = []
    for number, line in content:
        with blaming(f"line {number}"):
            keyword, *words = _tokens(line)
            if keyword.lower() == closer and attributes:
                return tuple(attributes)
            if keyword.lower() == "@relation":
                continue
            if keyword.lower() != "@attribute" or len(words) < 2:
                raise InputError(f"Expected '@attribute NAME TYPE' or {closer}; got {line[:60]!r}.")
            name, kind = _unquoted(words[0]), "nominal" if words[1] == "{" else _KINDS.get(words[1].lower())
            if kind is None or (kind == "relational" and closer == "@end"):
                raise InputError(f"Attribute {name!r} has the type {words[1]!r}, which cannot be read here.")
            if kind == "nominal" and words[-1] != "}":
                raise InputError(f"The values of attribute {name!r} do not end with '}}'.")
            limits.check_count(len(attributes) + 1, limits.MAX_COLUMNS, "or more attributes")
        values = tuple(_unquoted(word) for word in words[2:-1] if word != ",") if kind == "nominal" else ()
        children = _attributes(content, "@end") if kind == "relational" else ()
        attributes.append(Attribute(name, kind, values, children))
    raise InputError(f"It has no {closer} line, so it is cut short or is not ARFF.")


def read_arff(path: Path, options: ReadOptions) -> BagData:
    """The label file is Mulan XML or a table of labels; XML of the same name beside the file is found."""
    label_file, beside = options.label_file, sibling(unpacked_name(path), ".xml")
    if label_file is None and beside.is_file():
        label_file = beside
        options.plan.notes.append(f"{beside.name} names the labels. To name others, give label_columns=.")
    arff = parse_lines(text_lines(path))
    is_relational = any(attribute.children for attribute in arff.attributes)
    table, convention = _relational(arff, options) if is_relational else _flat(arff)
    convention = replace(convention, categories=_categories(arff))
    if label_file is not None and Path(label_file).suffix.lower() == ".xml":
        names = read_mulan_labels(label_file)
        if options.labelled and (absent := [name for name in names if table.find(name) is None]):
            raise InputError(f"{label_file} names labels that are not attributes: {listed(absent)}.")
        convention = replace(convention, labels=sorted(table.find_all(names)))
        found = [table.names[column] for column in convention.labels]
        options = replace(options, label_file=None, label_columns=options.label_columns or found)
    return bags_from_table(table, options, convention)


def read_mulan_labels(path: FilePath) -> list[str]:
    """The names in a Mulan label file, nested ones too."""
    with blaming(path), decoding("XML"):
        limits.check_file_size(Path(path), limits.MAX_XML_BYTES)
        root = ElementTree.parse(path).getroot()
        names = [item.get("name") for item in root.iter() if item.tag.rpartition("}")[2] == "label"]
        if not names or not all(names):
            raise InputError('It is not a Mulan label file, which lists <label name="..."/> elements.')
        return names


def _is_flag(attribute: Attribute) -> bool:
    return set(attribute.values) == {"0", "1"}


def _categories(arff: Arff) -> dict[str, tuple[str, ...]]:
    """The nominal attributes whose values are words. Numbers, true and false need no column each."""
    return {
        item.name: item.values
        for attribute in arff.attributes
        for item in attribute.children or [attribute]
        if not all(is_number(value) or value.lower() in ("true", "false") for value in item.values)
    }


def _flat(arff: Arff) -> tuple[Table, Convention]:
    attributes, last = arff.attributes, len(arff.attributes) - 1
    table = Table(list(arff.names), *stack_rows(zip(arff.lines, arff.rows, strict=True), len(attributes)))
    worded = [c for c, item in enumerate(attributes) if item.kind != "numeric" and not _is_flag(item)]
    # Several 0/1 attributes at the end may be labels or features: only the user knows.
    has_class = attributes[last].kind != "numeric" and not _is_flag(attributes[last - 1])
    return table, Convention(
        bag=0 if 0 in worded else None,
        labels=[last] if has_class else [],
        instance=instance_name_column(table, [column for column in worded if 0 < column < last]),
    )


def _relational(arff: Arff, options: ReadOptions) -> tuple[Table, Convention]:
    """Spread each bag over a row per instance: its id, the attributes of its instances, then the rest."""
    nested = [column for column, attribute in enumerate(arff.attributes) if attribute.children]
    if len(nested) > 1:
        raise InputError("Expected one relational attribute, and then the labels.")
    if nested == [0]:  # bags without ids are numbered
        rows = [[str(number), *cells] for number, cells in enumerate(arff.rows, 1)]
        return _relational(
            Arff((Attribute("bag number", "string"), *arff.attributes), rows, arff.lines), options
        )
    position, children = nested[0], arff.attributes[nested[0]].children
    if repeated := [bag for bag, count in Counter(row[0] for row in arff.rows).items() if count > 1]:
        raise InputError(f"More than one bag has the id {listed(repeated)}.")

    def instances() -> Iterator[Row]:
        for line, cells in zip(arff.lines, arff.rows, strict=True):
            with options.attempt(cells[0]), blaming(f"line {line}, bag {cells[0]!r}"):
                texts = [text.strip() for text in (cells[position] or "").split("\n") if text.strip()]
                if not texts:
                    raise InputError("The bag has no instances.")
                yield from [(line, parse_row(text, children)) for text in texts]

    inner, lines = stack_rows(instances(), len(children))
    outer, _ = stack_rows(
        ((0, row[:position] + row[position + 1 :]) for row in arff.rows), len(arff.attributes) - 1
    )
    owners = np.searchsorted(arff.lines, lines)
    outer = [cells.take(owners) for cells in outer]
    names = [*arff.names[:position], *(child.name for child in children), *arff.names[position + 1 :]]
    table = Table(names, [*outer[:position], *inner, *outer[position:]], lines)
    return table, Convention(bag=0, labels=range(position + len(children), len(names)))
