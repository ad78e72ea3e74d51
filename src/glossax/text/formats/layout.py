"""What a format is: a way to recognise a file, which gives a `Layout` that reads its examples and writes them back."""

import abc
import dataclasses
import enum
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from glossax.messages import UserError
from glossax.text.formats.blemishes import Blemishes
from glossax.text.formats.tables.table import Row, Table
from glossax.text.splitter import Splitter

Convert = Callable[[str], str]


class Use(enum.Enum):
    GOLD = enum.auto()  # to train or score on, so it must have annotation
    SYSTEM = enum.auto()  # predictions to score, which may be in a column that `predict` added
    INPUT = enum.auto()  # to annotate


@dataclasses.dataclass(frozen=True, kw_only=True)
class Wanted:
    """What the caller expects of a file."""

    use: Use = Use.GOLD
    columns: Sequence[str] = ()  # those that the user named, the label's last
    # Those of the model's training data, the label's last. They are empty strings if they had no names.
    known: Sequence[str] = ()
    is_label: Callable[[str], bool] | None = None  # whether the model has this label; None if there is no model
    pairs_only: bool = False
    entities: bool = False  # whether tags mark spans
    splitter: Splitter | None = None  # if the input is running text

    @property
    def needs_labels(self) -> bool:
        return self.use != Use.INPUT

    def mostly_labels(self, values: Iterable[str]) -> bool:
        """Whether a column with these values may be the one that the model predicts."""
        distinct = set(values)
        return self.is_label is None or 2 * sum(map(self.is_label, distinct)) >= len(distinct)


class Ambiguous(UserError):
    """A file has two readings, and only the user can choose."""

    def __init__(self, place: str, what: str, readings: Iterable[tuple[str, str]]) -> None:
        """`readings` has a description of each, and the flag that chooses it."""
        listed = list(readings)[:6]
        super().__init__(
            f"{place}: {what} could be {' or '.join(described for described, _ in listed)}; "
            f"choose with {' or '.join(flag for _, flag in listed)}, or in a run with data.columns"
        )

    def __reduce__(self) -> Any:
        return UserError, self.args


class Origin(NamedTuple):
    """Where an example came from. Its rows, and those around it that hold no example, are written back with it."""

    layout: "Layout[Any]"
    rows: Sequence[Row]
    before: list[Row]
    after: list[Row]
    detail: Any = None  # whatever else its layout needs to write it


class Example(Protocol):
    @property
    def origin(self) -> Origin | None: ...


E = TypeVar("E", bound=Example)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Layout(abc.ABC, Generic[E]):
    """How one file holds its examples."""

    table: Table
    names: Sequence[str] = ()  # of the columns that it uses, the label's last; a model keeps them as `Wanted.known`

    @property
    @abc.abstractmethod
    def description(self) -> str:
        """The name of the format, and the columns that are used and left out."""

    @abc.abstractmethod
    def read(self, blemishes: Blemishes) -> Iterator[E | Row]:
        """Yields the examples, and between them any rows that belong to none."""

    @abc.abstractmethod
    def annotated(self, example: E, origin: Origin) -> Iterable[Row]:
        """Returns an example's own rows, with the annotation that the example now has."""

    def converted(self, origin: Origin, convert: Convert) -> Iterable[Row]:
        """Returns an example's own rows, with their text converted and their annotation as it was."""
        raise UserError(f"{self.table.path}: its text cannot be changed in place; a run can transliterate as it reads")

    def header(self, first: E | None) -> Iterable[Row]:
        """Returns the rows above the examples: for writing the annotation of `first`, or as they were if it is None."""
        return ()

    def origin(self, rows: Sequence[Row], detail: Any = None) -> Origin:
        return Origin(self, rows, [], [], detail)

    def examples(self, blemishes: Blemishes) -> Iterator[E]:
        """Yields the examples. A row that belongs to none goes with the example before it, or else the first."""
        held: E | None = None
        loose: list[Row] = []
        for item in self.read(blemishes):
            if isinstance(item, Row):
                loose.append(item)
                continue
            if held is not None:
                yield held
            elif item.origin:
                item.origin.before[:0] = loose
            held, loose = item, item.origin.after if item.origin else []
        if held is not None:
            yield held

    def rows(self, examples: Iterable[E], convert: Convert | None = None) -> Iterator[Row]:
        """Yields the whole file again: with the examples' annotation, or else with its text converted."""
        for index, example in enumerate(examples):
            assert example.origin
            if index == 0:
                yield from self.header(None if convert else example)
            yield from example.origin.before
            yield from self.converted(example.origin, convert) if convert else self.annotated(example, example.origin)
            yield from example.origin.after
