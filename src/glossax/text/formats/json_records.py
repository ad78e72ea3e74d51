"""Reads records from JSON and JSON Lines files, and checks their values."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from glossax import limits
from glossax.messages import UserError
from glossax.storage import files
from glossax.storage.files import File


def is_json(path: File) -> bool:
    if files.plain_name(path).lower().endswith((".json", ".jsonl", ".ndjson")):
        return True
    start = "".join(line[:100].strip() for line in itertools.islice(_filled_lines(path), 3))
    return start.replace(" ", "").startswith(('{"', '[{"'))


def first(path: File) -> dict[str, Any]:
    """Returns the file's first object, or an empty one if it has none."""
    _, record = next(read(path), ("", {}))
    return record


def read(path: File) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields (location, object) for each object in the file. The location, such as `file:line`, is for messages.

    The file may hold JSON Lines, a JSON list of objects, or a single object.
    """
    for place, value in _values(path):
        items = enumerate(value, start=1) if isinstance(value, list) else [(0, value)]
        for number, item in items:
            where = f"{path}, item {number}" if number else place
            if not isinstance(item, dict):
                raise UserError(f"{where}: expected a JSON object, found {json.dumps(item)[:40]}")
            yield where, item


def text(value: Any, name: str, place: str) -> str:
    """Returns `value`, after checking that it is a valid string and is short enough for a task's example."""
    limits.check_characters(string(value, name, place), place)
    return value


def string(value: Any, name: str, place: str) -> str:
    """Returns `value`, after checking that it is a string that can be encoded as UTF-8."""
    if not isinstance(value, str):
        raise UserError(f"{place}: {name} " + ("is missing" if value is None else f"must be text, not {value!r:.40}"))
    try:
        value.encode()
    except UnicodeEncodeError:
        raise UserError(f"{place}: {name} has half of a surrogate pair, as where an emoji was cut in two") from None
    return value


def dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def _filled_lines(path: File) -> Iterator[str]:
    return (line for _, line in files.read_lines(path, limits.JSON_BYTES) if line.strip())


def _values(path: File) -> Iterator[tuple[str, Any]]:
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
        yield f"{path}:{number}", value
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
