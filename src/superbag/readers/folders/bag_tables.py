"""One bag in a table of its own, with a row per instance."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import blaming, listed
from superbag.readers.options import ReadOptions, as_names
from superbag.readers.tables.columns import BAG_NAMES, NEVER_FEATURES, feature_columns, named_columns
from superbag.readers.tables.headers import are_in_order, is_number
from superbag.readers.tables.numbers import feature_matrix
from superbag.readers.tables.sources import load_table
from superbag.readers.tables.table import Table

_COORDINATE_PREFIXES = ("", "coord_", "coords_", "tile_", "patch_")
_FEWEST_WAVELENGTHS = 12  # so many measurements are not in order by chance


class BagTable(NamedTuple):
    matrix: Array
    coordinates: Array | None
    feature_names: tuple[str, ...] | None
    has_header: bool


def read_bag_table(path: Path, options: ReadOptions, expected: Sequence[str] | None) -> BagTable:
    """``expected`` names the features of the other bags."""
    with blaming(path.name):
        table = load_table(path, [], _starts_with_numbers, ReadOptions(decimal=options.decimal))
        for column in table.find_all(BAG_NAMES):
            if len(ids := sorted(set(table.texts(column)))) > 1:
                raise InputError(
                    f"It holds the bags {listed(ids, 3)}, not one. Read it by itself, with bag_column=."
                )
        places = named_columns(table, options.coordinate_columns, "coordinate_columns") or _usual_places(
            table
        )
        if len(places) not in (0, 2):
            raise InputError("coordinate_columns= must name two columns, x and y.")
        ignored = [name for name in as_names(options.ignore_columns) if table.has_header]
        spare = {*places, *table.find_all([*NEVER_FEATURES, *ignored])}
        features, names = feature_columns(table, spare, list(expected or ()))
        matrix = feature_matrix(table, features, options.decimal, lambda _: path.stem)
        coordinates = feature_matrix(table, places, options.decimal, lambda _: path.stem) if places else None
    return BagTable(matrix, coordinates, names, table.has_header)


def _starts_with_numbers(rows: list[Sequence[str]]) -> bool:
    """Numbers are names only if they count up, as pandas and R number columns, or are wavelengths.

    So a bad cell does not make a header of the first instance.
    """
    first, last = ([cell.strip() for cell in row if is_number(cell)] for row in (rows[0], rows[-1]))
    count_up = any(first == [str(start + n) for n in range(len(first))] for start in (0, 1))
    are_wavelengths = len(first) >= _FEWEST_WAVELENGTHS and are_in_order(first) and not are_in_order(last)
    return not (count_up or are_wavelengths)


def _usual_places(table: Table) -> list[int]:
    """Beside z, or alone, x and y are the features of a point."""
    for prefix in _COORDINATE_PREFIXES:
        found = table.find_all(f"{prefix}{axis}" for axis in "xy")
        if len(found) == 2 and len(table.names) > 2 and table.find(f"{prefix}z") is None:
            return found
    return []
