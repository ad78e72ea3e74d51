"""`glossax transliterate`: converts the text of a file to another script, and keeps its annotation."""

from collections.abc import Iterator
from pathlib import Path

from glossax.messages import UserError, warn
from glossax.storage import files
from glossax.tasks import registry
from glossax.text.formats import json_records
from glossax.text.scripts import transliteration
from glossax.text.scripts.transliteration import Transliteration
from glossax.text.sources import locate
from glossax.workflows.data import inspection
from glossax.workflows.inference import outputs


def transliterate(
    scheme: str, input: str, output: str | None, task: str | None = None, columns: str | None = None
) -> None:
    """Writes `input`, transliterated by `scheme`, to the file `output` or else to standard output.

    `task` and `columns` say how to read `input`, if its format cannot be detected.
    """
    script = transliteration.find(scheme)
    with locate.input_file(input) as path:
        target = None if output is None else outputs.output_file(output, input, path)
        table = transliteration.table_file(scheme)
        if target and table:
            outputs.check_not_input(target, [table])
        kind = task or inspection.recognize(path)
        if kind == inspection.TEXT and json_records.is_json(path):
            kind = registry.FOR_JSON_TEXT
        try:
            for _ in _converted(path, kind, columns, script):
                pass  # finds a bad line before anything is written
        except UserError as error:
            raise UserError(f"{error} (it was read as {kind}; --task names another, or text)") from None
        if not json_records.is_json(path) and all(script.convert(line) == line for _, line in files.read_lines(path)):
            warn(f"{scheme} changes nothing in {input}; is it the scheme for this script?")
        files.write_output(_converted(path, kind, columns, script), target)


def _converted(path: Path, kind: str, columns: str | None, script: Transliteration) -> Iterator[str]:
    if kind == inspection.TEXT:
        return (script.convert(line) + "\n" for _, line in files.read_lines(path))
    return registry.find_task(kind, columns).transliterate(path, script)
