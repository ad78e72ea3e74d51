"""JSON and JSON Lines, as a table in which each object is a row."""

import dataclasses
import functools
import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from glossax import limits
from glossax.messages import UserError
from glossax.storage import files
from glossax.storage.files import File
from glossax.text.formats.tables.table import Row, Table


@dataclasses.dataclass(frozen=True, eq=False)
class Json(Table):
    """The file may hold JSON Lines, a list of objects, or a single object."""

    has_keys: ClassVar[bool] = True

    @property
    def name(self) -> str:
        return "JSON" if self._is_list or len(self.start) == 1 else "JSON Lines"

    def rows(self) -> Iterator[Row]:
        count = 0
        for line, value in _values(self.path):
            for item in value if isinstance(value, list) else [value]:
                count += 1
                row = Row(item, count if self._is_list else line)
                if not isinstance(item, dict):
                    raise UserError(f"{self.place(row)}: expected a JSON object, found {json.dumps(item)[:40]}")
                yield row

    def write(self, rows: Iterable[Row]) -> Iterator[str]:
        if not self._is_list:
            yield from write_lines(rows)
            return
        yield "["
        for index, row in enumerate(rows):
            yield f"{',' if index else ''}\n{dumps(row.cells)}"
        yield "\n]\n"

    def place(self, row: Row) -> str:
        return f"{self.path}, item {row.number}" if self._is_list else super().place(row)

    @functools.cached_property
    def _is_list(self) -> bool:
        return next(_filled_lines(self.path), "").lstrip().startswith("[")


def is_json(path: File) -> bool:
    if files.plain_name(path).lower().endswith((".json", ".jsonl", ".ndjson")):
        return True
    start = "".join(line[:100].strip() for line in itertools.islice(_filled_lines(path), 3))
    return start.replace(" ", "").startswith(('{"', '[{"'))


def write_lines(rows: Iterable[Row]) -> Iterator[str]:
    return (f"{dumps(row.cells)}\n" for row in rows)


def dumps(value: Any) -> str:
    """A value that JSON has no type for, such as a date from Parquet, becomes a string."""
    return json.dumps(value, ensure_ascii=False, default=str).encode(errors="backslashreplace").decode()


def _filled_lines(path: File) -> Iterator[str]:
    return (line for _, line in files.read_lines(path, limits.JSON_BYTES) if line.strip())


def _values(path: File) -> Iterator[tuple[int, Any]]:
    lines = files.read_lines(path, limits.JSON_BYTES)
    is_first = True
    for number, line in lines:
        if not line.strip():
            continue
        try:
            value = _loads(line, f"{path}:{number}")
        except ValueError:
            # Either this value continues on the remaining lines, or the line is invalid.
            value = _parse([line, *_rest(lines, path)] if is_first else [line], number, path)
        yield number, value
        is_first = False


def _rest(lines: Iterator[tuple[int, str]], path: File) -> Iterator[str]:
    size = 0
    for _, line in lines:
        size += len(line)
        if max(size, files.size(path)) > limits.JSON_BYTES:
            raise limits.too_large_document(str(path))
        yield line


def _parse(lines: list[str], first_number: int, path: File) -> Any:
    try:
        return _loads("\n".join(lines), f"{path}:{first_number}")
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path}:{first_number + error.lineno - 1}: not JSON: {error.msg} (column {error.colno})"
        ) from None
    except ValueError as error:
        raise UserError(f"{path}:{first_number}: not JSON: {error}") from None


def _loads(document: str, place: str) -> Any:
    try:
        value = json.loads(document)
    except RecursionError:
        raise limits.too_deep(place) from None
    # Counting brackets is much faster than walking the value, and shows that most records are shallow enough.
    if document.count("[") + document.count("{") > limits.NESTING:
        limits.check_nesting(value, place)
    return value
