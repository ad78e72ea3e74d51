"""WebAnno TSV 3, which INCEpTION exports too. Each feature of a span layer is a column."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from glossax import limits
from glossax.messages import UserError
from glossax.text.composing import composed
from glossax.text.conllu import BLANK
from glossax.text.formats.blemishes import Blemishes, Fault
from glossax.text.formats.layout import Ambiguous, Origin, Wanted
from glossax.text.formats.tables.opening import Opened
from glossax.text.formats.tables.table import Column, Row
from glossax.text.formats.words import iob
from glossax.text.formats.words.tagged import Tagged, TaggedLayout

_FORMAT, _SPAN_LAYER, _LAYER = "#FORMAT=WebAnno TSV 3", "#T_SP=", "#T_"
_ENTITY_LAYER = "de.tudarmstadt.ukp.dkpro.core.api.ner.type.NamedEntity"
_FIRST_FEATURE = 3  # after the token's id, offsets and text

_TOKEN = re.compile(r"[0-9]+-[0-9]+\t")  # a part of a token has an id such as 1-2.1
_LINE = re.compile(r"#|[0-9]+-[0-9.]+\t")
_VALUE = re.compile(r"((?:[^\\\[|]|\\.)*)(?:\[([0-9]+)\])?")
_RESERVED = re.compile(r"[\\\[\]|_;*]|->")


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class WebAnno(TaggedLayout):
    top: Sequence[Row]
    column: int  # with the tags, or where a new layer's column is inserted
    siblings: Sequence[int]  # the other features of its layer
    entities: bool

    @property
    def description(self) -> str:
        return "WebAnno TSV" + (f"; tags: {self.names[-1]}" if self.has_tags else "")

    def read(self, blemishes: Blemishes) -> Iterator[Tagged | Row]:
        rows = (row for row in self.table.rows() if row.number > self.top[-1].number)
        for is_empty, group in itertools.groupby(rows, key=lambda row: row.is_empty):
            block = list(itertools.islice(group, None if is_empty else limits.WORDS + 1))
            if not is_empty:
                limits.check_words(len(block), self.table.place(block[0]))
            for row in () if is_empty else block:
                if not _LINE.match(row.cells[0]):
                    raise UserError(f"{self.table.place(row)}: expected a word's id, such as 1-2, and then a tab")
            if tokens := [row for row in block if _TOKEN.match(row.cells[0])]:
                yield self._sentence(block, tokens, blemishes)
            else:
                yield from block

    def header(self, first: Tagged | None) -> Iterable[Row]:
        if self.has_tags:
            return self.top
        # Span layers are declared first, and their columns come first.
        return [self.top[0], Row([f"{_SPAN_LAYER}{self.names[-1].replace('.value', '|value')}"]), *self.top[1:]]

    def annotated(self, example: Tagged, origin: Origin) -> Iterable[Row]:
        values = [BLANK if tag == BLANK else _escaped(tag) for tag in example.tags]
        marks = [""] * len(values)
        if self.entities:
            values = [BLANK] * len(values)
            for start, end, kind in iob.find(example.tags):
                values[start:end] = [_escaped(kind)] * (end - start)
                # An id joins the words of a span, and must be unique in the file. The first word's line number is.
                if end - start > 1:
                    marks[start:end] = [f"[{10**6 + example.line_numbers[start]}]"] * (end - start)
        remaining = zip(values, marks, strict=True)
        for row in origin.rows:
            if row.cells[0].startswith("#"):
                yield row
                continue
            value, mark = next(remaining) if _TOKEN.match(row.cells[0]) else (BLANK, "")
            own = Row(row.cells[0].split("\t"))
            if not self.has_tags:
                own.cells.insert(self.column, BLANK)
            siblings: dict[Column, str] = dict.fromkeys(self.siblings, BLANK if value == BLANK else f"*{mark}")
            yield Row(["\t".join(own.but({**siblings, self.column: value + mark}, BLANK).cells)])
        if not origin.after:
            yield Row([""])

    def _sentence(self, block: Sequence[Row], tokens: Sequence[Row], blemishes: Blemishes) -> Tagged:
        rows = [Row(row.cells[0].split("\t"), row.number) for row in tokens]
        for row in rows:
            if len(row.cells) <= (self.column if self.has_tags else _FIRST_FEATURE - 1) or not row.cells[2].strip():
                raise UserError(f"{self.table.place(row)}: expected a word, and the columns that the header declares")
        tags = [BLANK] * len(rows)
        try:
            if self.has_tags:
                tags = self._tags([row.cells[self.column].strip() for row in rows])
        except Fault as fault:
            blemishes.skip(str(fault), self.table.place(rows[0]))
        words, numbers = [_unescaped(row.cells[2]) for row in rows], [row.number for row in rows]
        return Tagged(
            words=words, tags=tags, path=str(self.table.path), line_numbers=numbers, origin=self.origin(block)
        )

    def _tags(self, values: Sequence[str]) -> list[str]:
        tags, open_id = [], None
        for value in values:
            if (match := _VALUE.fullmatch(value)) is None:
                raise Fault(f"annotations overlap in {value!r:.60}")
            kind = composed(_unescaped(match[1]))
            if match[1] in (BLANK, ""):
                tags.append(iob.OUTSIDE if self.entities else BLANK)
            elif not self.entities:
                tags.append(BLANK if match[1] == "*" else kind)
            elif match[1] == "*":
                raise Fault("an entity has no type")
            else:
                tags.append(f"{'I' if match[2] and match[2] == open_id else 'B'}-{kind}")
            open_id = match[2]
        return tags


def recognize(file: Opened, wanted: Wanted) -> Iterator[WebAnno]:
    if not (file.lines and file.lines.filled[0].startswith(_FORMAT)):
        return
    top = [file.lines.start[0], *itertools.takewhile(lambda r: r.cells[0].startswith(_LAYER), file.lines.start[1:])]
    features: dict[str, tuple[int, list[int]]] = {}  # by `layer.feature`: its column, and those of its layer
    column = _FIRST_FEATURE
    for row in top:
        if row.cells[0].startswith(_SPAN_LAYER):
            layer, *names = row.cells[0].removeprefix(_SPAN_LAYER).rstrip("\t").split("|")
            own = list(range(column, column + max(len(names), 1)))
            features |= {f"{layer}.{name}": (index, own) for name, index in zip(names, own, strict=False)}
            column = own[-1] + 1
    name = _feature(list(features), wanted, str(file.path))
    if name is None and wanted.needs_labels:
        raise UserError(f"{file.path}: found no span layer with the tags; it has {', '.join(features) or 'none':.300}")
    column, own = features[name] if name else (_FIRST_FEATURE, [])
    yield WebAnno(
        table=file.lines,
        names=("", name or f"{_ENTITY_LAYER if wanted.entities else 'webanno.custom.Tag'}.value"),
        has_tags=name is not None,
        top=top,
        column=column,
        siblings=[index for index in own if index != column],
        entities=wanted.entities,
    )


def _feature(names: Sequence[str], wanted: Wanted, place: str) -> str | None:
    if wanted.columns:
        return next((name for name in names if f".{name}".lower().endswith(f".{wanted.columns[-1]}".lower())), None)
    usual = f"{_ENTITY_LAYER}.value" if wanted.entities else "webanno.custom.Tag.value"
    if found := [name for name in (*wanted.known[-1:], usual) if name in names]:
        return found[0]
    if not wanted.needs_labels:
        return None
    if wanted.entities:  # the other built-in layers are for tags, lemmas and the like
        names = [name for name in names if not name.startswith("de.tudarmstadt")]
    if len(names) > 1:
        short = [".".join(name.split(".")[-2:]) for name in names]
        raise Ambiguous(place, "the tags", [(name, f"--columns=token,{name}") for name in short])
    return names[0] if names else None


def _escaped(text: str) -> str:
    return _RESERVED.sub(lambda match: f"\\{match[0]}", text)


def _unescaped(text: str) -> str:
    return re.sub(r"\\([\\\[\]|_;*]|->)", r"\1", text)
