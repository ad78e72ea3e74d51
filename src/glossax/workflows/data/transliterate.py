"""`glossax transliterate`: converts the text of a file to another script, and keeps its annotation."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from glossax.messages import UserError, each_warning_once, warn
from glossax.storage import files
from glossax.tasks import registry
from glossax.text.formats import catalogue, raw_text
from glossax.text.formats.layout import Use
from glossax.text.formats.tables import opening
from glossax.text.formats.tables.columns import named_columns
from glossax.text.formats.tables.table import Row, Table
from glossax.text.scripts import transliteration
from glossax.text.scripts.transliteration import Transliteration
from glossax.text.sources import locate
from glossax.workflows.data import inspection
from glossax.workflows.inference import outputs


@each_warning_once()
def transliterate(
    scheme: str, input: str, output: str | None, task: str | None = None, columns: str | None = None
) -> None:
    """Writes `input`, transliterated by `scheme`, to the file `output` or else to standard output.

    `task` and `columns` say how to read `input`, if its format cannot be detected.
    """
    script = transliteration.find(scheme)
    with locate.input_file(input) as path:
        target = None if output is None else outputs.output_file(output, input, path)
        scheme_file = transliteration.table_file(scheme)
        if target and scheme_file:
            outputs.check_not_input(target, [scheme_file])
        kind = task or inspection.recognize(path, columns)
        try:
            changes = _changes_anything(path, kind, columns, script)  # also finds a bad line before anything is written
        except UserError as error:
            raise UserError(f"{error} (it was read as {kind}; --task names another, or text)") from None
        if not changes:
            warn(f"{scheme} changes nothing in {input}; is it the scheme for this script?")
        if not (target and catalogue.binary_suffix(target)):
            files.write_output(_converted(path, kind, columns, script), target)
            return
        table, rows = _rows(path, kind, columns, script) or (None, ())
        catalogue.check_output(table, target)
        assert table
        table.save(rows, target)


def as_text(scheme: str, input: str, task: str | None = None, columns: str | None = None) -> str:
    with tempfile.TemporaryDirectory(prefix="glossax-") as scratch:
        transliterate(scheme, input, str(path := Path(scratch) / "converted"), task, columns)
        return path.read_bytes().decode()


def _changes_anything(path: Path, kind: str, columns: str | None, script: Transliteration) -> bool:
    for _ in _converted(path, kind, columns, script):
        pass
    lines = opening.open_file(path).lines
    return lines is None or any(script.convert(line) != line for (line,), _ in lines.rows())


def _rows(path: Path, kind: str, columns: str | None, script: Transliteration) -> tuple[Table, Iterator[Row]] | None:
    """Returns the converted rows, unless the task converts its files in its own way."""
    if kind == inspection.TEXT:
        text = raw_text.open_text(path, named_columns(columns))
        return text.table, text.converted(script.convert)
    task = registry.find_task(kind, columns)
    return task.kind and catalogue.converted(task.kind, path, task.wanted(Use.INPUT), script.convert)


def _converted(path: Path, kind: str, columns: str | None, script: Transliteration) -> Iterator[str]:
    if kind == inspection.TEXT and (found := _rows(path, kind, columns, script)):
        return found[0].write(found[1])
    return registry.find_task(kind, columns).transliterate(path, script)
