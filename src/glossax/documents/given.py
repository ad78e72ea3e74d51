"""Writes data that a program gives in memory to a file, which every command can then read."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from glossax.documents import treebanks
from glossax.documents.document import Document
from glossax.messages import UserError
from glossax.storage import buckets, files, run_layout
from glossax.text.formats.tables import json_records


@contextlib.contextmanager
def as_source(data: Any, name: str) -> Iterator[str]:
    """Yields the data source that `data` is, or else a temporary file that holds it."""
    if (source := _source(data)) is not None:
        yield source
        return
    with tempfile.TemporaryDirectory(prefix="glossax-") as scratch:
        suffix, contents = _contents(data, name)
        (path := Path(scratch) / f"{name}{suffix}").write_bytes(contents)
        yield str(path)


def kept_in(workdir: str | os.PathLike[str], data: Any, name: str) -> str:
    """As `as_source`, but the file stays in a run's folder, so that its report and config can name it."""
    if (source := _source(data)) is not None:
        return source
    if buckets.is_remote(workdir):
        raise UserError(f"a run in a bucket needs files: save {name} to one, and give its path")
    suffix, contents = _contents(data, name)
    path = files.local_path(workdir) / run_layout.GIVEN / f"{name}-{hashlib.sha256(contents).hexdigest()[:10]}{suffix}"
    if not path.exists():
        with files.replacing(path) as draft:
            draft.write_bytes(contents)
    return str(path)


def is_source(data: Any) -> bool:
    return _source(data) is not None


def _source(data: Any) -> str | None:
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    if isinstance(data, list | tuple) and data and all(isinstance(item, os.PathLike) for item in data):
        return ",".join(map(os.fspath, data))
    return None


def _contents(data: Any, name: str) -> tuple[str, bytes]:
    """Returns the suffix and the contents of a file for the data."""
    if hasattr(data, "to_json") and hasattr(data, "columns"):  # a pandas DataFrame
        return ".jsonl", data.to_json(orient="records", lines=True, double_precision=15).encode()
    items: list[Any] = [data] if isinstance(data, Document) else list(data) if isinstance(data, Iterable) else []
    if isinstance(data, Mapping) or not items:
        raise UserError(f"{name} must be a path, a Document, a DataFrame or a list that is not empty, not {data!r:.40}")
    if all(isinstance(item, list | tuple) for item in items):
        items = [Document.from_words(items)]
    if all(isinstance(item, Document) and _is_treebank(item) for item in items):
        suffix, text = ".conllu", treebanks.to_text(items)
    else:
        records = (record for number, item in enumerate(items, start=1) for record in _records(item, name, number))
        suffix, text = ".jsonl", "".join(json_records.dumps(record) + "\n" for record in records)
    try:
        return suffix, text.encode()
    except UnicodeEncodeError as error:
        raise UserError(
            f"{name} has half of a surrogate pair, in {text[max(error.start - 20, 0) : error.end]!a}"
        ) from None


def _is_treebank(document: Document) -> bool:
    has_other = document.label is not None or document.question is not None or document.pair is not None
    return bool(document.sentences) and not has_other and all(word.normal is None for word in document.words)


def _records(item: Any, name: str, number: int) -> Sequence[Mapping[str, Any]]:
    if isinstance(item, Mapping):
        return [item]
    document = Document(item) if isinstance(item, str) else item
    if not isinstance(document, Document):
        raise UserError(
            f"item {number} of {name} must be a text, a list of words, a dict or a Document like the others"
        )
    if any(word.normal is not None for word in document.words):
        pairs = ([(word.form, word.normal) for word in one.words] for one in document.sentences)
        return [{"input": [form for form, _ in own], "output": [normal for _, normal in own]} for own in pairs]
    if document.question is not None:
        record: dict[str, Any] = {"id": str(number), "question": document.question, "context": document.text}
        if answer := document.answer:
            record["answers"] = [{"text": answer.text, "answer_start": answer.start}]
        return [record]
    record = (
        {"text": document.text} if document.pair is None else {"premise": document.text, "hypothesis": document.pair}
    )
    return [record if document.label is None else record | {"label": document.label}]
