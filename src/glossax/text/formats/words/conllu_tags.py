"""CoNLL-U as tagged words. The tags are any of its columns, or the values of one key in MISC."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence

from glossax.messages import UserError
from glossax.text import conllu
from glossax.text.conllu import BLANK, Sentence
from glossax.text.formats.blemishes import Blemishes, Fault
from glossax.text.formats.layout import Convert, Origin, Wanted
from glossax.text.formats.tables.columns import is_number
from glossax.text.formats.tables.opening import Opened
from glossax.text.formats.tables.table import Row
from glossax.text.formats.words import iob, layers
from glossax.text.formats.words.layers import Layer, TagReader
from glossax.text.formats.words.tagged import Tagged, TaggedLayout

_SAMPLE_SENTENCES = 200
_NO_TAGS = ("id", "form", "head", "deps")
_OWN_KEYS = ("Doubt", "SpaceAfter", "SpacesAfter", "SpacesBefore")


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class ConlluTags(TaggedLayout):
    name: str  # of a column, or of a key in MISC
    is_key: bool
    reader: TagReader

    @property
    def description(self) -> str:
        place = f"{self.name}= in MISC" if self.is_key else self.name.upper()
        return "CoNLL-U; words: FORM" + (f"; tags: {place}" if self.has_tags else "")

    def read(self, blemishes: Blemishes) -> Iterator[Tagged]:
        for sentence in conllu.iterate(self.table.path):
            tags = [BLANK] * len(sentence)
            try:
                if self.has_tags:
                    # Many treebanks give the key only to the words of entities.
                    missing = iob.OUTSIDE if self.reader.scheme else BLANK
                    tags = self.reader.read([x or missing for x in _values(sentence, self.name, self.is_key)])
            except Fault as fault:
                blemishes.skip(str(fault), sentence.place())
            origin = self.origin((), sentence)
            yield Tagged(
                words=sentence.words, tags=tags, path=sentence.path, line_numbers=sentence.line_numbers, origin=origin
            )

    def annotated(self, example: Tagged, origin: Origin) -> Iterable[Row]:
        sentence: Sentence = origin.detail
        if self.is_key:
            sentence = sentence.with_misc([{self.name: tag} for tag in example.tags])
        else:
            sentence = sentence.with_columns({self.name: example.tags})
        if example.confidences:
            sentence = sentence.with_misc([{"TagConfidence": f"{one:.4f}"} for one in example.confidences])
        return _rows(sentence)

    def converted(self, origin: Origin, convert: Convert) -> Iterable[Row]:
        return _rows(origin.detail.converted(convert))


def recognize(file: Opened, wanted: Wanted) -> Iterator[ConlluTags]:
    if not (file.lines and conllu.is_conllu(file.path)):
        return
    sample = list(itertools.islice(conllu.iterate(file.path), _SAMPLE_SENTENCES))
    keys = dict.fromkeys(key for sentence in sample for misc in sentence.misc for key in misc)
    found = [_layer(sample, name, False) for name in sample[0].columns if name not in _NO_TAGS]
    found += [_layer(sample, key, True) for key in keys if key not in _OWN_KEYS and not key.endswith("Confidence")]
    if wanted.columns:
        layer: Layer | None = _given(found, wanted.columns[-1], sample[0], wanted)
    else:
        layer = layers.choose([one for one in found if _may_be_tags(one, wanted)], wanted, sample[0].place())
    if layer is None and wanted.needs_labels:
        raise UserError(f"{file.path}: no word has a gold tag, in a column or in MISC")
    usual = (
        wanted.columns[-1]
        if wanted.columns
        else layers.added_name(list(keys), wanted, "NER" if wanted.entities else "Tag")
    )
    name = layer.name if layer else "".join(usual.replace("=", "").replace("|", "").split())
    yield ConlluTags(
        table=file.lines,
        names=("form", name),
        has_tags=layer is not None,
        name=name,
        is_key=layer is None or layer.key == f"misc.{name}",
        reader=layers.reader_of(layer, wanted, file.path),
    )


def _values(sentence: Sentence, name: str, is_key: bool) -> list[str]:
    return [misc.get(name, "") for misc in sentence.misc] if is_key else sentence.column(name)


def _layer(sample: Sequence[Sentence], name: str, is_key: bool) -> Layer:
    values = [value for sentence in sample for value in _values(sentence, name, is_key)]
    title = f"{name}= in MISC" if is_key else name.upper()
    return Layer(f"misc.{name}" if is_key else name, name, title, values, f"--columns=form,{name}")


def _may_be_tags(layer: Layer, wanted: Wanted) -> bool:
    if layer.key == "misc" and any("=" in value for value in layer.labels):
        return False
    if not wanted.needs_labels and layer.name in wanted.known[-1:]:
        return True
    is_own = layer.key in ("lemma", "upos", "feats", "deprel")
    if wanted.entities and (is_own or layer.key == "xpos"):
        return bool(layer.labels) and layer.scheme == iob.Scheme.PREFIXED
    return bool(layer.labels)


def _given(found: Sequence[Layer], name: str, first: Sentence, wanted: Wanted) -> Layer | None:
    if is_number(name) and int(name) <= len(first.columns):
        name = first.columns[int(name) - 1]
    layer = next((one for one in found if one.name.casefold() == name.casefold()), None)
    if layer is None and wanted.needs_labels:
        raise UserError(f"{first.path} has no tags in {name}; it has {', '.join(one.name for one in found):.300}")
    return layer


def _rows(sentence: Sentence) -> list[Row]:
    return [Row([line]) for line in conllu.to_text([sentence]).split("\n")[:-1]]
