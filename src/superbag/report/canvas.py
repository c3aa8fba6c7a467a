"""Drawing with matplotlib, which is imported on first use and keeps no state between figures."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import PurePath
from typing import Any

from superbag.report.document import Figure

_DOTS_PER_INCH = 130
_STYLE: Any = {
    "text.parse_math": False,  # a class may be called "$5 or $10"
    "text.usetex": False,
    "pdf.fonttype": 42,  # TrueType, as publishers refuse the default, Type 3
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e8eb",
    "legend.frameon": False,
}


def render(name: str, inches: tuple[float, float], draw: Callable[[Any], None]) -> bytes:
    """What ``draw`` puts on a new figure, in the format of the file ``name``."""
    return _saved(_laid_out(inches, draw), PurePath(name).suffix[1:])


def plotted(
    name: str, inches: tuple[float, float], draw: Callable[[Any], None], title: str, caption: str
) -> Figure:
    """Like ``render``, as a part of a report that also comes as PDF."""
    drawing = _laid_out(inches, draw)
    bitmap = _saved(drawing, PurePath(name).suffix[1:])
    return Figure(name, bitmap, title, caption, as_pdf=partial(_saved, drawing, "pdf"))


@contextmanager
def _styled() -> Iterator[None]:
    from matplotlib import rc_context

    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _laid_out(inches: tuple[float, float], draw: Callable[[Any], None]) -> Any:
    """The layout takes longer than the drawing, so it is done once for all formats."""
    from matplotlib import figure

    with _styled():
        drawing: Any = figure.Figure(figsize=inches, dpi=_DOTS_PER_INCH, layout="constrained")
        draw(drawing)
        drawing.get_layout_engine().execute(drawing)
        drawing.set_layout_engine(None)
    return drawing


def _saved(drawing: Any, file_format: str) -> bytes:
    content = io.BytesIO()
    # Without a date, equal figures are equal files.
    undated = {"metadata": {"CreationDate": None}} if file_format == "pdf" else {}
    with _styled():
        drawing.savefig(content, format=file_format, dpi=_DOTS_PER_INCH, **undated)
    return content.getvalue()
