"""A report's sections as HTML, Markdown, LaTeX and terminal text. A name stays text in each."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Sequence
from importlib.resources import files

from jinja2 import Environment, StrictUndefined, Template

from superbag import __version__
from superbag.report.document import Cell, Figure, Section, Table

_MOST_LOOSE_COLUMNS = 10  # a table with more is printed in equal columns and smaller type
_LONGEST_UNBROKEN_NAME = 21  # a longer one wraps, or it would fill a phone's screen
_FOOTER = "The figures of each fold are in results.csv and details.csv, and each bag's in predictions.csv."
_TO_REPEAT = "To repeat this run:"
_SHORTEST_FENCE = 3
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # or a line break would take them as its own
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "²": r"$^2$",
        "†": r"\dag{}",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
    }
)


def to_html(pipeline: str, sections: Sequence[Section], footer: str = _FOOTER) -> str:
    return template(__package__, "page.html").render(
        pipeline=pipeline,
        sections=sections,
        footer=footer,
        to_repeat=_TO_REPEAT,
        version=__version__,
        most_loose_columns=_MOST_LOOSE_COLUMNS,
        longest_unbroken_name=_LONGEST_UNBROKEN_NAME,
    )


def template(package: str, name: str) -> Template:
    """A page that escapes whatever it is given."""
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["data_uri"] = _data_uri
    environment.tests["table"] = lambda block: isinstance(block, Table)
    return environment.from_string(files(package).joinpath(name).read_text(encoding="utf-8"))


def _data_uri(figure: Figure) -> str:
    kind = "png" if figure.name.endswith(".png") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(figure.content).decode()}"


def to_markdown(pipeline: str, sections: Sequence[Section]) -> str:
    parts = [f"# superbag: {escape_markdown(pipeline)}"]
    for section in (section for section in sections if section.tables or section.facts or section.remark):
        facts = [f"{name}: {value}" for name, value in section.facts]
        texts = filter(None, [*section.conclusion, section.remark, *section.paragraphs, *facts])
        parts += [f"## {escape_markdown(section.title)}", *map(escape_markdown, texts)]
        if section.command:
            parts += [_TO_REPEAT, _markdown_code(section.command)]
        for table in section.tables:
            alignment = ["---" if n < table.n_labels else "---:" for n in range(len(table.columns))]
            heading, *body = _lines(table, escape_markdown, "**{}**")
            grid = "\n".join(f"| {' | '.join(line)} |" for line in [heading, alignment, *body])
            parts += [f"### {escape_markdown(table.title)}", grid, *map(escape_markdown, table.notes)]
    return "\n\n".join(parts) + "\n"


def to_lines(sections: Sequence[Section]) -> list[str]:
    """For a terminal: each title with its facts and tables, and then its conclusion. No figure is shown."""
    paragraphs: list[list[str]] = []
    for section in sections:
        first, *further = [_text_table(table) for table in section.tables] or [[]]
        facts = [f"  {name} {value}" for name, value in section.facts]
        opening = [*filter(None, [section.title]), *facts, *first]
        paragraphs += [opening, *further, list(section.paragraphs), list(section.conclusion)]
    return [line for paragraph in paragraphs if paragraph for line in ("", *paragraph)][1:]


def _text_table(table: Table) -> list[str]:
    """A table whose columns have no titles has no heading."""
    rows = [row for row in _lines(table, str, "{}") if any(row)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligned = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return [*filter(None, [table.title]), *aligned, *table.notes]


def to_latex(sections: Sequence[Section]) -> str:
    parts = [r"% Needs \usepackage{booktabs,longtable}. The widest tables want a landscape page."]
    for section in sections:
        if section.command:
            parts.append(rf"\noindent {_TO_REPEAT} {_latex_code(section.command)}\par")
        for table in section.tables:
            heading, *body = _latex_rows(table)
            lines = [
                rf"{{\scriptsize\begin{{longtable}}{{{_latex_alignment(table)}}}",
                rf"\caption{{{_latex(f'{section.title}. {table.title}')}}} \\",
                *(r"\toprule", heading, r"\midrule", r"\endfirsthead"),
                *(r"\toprule", heading, r"\midrule", r"\endhead"),
                *body,
                *(r"\bottomrule", r"\end{longtable}"),
                *(rf"\noindent {_latex(note)}\par" for note in table.notes),
                "}",
            ]
            parts.append("\n".join(lines))
    return "\n\n".join(parts) + "\n"


def to_tabular(table: Table) -> str:
    """For ``\\input`` in a paper's own float. It needs no package, and its notes are comments."""
    heading, *body = _latex_rows(table)
    lines = [
        *(f"% {_latex(note)}" for note in table.notes),
        rf"\begin{{tabular}}{{{_latex_alignment(table)}}}",
        *(r"\hline", heading, r"\hline", *body, r"\hline"),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _latex_rows(table: Table) -> list[str]:
    return [" & ".join(line) + r" \\" for line in _lines(table, _latex, r"\textbf{{{}}}")]


def _latex_alignment(table: Table) -> str:
    return "l" * table.n_labels + "r" * (len(table.columns) - table.n_labels)


def _lines(table: Table, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    def written(cell: Cell) -> str:
        text = escape(", ".join(filter(None, [cell.text, cell.tag])))
        return bold.format(text) if cell.best else text

    return [list(map(escape, table.columns)), *(list(map(written, row)) for row in table.rows)]


def escape_markdown(text: str) -> str:
    # "<" and "&" become entities, as not every renderer honours a backslash before them.
    plain = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"[\\`*_\[\]|~$#]|^[>+-](?=\s)", r"\\\g<0>", plain)


def _markdown_code(command: str) -> str:
    """The fence is longer than any run of backticks in the command, which thus cannot close it."""
    longest_run = max(map(len, re.findall("`+", command)), default=0)
    fence = "`" * max(_SHORTEST_FENCE, longest_run + 1)
    return f"{fence}sh\n{command}\n{fence}"


def _latex_code(command: str) -> str:
    """LaTeX would join two hyphens into a dash and curl the quotes, and no shell takes those."""
    text = _latex(command).replace("-", "-{}").replace("'", r"\textquotesingle{}")
    return rf"\texttt{{{text}}}"


def _latex(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)
