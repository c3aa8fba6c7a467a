"""The parts of a report, as plain text that each format escapes in its own way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple


class Cell(NamedTuple):
    """``tag`` is a verdict or status beside the text. The page colours it by ``tone`` and shows ``hint``."""

    text: str = ""
    best: bool = False
    tag: str = ""
    tone: str = ""
    hint: str = ""
    is_prose: bool = False  # so it may wrap


class Table(NamedTuple):
    """The first ``n_labels`` columns name a row. A row whose first cell is empty continues the one above."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    n_labels: int = 1


class Figure(NamedTuple):
    """``content`` is the bitmap that a page shows. ``as_pdf`` draws it again, only for those who ask."""

    name: str
    content: bytes
    title: str
    caption: str
    starts_row: bool = False
    as_pdf: Callable[[], bytes] | None = None


class Section(NamedTuple):
    """A section without blocks, facts or a ``remark`` does not apply to the run, and is left out.

    ``conclusion`` stands first, and stands out. ``facts`` are pairs of a name and its value, and stand last.
    """

    title: str
    paragraphs: Sequence[str]
    blocks: Sequence[Table | Figure]
    conclusion: Sequence[str] = ()
    facts: Sequence[tuple[str, str]] = ()
    cautions: Sequence[str] = ()  # warnings, which a page shows ahead of the figures that they concern
    remark: str = ""  # stands in for blocks that would say nothing
    command: str = ""  # repeats the run; shown as code, after the facts

    @property
    def tables(self) -> list[Table]:
        return [block for block in self.blocks if isinstance(block, Table)]

    @property
    def figures(self) -> list[Figure]:
        return [block for block in self.blocks if isinstance(block, Figure)]
