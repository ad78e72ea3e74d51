"""Records with a text, and entities as offsets into it: the exports of doccano, Prodigy and Label Studio.

The words are found without a look at the entities, so that gold and predictions have the same ones.
"""

import bisect
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from glossax import limits
from glossax.text.composing import composed
from glossax.text.conllu import BLANK
from glossax.text.formats import offsets, raw_text
from glossax.text.formats.blemishes import Blemishes, Fault
from glossax.text.formats.layout import Ambiguous, Origin, Wanted
from glossax.text.formats.tables import cells
from glossax.text.formats.tables.columns import Columns, find_columns
from glossax.text.formats.tables.opening import Opened
from glossax.text.formats.tables.table import Row
from glossax.text.formats.words import iob, layers
from glossax.text.formats.words.iob import Span
from glossax.text.formats.words.tagged import Tagged, TaggedLayout
from glossax.text.splitter import Splitter, word_places

_SPAN_NAMES = ("spans", "entities", "label", "labels", "ents")
_STUDIO, _STUDIO_DATA = "annotations", "data"

# The keys of a span's start, end and type, if it is an object.
_KEYS = (("start", "end", "labels"), ("start_offset", "end_offset", "label"), ("start", "end", "label"))
_OTHER_KEYS = (("start", "end", "type"), ("start", "end", "entity"), ("begin", "end", "label"))

Places = Sequence[tuple[int, int]]  # the start and end of each word in its text


class Marked(NamedTuple):
    start: int
    end: int
    kind: str
    text: str | None = None  # if the tool has recorded it


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class TextSpans(TaggedLayout):
    columns: Columns
    text: str
    field: str  # with the spans
    keys: Sequence[str] | None  # of a span, or None if it is a list
    splitter: Splitter | None

    @property
    def description(self) -> str:
        if self._is_studio:
            return f"Label Studio's JSON; text: {self.text}"
        return f"spans in {self.table.name}; {self.columns.describe({'text': [self.text], 'entities': [self.field]})}"

    def read(self, blemishes: Blemishes) -> Iterator[Tagged | Row]:
        for row in self.table.rows():
            place = self.table.place(row)
            record = row.get(_STUDIO_DATA) if self._is_studio else row.cells
            if not isinstance(record, dict) or record.get(self.text) is None:
                blemishes.skip(f"{self.text} is missing", place)
                yield row
                continue
            text = blemishes.text(record[self.text], self.text, place)
            places = _own_tokens(row.get("tokens"), text) or word_places(text, self.splitter)
            limits.check_words(len(places), place)
            if not places:
                yield row
                continue
            tags = [BLANK] * len(places)
            try:
                if (marked := self._marked(row)) is not None:
                    tags = tags_of(marked, text, places, blemishes, place)
            except Fault as fault:
                blemishes.skip(str(fault), place)
            words = [text[start:end] for start, end in places]
            yield Tagged(words=words, tags=tags, path=place, origin=self.origin([row], (text, places)))

    def annotated(self, example: Tagged, origin: Origin) -> Iterable[Row]:
        text, places = origin.detail
        tokens = origin.rows[0].get("tokens")
        has_tokens = bool(_own_tokens(tokens, text))
        spans: list[Any] = []
        for number, (first, after, kind) in enumerate(iob.find(example.tags)):
            start, end = places[first][0], places[after - 1][1]
            score = {"score": round(example.entity_confidences[number], 4)} if example.entity_confidences else {}
            if self.keys is None and not score:
                spans.append([start, end, kind])
                continue
            keys = self.keys or _KEYS[-1]
            span = dict(zip(keys, (start, end, [kind] if keys[2] == "labels" else kind), strict=True))
            span["text"] = text[start:end]
            if has_tokens:
                span |= _token_numbers(tokens, start, end)
            spans.append(self._result(origin.rows[0], span) | score if self._is_studio else span | score)
        return [origin.rows[0].but({self.field: [{"result": spans}] if self._is_studio else spans})]

    def fields(self, origin: Origin) -> tuple[dict[str, object], Sequence[dict[str, str]]]:
        return {name: cell for name, cell in origin.rows[0].cells.items() if name != self.text}, ()

    @property
    def _is_studio(self) -> bool:
        return _is_studio(self.columns)

    def _marked(self, row: Row) -> list[Marked] | None:
        """Returns a record's spans, or None if nobody has annotated it."""
        listed = row.get(self.field) if self.has_tags else None
        if row.get("answer") in ("reject", "ignore"):  # Prodigy's verdict on the whole record
            return None
        if listed is None:
            return [] if self.has_tags and row.get("answer") == "accept" else None
        if not self._is_studio:
            return sorted(map(_span, _items(listed)), key=_order)
        done = [one for one in _items(listed, dict) if not one.get("was_cancelled")]
        done = [one for one in done if one.get("ground_truth")] or done
        versions = {tuple(sorted(map(_span, _values(one)), key=_order)) for one in done}
        if len(versions) > 1:
            raise Fault("its annotations disagree, and none is marked as the ground truth")
        return list(versions.pop()) if versions else None

    def _result(self, row: Row, span: dict[str, Any]) -> dict[str, Any]:
        """Label Studio names the control and the text that a result belongs to, as its project has named them."""
        names = {"from_name": "label", "to_name": "text"}
        for annotations in (row.get(_STUDIO), self.columns.sample[0].get(_STUDIO)):
            try:
                names = {key: annotations[0]["result"][0][key] for key in names}
                break
            except (TypeError, LookupError):
                continue
        return names | {"type": "labels", "value": span}


def recognize(file: Opened, wanted: Wanted) -> Iterator[TextSpans]:
    if not (wanted.entities and file.tables and file.tables[0].has_keys):
        return
    if (columns := find_columns(file.tables[0], lambda _: False)) is None:
        return
    field: str | None = None
    keys: Sequence[str] | None = None
    if _is_studio(columns):
        data = [Row(row.get(_STUDIO_DATA), row.number) for row in columns.sample if isinstance(row.get("data"), dict)]
        inner = Columns(columns.table, {key: key for row in data for key in row.cells}, data)
        text = raw_text.text_column(inner, wanted.columns[:1])
        field, keys = _STUDIO, _KEYS[0]
    else:
        text = raw_text.text_column(columns, wanted.columns[:1], wanted.known[:1])
        if text is not None and (field := _span_field(columns, str(text), wanted)):
            first = next((span for row in columns.sample for span in cells.as_list(row.get(field)) or ()), None)
            keys = _keys(first) if first is not None else None if field in ("label", "labels") else _KEYS[-1]
    if text is None or not isinstance(text, str) or (field is None and wanted.needs_labels):
        return
    name = field or layers.added_name(list(columns.names.values()), wanted, "spans")
    yield TextSpans(
        table=columns.table,
        names=(text, name),
        has_tags=field is not None,
        columns=columns,
        text=text,
        field=name,
        keys=keys if field else _KEYS[-1],
        splitter=wanted.splitter,
    )


def tags_of(marked: Sequence[Marked], text: str, places: Places, blemishes: Blemishes, place: str) -> list[str]:
    """Returns the IOB2 tags of the words at `places`. Raises Fault if the spans cannot be tags."""
    starts, ends = [start for start, _ in places], [end for _, end in places]
    edges = (set(starts), set(ends))
    spans = set()
    for one in marked:
        start, end = _located(one, text, edges)
        if (start, end) != (one.start, one.end):
            blemishes.mend("moved an entity whose offsets were not counted in code points", place)
        span = Span(bisect.bisect_right(ends, start), bisect.bisect_left(starts, end), one.kind)
        if span.start >= span.end:
            raise Fault(f"the entity at {one.start} has no word")
        if starts[span.start] < start or ends[span.end - 1] > end:
            blemishes.mend("widened an entity to whole words", place)
        spans.add(span)
    for first, second in itertools.pairwise(sorted(spans)):
        if second.start < first.end:
            raise Fault(f"entities overlap at {text[starts[second.start] : ends[second.start]]!r:.40}")
    return iob.from_spans(sorted(spans), len(places))


def _located(one: Marked, text: str, edges: tuple[set[int], set[int]]) -> tuple[int, int]:
    """Returns a span's offsets in code points. Its own text settles them, or else the edges of the words."""

    def fits(start: int, end: int) -> bool:
        part = text[start:end]
        if not 0 <= start < end <= len(text):
            return False
        if one.text is not None:
            return composed(part).split() == composed(one.text).split()
        return end - len(part.lstrip()) in edges[0] and start + len(part.rstrip()) in edges[1]

    if fits(one.start, one.end):
        return one.start, one.end
    found = {span for span in offsets.recounted(text, one.start, one.end) if fits(*span)}
    if len(found) == 1:
        return found.pop()
    if one.text is None and not found and 0 <= one.start < one.end <= len(text):
        return one.start, one.end
    wanted = "" if one.text is None else f", not {one.text!r:.60}"
    raise Fault(f"from {one.start} to {one.end} the text has {text[max(one.start, 0) : one.end]!r:.60}{wanted}")


def _is_studio(columns: Columns) -> bool:
    return isinstance(columns.sample[0].get(_STUDIO_DATA), dict)


def _span_field(columns: Columns, text: str, wanted: Wanted) -> str | None:
    if len(wanted.columns) > 1:
        return next(map(str, columns.given(wanted.columns[1:]) or ()), None)

    def holds_spans(name: str) -> bool:
        lists = [row.get(name) for row in columns.sample if row.get(name) is not None]
        first = next((one[0] for one in lists if isinstance(one, list) and one), None)
        if first is None:
            return bool(lists) and all(one == [] for one in lists) and name in (*_SPAN_NAMES, *wanted.known[1:])
        return (isinstance(first, list) and len(first) >= 3) or _keys(first) is not None

    found = [name for name in map(str, columns.names) if name != "tokens" and holds_spans(name)]
    for names in ([layers.PREDICTED], wanted.known[1:], [n for n in found if any(r.get(n) for r in columns.sample)]):
        found = [name for name in found if name in names] or found
    if len(found) > 1:
        raise Ambiguous(columns.place, "the entities", [(name, columns.flag(text, name)) for name in found])
    return found[0] if found else None


def _keys(span: Any) -> Sequence[str] | None:
    fitting = (keys for keys in (*_KEYS, *_OTHER_KEYS) if isinstance(span, dict) and all(key in span for key in keys))
    return next(fitting, None)


def _span(item: Any) -> Marked:
    keys = _keys(item)
    parts = [item[key] for key in keys] if keys else item
    start, end, kind = parts[:3] if isinstance(parts, list) and len(parts) >= 3 else [None] * 3
    if isinstance(kind, list) and len(kind) == 1:
        kind = kind[0]
    if not (type(start) is type(end) is int and isinstance(kind, str) and kind.strip()):
        raise Fault(f"expected a start, an end and one type, found {item!r:.80}")
    text = item.get("text") if keys else None
    return Marked(
        start, end, composed(" ".join(cells.without_surrogates(kind).split())), text if isinstance(text, str) else None
    )


def _order(span: Marked) -> tuple[int, int, str]:
    return span[:3]


def _items(listed: Any, kind: type = object) -> list[Any]:
    if not isinstance(listed, list) or not all(isinstance(item, kind) for item in listed):
        raise Fault(f"expected a list of annotations, found {listed!r:.80}")
    return listed


def _values(annotation: dict[str, Any]) -> list[Any]:
    """Returns the spans among the results of an annotation in Label Studio, which may hold relations too."""
    return [one.get("value") for one in _items(annotation.get("result"), dict) if one.get("type", "labels") == "labels"]


def _own_tokens(tokens: Any, text: str) -> Places:
    """Returns the places of the words that Prodigy has stored, if they are in order."""
    if not (isinstance(tokens, list) and all(isinstance(token, dict) for token in tokens)):
        return []
    places = [(token.get("start"), token.get("end")) for token in tokens]
    edges = [0, *itertools.chain.from_iterable(places), len(text)]
    if not all(type(edge) is int for edge in edges) or edges != sorted(edges):
        return []
    if any(token.get("text", text[a:b]) != text[a:b] for token, (a, b) in zip(tokens, places, strict=True)):
        return []
    return [(start, end) for start, end in places if text[start:end].strip()]


def _token_numbers(tokens: Sequence[dict[str, Any]], start: int, end: int) -> dict[str, int]:
    first = bisect.bisect_right(tokens, start, key=lambda token: token["end"])
    return {"token_start": first, "token_end": bisect.bisect_left(tokens, end, key=lambda token: token["end"])}
