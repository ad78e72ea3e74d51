"""Converts a table to CSV, LaTeX, plain text or a list of dicts.

Text from the user's data is escaped, so that it cannot act as a spreadsheet formula or a LaTeX command.
"""

import csv
import io
import re
from typing import Any

from glossax.report.blocks import Cell, Number, Table

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


def records(table: Table) -> list[dict[str, Any]]:
    header, *rows = _spread_out(table)
    return [dict(zip(header, row, strict=True)) for row in rows]


def to_csv(table: Table) -> str:
    buffer = io.StringIO()
    for row in _spread_out(table):
        # A spreadsheet would run a cell that starts like a formula.
        csv.writer(buffer).writerow(f"'{x}" if isinstance(x, str) and re.match(r"\s*[=+\-@]", x) else x for x in row)
    return buffer.getvalue()


def to_latex(table: Table) -> str:
    """Returns the table as a LaTeX `tabular`, which needs the booktabs package."""

    def cell(value: Cell) -> str:
        text = " ".join(_text(value).split()).translate(str.maketrans(_LATEX))
        if isinstance(value, Number):
            return text.replace("-", "$-$")
        # LaTeX would read a leading `[` or `*` as an argument of the `\\` that ends the previous row.
        return f"{{{text}}}" if text.startswith(("[", "*")) else text

    header, *rows = (" & ".join(map(cell, row)) + r" \\" for row in (table.columns, *table.rows))
    alignment = "".join("r" if is_numeric else "l" for is_numeric in numeric_columns(table))
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def to_text(table: Table) -> str:
    rows = [[re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", _text(cell)) for cell in row] for row in (table.columns, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligns = [str.rjust if is_numeric else str.ljust for is_numeric in numeric_columns(table)]
    lines = ["  ".join(a(text, w) for text, w, a in zip(row, widths, aligns, strict=True)).rstrip() for row in rows]
    return "\n".join([table.title, *lines, ""])


def numeric_columns(table: Table) -> list[bool]:
    return [any(isinstance(row[index], int | Number) for row in table.rows) for index in range(len(table.columns))]


def _text(cell: Cell) -> str:
    return "" if cell is None else str(cell)


def _spread_out(table: Table) -> list[list[Any]]:
    """Returns the header and rows, with a separate column for each standard deviation and each interval bound."""
    columns: list[list[Any]] = []
    for index, name in enumerate(table.columns):
        cells = [row[index] for row in table.rows]
        numbers = [cell if isinstance(cell, Number) else None for cell in cells]
        plain = [c.value if isinstance(c, Number) else c if isinstance(c, int | None) else str(c) for c in cells]
        columns.append([name, *plain])
        if any(number and number.sd is not None for number in numbers):
            columns.append([f"{name} sd", *(number and number.sd for number in numbers)])
        if any(number and number.interval for number in numbers):
            for end, word in enumerate(("low", "high")):
                columns.append([f"{name} {word}", *(n.interval[end] if n and n.interval else None for n in numbers)])
    return [[round(x, 6) if isinstance(x, float) else x for x in row] for row in zip(*columns, strict=True)]
