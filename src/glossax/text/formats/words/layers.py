"""Chooses which of a file's layers of annotation holds the tags, and reads them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from glossax.messages import UserError
from glossax.storage import files
from glossax.storage.files import File
from glossax.text.composing import composed
from glossax.text.conllu import BLANK
from glossax.text.formats.blemishes import Fault
from glossax.text.formats.layout import Ambiguous, Use, Wanted
from glossax.text.formats.tables import cells
from glossax.text.formats.tables.columns import fold
from glossax.text.formats.tables.table import Column
from glossax.text.formats.words import iob
from glossax.text.formats.words.iob import OUTSIDE, Scheme

NAMES_FILE = "tags.names"  # beside a file whose tags are numbers

PREDICTED = "predicted_tag"  # the name of an added column, if the usual name would be mistaken for another's

_ENTITY_NAMES = ("ner", "nertag", "nertags", "nerlabel", "nerlabels", "ne", "netag", "entity", "entities", "iob2")
_TAG_NAMES = ("tag", "tags", "label", "labels", "bio", "iob")

# The phrase types of CoNLL 2000 and 2003, whose chunk tags look like entity tags.
_CHUNKS = {"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP", "NC", "VC", "PC"}


class Layer(NamedTuple):
    """A column, or a key of CoNLL-U's MISC, that may hold the tags."""

    key: Column
    name: str  # empty if it has none
    title: str
    values: Sequence[str]  # of the first words
    flag: str  # that chooses it
    class_names: Sequence[str] = ()  # what its numbers stand for

    @property
    def labels(self) -> list[str]:
        """Its values that are not blank, by their names if they are numbers."""
        return [_named(value, self.class_names) or value for value in self.values if value not in ("", BLANK)]

    @property
    def scheme(self) -> Scheme | None:
        return iob.scheme_of(self.labels)

    @property
    def is_numbered(self) -> bool:
        return bool(self.labels) and all(cells.without_zero_fraction(x).lstrip("-").isdecimal() for x in self.labels)


class TagReader(NamedTuple):
    scheme: Scheme | None  # None if the tags are plain labels
    class_names: Sequence[str] = ()

    def read(self, values: Sequence[str]) -> list[str]:
        """Returns a sentence's tags. Raises Fault if one is not of the file's kind."""
        tags = []
        for value in values:
            tag = _named(value, self.class_names) if self.class_names and value != BLANK else composed(value)
            if tag and self.scheme:
                tag = self.scheme.prefixed(tag)
            if tag is None:
                like = "the number of a tag" if self.class_names else "a tag such as B-PER, I-PER or O"
                raise Fault(f"{value[:40]!r} is not {like}")
            tags.append(cells.without_surrogates(tag) or BLANK)
        return iob.to_iob2(tags) if self.scheme else tags


def choose(layers: Sequence[Layer], wanted: Wanted, place: str) -> Layer | None:
    """Returns the layer with the tags, or None if there is none. In input, that is the layer to replace."""
    named = [fold(PREDICTED)] if wanted.use == Use.SYSTEM else []
    for name in [*named, *filter(None, map(fold, wanted.known[-1:]))]:
        if found := [layer for layer in layers if fold(layer.name) == name]:
            return found[0]
    if wanted.entities:
        layers = _entity_layers(layers)
    if wanted.use == Use.INPUT:
        layers = [layer for layer in layers if _is_predicted(layer, wanted)]
    layers = _preferring(layers, lambda layer: fold(layer.name) in _TAG_NAMES)
    layers = _preferring(layers, lambda layer: bool(set(map(str.upper, layer.labels)) - {OUTSIDE}))
    if len(layers) > 1 and wanted.entities:
        layers = [layer for layer in layers if not any(_is_nested(layer, outer) for outer in layers)]
    if len(layers) > 1 and (wanted.use == Use.SYSTEM or not any(map(_inside, layers))):
        return layers[-1]
    if len(layers) > 1:
        readings = (
            (f"{one.title} ({', '.join(list(dict.fromkeys(_inside(one)))[:3]):.60})", one.flag) for one in layers
        )
        raise Ambiguous(place, "the tags", readings)
    return layers[0] if layers else None


def reader_of(layer: Layer | None, wanted: Wanted, path: File) -> TagReader:
    """Returns how to read the tags of the chosen layer."""
    if layer is None:
        return TagReader(None)
    if layer.is_numbered and (beside := _names_beside(path)):
        layer = layer._replace(class_names=beside)
    if not wanted.entities:
        return TagReader(None, layer.class_names)
    if layer.is_numbered and wanted.needs_labels:
        raise UserError(
            f"{path}: the tags in {layer.title} are numbers; write their names, one on each line and starting with "
            f"that of 0, in a file {NAMES_FILE} beside it"
        )
    # All the names show the scheme better than the first words do.
    scheme = iob.scheme_of([*layer.class_names, *[OUTSIDE] * len(layer.class_names)]) if layer.class_names else None
    return TagReader(scheme or layer.scheme or Scheme.TYPES, layer.class_names)


def added_name(names: Sequence[str], wanted: Wanted, usual: str) -> str:
    """Returns the name for a new column of predictions, in a file whose columns have these `names`."""
    name = wanted.known[-1] if wanted.known and wanted.known[-1] else usual
    return PREDICTED if any(map(is_tag_name, names)) or fold(name) in map(fold, names) else name


def is_tag_name(name: str) -> bool:
    return fold(name) in (*_ENTITY_NAMES, *_TAG_NAMES)


def _entity_layers(layers: Sequence[Layer]) -> Sequence[Layer]:
    """Returns the layers that are most like entity tags."""
    fitting = [one for one in layers if one.scheme or (one.is_numbered and is_tag_name(one.name))]
    fitting = _preferring(fitting, lambda layer: fold(layer.name) in _ENTITY_NAMES)
    fitting = _preferring(fitting, lambda layer: not _is_chunks(layer))
    if not fitting and len(layers) == 1 and layers[0].is_numbered:
        return layers
    return _preferring(fitting, lambda layer: layer.scheme != Scheme.TYPES and bool(_inside(layer)))


def _is_predicted(layer: Layer, wanted: Wanted) -> bool:
    """Whether a layer of the input holds the model's own kind of tags."""
    if not layer.labels or (layer.is_numbered and wanted.entities):
        return is_tag_name(layer.name) or not (layer.name or layer.labels)
    if not (wanted.entities and layer.scheme):
        return wanted.mostly_labels(layer.labels)
    # A model may know only some of a file's types.
    tags = list(filter(None, map(layer.scheme.prefixed, _inside(layer))))
    return not tags or any(wanted.mostly_labels([tag]) for tag in set(tags))


def _preferring(layers: Sequence[Layer], is_better: Callable[[Layer], bool]) -> list[Layer]:
    return list(filter(is_better, layers)) or list(layers)


def _inside(layer: Layer) -> list[str]:
    return [label for label in layer.labels if label.upper() != OUTSIDE]


def _is_chunks(layer: Layer) -> bool:
    inside = _inside(layer)
    return "chunk" in fold(layer.name) or 2 * sum(tag[2:].upper() in _CHUNKS for tag in inside) > len(inside)


def _is_nested(layer: Layer, outer: Layer) -> bool:
    """Whether the layer has only a few entities, all within those of another, as in GermEval."""
    inner, around = (
        {i for i, x in enumerate(one.values) if x.upper() not in ("", BLANK, OUTSIDE)} for one in (layer, outer)
    )
    return inner < around and 2 * len(inner) <= len(around)


def _named(value: str, names: Sequence[str]) -> str | None:
    """Returns the name of a numbered tag. transformers marks a word that has no tag with a negative number."""
    number = cells.without_zero_fraction(value)
    if not (names and number.removeprefix("-").isdecimal() and len(number) < 10):
        return value
    if int(number) < 0:
        return BLANK
    return names[int(number)] if int(number) < len(names) else None


def _names_beside(path: File) -> list[str]:
    if not (isinstance(path, Path) and (beside := path.with_name(NAMES_FILE)).is_file()):
        return []
    return [line.strip() for _, line in files.read_lines(beside) if line.strip()]
