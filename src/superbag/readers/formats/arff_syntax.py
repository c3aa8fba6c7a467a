"""Weka's ARFF syntax: dense and sparse rows, quoting and relational attributes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from superbag.core import limits
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import FilePath, blaming, text_lines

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
