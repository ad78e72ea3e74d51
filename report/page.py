"""Writing a page: `report.html`, which needs nothing else, and its tables and figures as files of their own."""

import base64
import math
import re
from pathlib import Path

import jinja2

from glossax.report import samples, tables
from glossax.report.blocks import Chart, Page, Table
from glossax.text import files
from glossax.text.messages import UserError

NAME = "report.html"
EXTRAS = "report"  # the folder of CSV, LaTeX and PDF files

_MARK = b'<meta name="generator" content="glossax">'


def check_replaceable(folder: Path) -> None:
    is_ours = (folder / NAME).is_file() and _MARK in (folder / NAME).read_bytes()
    if not is_ours and (taken := [name for name in (NAME, EXTRAS) if (folder / name).exists()]):
        raise UserError(f"{folder / taken[0]} is not from glossax, and a report would replace it")


def write(page: Page, folder: Path) -> Path:
    # On a machine's first import, matplotlib starts a thread, which would defeat `heap.keep_freed_memory` for the run.
    from glossax.report import figures

    extras: dict[str, bytes] = {}
    images = {}
    for index, name in names(page).items():
        block = page.blocks[index]
        if isinstance(block, Table):
            # Without the byte-order mark, Excel takes UTF-8 for a local code page.
            extras[f"{name}.csv"] = tables.to_csv(block).encode("utf-8-sig", "replace")
            extras[f"{name}.tex"] = tables.to_latex(block).encode(errors="replace")
            if block.heat:
                (extras[f"{name}.pdf"],) = figures.render(block, ["pdf"])
        elif isinstance(block, Chart):
            svg, extras[f"{name}.pdf"] = figures.render(block, ["svg", "pdf"])
            images[index] = base64.b64encode(svg).decode()

    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    html = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8")).render(
        page=page,
        images=images,
        names=names(page),
        kind=lambda value: type(value).__name__,
        shade=lambda value: None if math.isnan(value) else figures.shade(value),
        numeric_columns=tables.numeric_columns,
        samples=samples,
    )
    with files.replacing(folder / NAME) as draft:
        draft.write_bytes(html.encode(errors="replace"))
    with files.replacing(folder / EXTRAS) as draft:
        draft.mkdir()
        for name, content in extras.items():
            (draft / name).write_bytes(content)
    return folder / NAME


def names(page: Page) -> dict[int, str]:
    """A file name for each table and chart, by its place in the page."""
    found: dict[int, str] = {}
    for index, block in enumerate(page.blocks):
        if isinstance(block, Table | Chart):
            name = stem = "-".join(re.findall(r"[a-z0-9]+", block.title.lower()))[:80] or "table"
            number = 1
            while name in found.values():
                name = f"{stem}-{(number := number + 1)}"
            found[index] = name
    return found
