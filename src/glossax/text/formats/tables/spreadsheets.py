"""Excel's `.xlsx`, read with calamine and written with XlsxWriter."""

import dataclasses
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

from glossax import limits
from glossax.messages import UserError
from glossax.storage import files
from glossax.storage.files import File
from glossax.text.formats.tables import delimited, json_records
from glossax.text.formats.tables.table import Row, Table

_REFERENCE = re.compile(rb"""[\s:]r\s*=\s*["']([A-Za-z]{0,9})([0-9]{1,12})["']""")


@dataclasses.dataclass(frozen=True, eq=False)
class Sheet(Table):
    title: str
    cells: Sequence[list[Any]]

    suffix: ClassVar[str] = ".xlsx"

    @property
    def name(self) -> str:
        return f"the sheet {self.title!r}"

    def rows(self) -> Iterator[Row]:
        for number, cells in enumerate(self.cells, start=1):
            yield Row([int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells], number)

    def write(self, rows: Iterable[Row]) -> Iterator[str]:
        for row in rows:
            yield delimited.COMMAS.join([delimited.as_text(c) if isinstance(c, str) else c for c in row.cells])

    def save(self, rows: Iterable[Row], path: Path) -> None:
        import xlsxwriter

        options = {"strings_to_formulas": False, "strings_to_urls": False, "default_date_format": "yyyy-mm-dd hh:mm"}
        with files.replacing(path) as draft, xlsxwriter.Workbook(draft, options | {"in_memory": True}) as book:
            sheet = book.add_worksheet(re.sub(r"[\[\]:*?/\\']", "_", self.title)[:31])
            for index, row in enumerate(rows):
                for column, cell in enumerate(row.cells):
                    write = sheet.write_string if cell and isinstance(cell, str) else sheet.write
                    if write(index, column, cell):
                        raise UserError(f"cannot write {path}: row {index + 1} exceeds what a spreadsheet can hold")

    def cell(self, value: Any) -> Any:
        return json_records.dumps(value) if isinstance(value, list) else value


def sheets(path: File) -> list[Sheet]:
    """Returns the visible sheets that are not empty, of a file that is a zip archive."""
    import python_calamine

    with files.opened(path) as file:
        content = io.BytesIO(file.read(limits.JSON_BYTES))
    try:
        _check_size(content, path)
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content.getvalue()))
        names = [one.name for one in book.sheets_metadata if one.visible == python_calamine.SheetVisibleEnum.Visible]
        found = [Sheet(path, name, book.get_sheet_by_name(name).to_python(skip_empty_area=False)) for name in names]
    except (
        python_calamine.CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        *(EOFError, OSError, OverflowError, RuntimeError, ValueError),
    ) as error:
        raise UserError(f"{path}: cannot be read as a spreadsheet: {error}") from None
    return [sheet for sheet in found if sheet.start]


def _check_size(content: io.BytesIO, path: File) -> None:
    """calamine fills the rectangle around a sheet's cells, so one far cell would take all the memory there is."""
    with zipfile.ZipFile(content) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            if "mimetype" in archive.namelist():
                raise UserError(f"{path} is an OpenDocument file; save it as .xlsx or CSV")
            raise files.archive_error(path)
        limits.check_expansion(sum(one.file_size for one in archive.infolist()), files.size(path), str(path))
        for name in archive.namelist():
            rows = columns = 1
            for match in _REFERENCE.finditer(archive.read(name)):
                letters = enumerate(reversed(match[1].upper()))
                columns = max(columns, sum((letter - ord("A") + 1) * 26**power for power, letter in letters))
                rows = max(rows, int(match[2]))
            if rows * columns > limits.SHEET_CELLS:
                raise UserError(
                    f"{path}: a sheet spans {rows:,} rows and {columns:,} columns; "
                    f"the limit is {limits.SHEET_CELLS:,} cells, so delete the far ones or save it as CSV"
                )
