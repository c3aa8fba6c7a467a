"""Drawing with matplotlib, which is imported on first use and keeps no state between figures."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

_STYLE: Any = {
    "text.parse_math": False,  # a class may be called "$5 or $10"
    "text.usetex": False,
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
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    content = io.BytesIO()
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=inches, layout="constrained")
        draw(figure)
        figure.savefig(content, format=PurePath(name).suffix[1:], dpi=130)
    return content.getvalue()
