"""Writes a page as a self-contained `report.html`, and each of its tables and figures as a separate file."""

import base64
import math
import os
import re
from pathlib import Path

from glossax.messages import UserError, warn
from glossax.report.blocks import Chart, Page, Table
from glossax.report.render import samples, tables
from glossax.storage import files, written
from glossax.storage.run_layout import REPORT, REPORT_FILES

_MANIFEST = ".glossax-report.json"
_MARK = b'<meta name="generator" content="glossax">'


def check_replaceable(folder: Path) -> None:
    """Raises UserError if the folder has a `report.html` that the user wrote or edited.

    A command whose only output is the report calls this first, because `write` would leave such a file in place.
    """
    if os.path.lexists(folder / REPORT) and REPORT not in _our_files(folder):
        raise UserError(f"{folder / REPORT} is not from glossax or has been edited, and would be lost; move it first")


def write(page: Page, folder: Path) -> Path:
    """Writes the page into `folder`, and returns the path of `report.html`.

    The files of an earlier report are replaced, except those that the user has added or edited.
    """
    # This import is late because matplotlib starts a thread the first time that it is imported on a machine, and
    # that thread would stop `devices.allocator.keep_freed_memory` from working.
    from glossax.report.render import figures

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

    html = samples.TEMPLATES.get_template("page.html").render(
        page=page,
        images=images,
        names=names(page),
        kind=lambda value: type(value).__name__,
        shade=lambda value: None if math.isnan(value) else figures.shade(value),
        numeric_columns=tables.numeric_columns,
        samples=samples,
    )
    with files.drafting(folder / REPORT_FILES) as draft:
        (draft / REPORT_FILES).mkdir(parents=True)
        (draft / REPORT).write_bytes(html.encode(errors="replace"))
        for name, content in extras.items():
            (draft / REPORT_FILES / name).write_bytes(content)
        kept = written.update(folder / _MANIFEST, draft, _our_files(folder), last=REPORT)
    if kept:
        warn(
            f"not updated in {folder}, since your own files are in the way: {', '.join(kept)}. "
            "Move them, and draw the report again"
        )
    return folder / REPORT


def _our_files(folder: Path) -> set[str]:
    if (folder / _MANIFEST).exists():
        return written.listed(folder / _MANIFEST)
    html = (folder / REPORT).read_bytes() if (folder / REPORT).is_file() else b""
    if _MARK not in html:
        return set()

    # glossax 0.1.0 wrote no manifest, but its page names the file of each table and chart in a caption.
    found = [REPORT]
    for stem in map(bytes.decode, re.findall(rb"<code>(report/[a-z0-9-]+)\.(?:csv|pdf)</code>", html)):
        if f"<code>{stem}.csv</code>".encode() in html:
            found += [f"{stem}.csv", f"{stem}.tex"]
        # Check the PDF's creator: only some tables have a figure, and compiling the .tex gives a PDF of the same name.
        if (figure := folder / f"{stem}.pdf").is_file() and b"/Creator (Matplotlib" in figure.read_bytes():
            found.append(f"{stem}.pdf")
    return written.written_together(folder, found)


def names(page: Page) -> dict[int, str]:
    """Returns a unique file name, without a suffix, for each table and chart, keyed by its index in `page.blocks`."""
    found: dict[int, str] = {}
    for index, block in enumerate(page.blocks):
        if isinstance(block, Table | Chart):
            name = stem = "-".join(re.findall(r"[a-z0-9]+", block.title.lower()))[:80] or "table"
            number = 1
            while name in found.values():
                number += 1
                name = f"{stem}-{number}"
            found[index] = name
    return found
