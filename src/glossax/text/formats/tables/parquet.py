"""Parquet, read and written with pyarrow. That is imported late, because most commands do not need it."""

import contextlib
import dataclasses
import functools
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

from glossax import limits
from glossax.messages import UserError
from glossax.storage import files
from glossax.text.formats.tables import json_records
from glossax.text.formats.tables.table import Column, Row, Table

_ROWS_READ = 4  # at a time; few, because each may be very large
_ROWS_WRITTEN = 1000
_FEATURES = b"huggingface"  # the metadata in which the datasets library describes each column


@dataclasses.dataclass(frozen=True, eq=False)
class Parquet(Table):
    only: Sequence[str] | None = None  # the columns to read, or None for all

    has_keys: ClassVar[bool] = True
    suffix: ClassVar[str] = ".parquet"

    @property
    def name(self) -> str:
        return "Parquet"

    def rows(self) -> Iterator[Row]:
        place, stored, expanded = str(self.path), files.size(self.path), 0
        with self._opened() as file:
            limits.check_expansion(_declared_bytes(file.metadata), stored, place)
            numbers = itertools.count(1)
            # Parquet may store a text once for any number of rows, so the true size is known only by reading them.
            for batch in file.iter_batches(_ROWS_READ, columns=self.only, use_threads=False):
                for cells in batch.to_pylist():
                    expanded += sum(len(cell) for cell in cells.values() if isinstance(cell, str | bytes | list))
                    limits.check_expansion(expanded, stored, place)
                    yield Row(cells, next(numbers))

    def write(self, rows: Iterable[Row]) -> Iterator[str]:
        return json_records.write_lines(rows)

    def save(self, rows: Iterable[Row], path: Path) -> None:
        """A column that the rows have left unchanged keeps its type and its metadata."""
        import pyarrow
        from pyarrow import parquet

        # A changed column's type may show only in a late row, as with lists that are mostly empty. So that column is
        # gathered whole, and the others are then copied from the input.
        changed: dict[str, dict[int, Any]] = {}
        for row, earlier in zip(rows, self.rows(), strict=True):
            for name, cell in row.cells.items():
                if name not in earlier.cells or repr(cell) != repr(earlier.cells[name]):
                    changed.setdefault(name, {})[row.number - 1] = cell
        with self._opened() as file:
            columns = {name: pyarrow.array(_merged(file, name, cells)) for name, cells in changed.items()}
            fields = {field.name: field for field in self._schema}
            fields |= {name: pyarrow.field(name, column.type) for name, column in columns.items()}
            described = {name: kind for name, kind in self._features.items() if name not in changed}
            metadata = {_FEATURES: json.dumps({"info": {"features": described}})} if described else None
            schema, done = pyarrow.schema(fields.values(), metadata), 0
            with files.replacing(path) as draft, parquet.ParquetWriter(draft, schema) as writer:
                for batch in file.iter_batches(_ROWS_WRITTEN):
                    arrays = [columns[n].slice(done, len(batch)) if n in columns else batch[n] for n in fields]
                    writer.write_batch(pyarrow.record_batch(arrays, schema=schema))
                    done += len(batch)

    def place(self, row: Row) -> str:
        return f"{self.path}, row {row.number}"

    def class_names(self, column: Column) -> Sequence[str]:
        feature = self._features.get(str(column))
        if isinstance(feature, list) and feature:
            feature = feature[0]
        if isinstance(feature, dict):
            feature = feature.get("feature", feature)  # a list of classes has the feature of its items
        names = feature.get("names") if isinstance(feature, dict) else None
        return list(map(str, names)) if isinstance(names, list) else ()

    @functools.cached_property
    def _schema(self) -> Any:
        with self._opened() as file:
            return file.schema_arrow

    @functools.cached_property
    def _features(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._schema.metadata[_FEATURES])["info"]["features"])
        except (TypeError, KeyError, ValueError):
            return {}

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        import pyarrow
        from pyarrow import parquet

        try:
            with self.path.open("rb") as file:
                # Without a buffer it would read a whole row group, which may be gigabytes.
                yield parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        except (OSError, ValueError, OverflowError, pyarrow.ArrowException) as error:
            raise UserError(f"{self.path}: cannot be read as Parquet: {error}") from None


def _declared_bytes(metadata: Any) -> int:
    """Returns a lower bound on the size of the file once read: its pages, and an offset for each row.

    It does not look at single columns, because pyarrow aborts the process if their metadata is damaged.
    """
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return int(sum(group.total_byte_size + 4 * group.num_rows for group in groups))


def _merged(file: Any, name: str, changed: dict[int, Any]) -> list[Any]:
    """Returns a column's values, with the `changed` ones in their rows. A null keeps a row that has neither."""
    is_old = name in file.schema_arrow.names and len(changed) < file.metadata.num_rows
    earlier = file.read([name])[name].to_pylist() if is_old else [None] * file.metadata.num_rows
    kinds = {type(cell) for cell in changed.values()}
    return [changed.get(index, cell if type(cell) in kinds else None) for index, cell in enumerate(earlier)]
