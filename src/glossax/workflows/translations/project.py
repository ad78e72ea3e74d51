"""`glossax project`: carries the annotation of sentences over to their translations."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from glossax.alignment import projection
from glossax.alignment.links import Links
from glossax.messages import UserError, each_warning_once, note, note_once, plural
from glossax.storage import files
from glossax.tasks import registry
from glossax.tasks.tagging.taggers import Tagger
from glossax.tasks.task import Task
from glossax.text import conllu, plain, wrapping
from glossax.text.conllu import BLANK, Sentence
from glossax.text.formats import catalogue
from glossax.text.formats.words.tagged import Tagged
from glossax.text.sources import locate
from glossax.text.splitter import Splitter
from glossax.workflows import model_sources
from glossax.workflows.data import inspection
from glossax.workflows.inference import outputs, splitters
from glossax.workflows.translations import bitext
from glossax.workflows.translations.align import checked_output
from glossax.workflows.translations.aligners import Aligner
from glossax.workflows.translations.bitext import Bitext

TASKS = ("ud", "ner", "tag")
_ANNOTATION = ("lemma", "upos", "xpos", "feats", "head", "deprel")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    links: str | None = None  # a file of them, which replaces the aligner
    task: str | None = None
    columns: str | None = None
    segmenter: str | None = None


@each_warning_once()
def project(source: str, target: str, output: str | None, aligner: Aligner, options: Options) -> None:
    paths = locate.one_file(source), locate.one_file(target)
    links_path = locate.one_file(options.links) if options.links else None
    if links_path and aligner != Aligner():
        raise UserError("--links replaces the aligner; leave out --model, --method, --layer and --join")
    if output_path := checked_output(output, [*paths, *filter(None, [links_path])], aligner):
        catalogue.check_output(None, output_path)
        if options.segmenter:
            outputs.check_not_model(model_sources.find_to_run(options.segmenter), output_path)

    kind = options.task or inspection.recognize(paths[0], options.columns)
    if kind not in TASKS:
        raise UserError(
            f"{source} has no tags, trees or entities to project (it reads as {kind}). Annotate it with "
            f"`glossax predict --lines=sentences`, or give --task as {', '.join(TASKS)}"
        )
    task = registry.find_task(kind, options.columns)
    examples = task.read(paths[0])
    task.review(examples, source)
    text = bitext.paired(as_sentences(task, examples), _translations(paths[1], options), paths)
    found = text.read_links(links_path)[1] if links_path else aligner.align(text.pairs)
    links = list(map(projection.plausible, text.pairs, found))

    files.write_output(as_text(task, carried(task, [examples[index] for index in text.kept], text, links)), output_path)


def carried(task: Task[Any], examples: Sequence[Any], text: Bitext, links: Sequence[Links]) -> list[Any]:
    """Returns the translations with the annotation of `examples`, which are the source's sentences."""
    if isinstance(task, Tagger):
        return _tagged(text, [example.tags for example in examples], links, task.has_entities)
    return _trees(dataclasses.replace(text, source=examples), links)


def as_text(task: Task[Any], examples: Sequence[Any]) -> Iterator[str]:
    if isinstance(task, Tagger):
        return (Tagged(words=one.words, tags=one.tags, path=one.path).as_text() for one in examples)
    return conllu.write(examples)


def as_sentences(task: Task[Any], examples: Sequence[Any]) -> list[Sentence]:
    return bitext.limited(map(_as_sentence, examples) if isinstance(task, Tagger) else examples)


def _as_sentence(example: Tagged) -> Sentence:
    return Sentence.from_words(example.words, path=example.path, line_number=next(iter(example.line_numbers), 1))


def _translations(path: Path, options: Options) -> list[Sentence]:
    """Reads the target. Text whose punctuation is not set apart is split, unless links already count its words."""
    if options.segmenter:
        borrowed = model_sources.find_to_run(options.segmenter)
        splitter = splitters.find(borrowed, {}, options.segmenter, wrapping.SENTENCES)
        return bitext.limited(plain.read_sentences(path, splitter))
    return bitext.limited(plain.read_sentences(path)) if options.links else split_sentences(path)


def split_sentences(path: Path, splitter: Splitter | None = None) -> list[Sentence]:
    """Reads one side. If its punctuation is attached to words, it is split by `splitter`, or else by rules."""
    sentences = bitext.limited(plain.read_sentences(path))
    if not plain.is_running_text(path):
        return sentences
    note_once(f"{path}: setting its punctuation apart")
    return bitext.limited(plain.read_sentences(path, splitter or Splitter.by_rules({}), whole_lines=True))


def _tagged(text: Bitext, given: Sequence[Sequence[str]], links: Sequence[Links], has_entities: bool) -> list[Tagged]:
    lengths = list(map(len, text.target))
    if has_entities:
        tags = list(map(projection.entities, given, links, lengths))
    else:
        tags = projection.tags(text.pairs, given, list(map(projection.origins, links, lengths)))
    _say_how_much({"a tag": tags})
    return [Tagged(words=one.words, tags=own, path=one.path) for one, own in zip(text.target, tags, strict=True)]


def _trees(text: Bitext, links: Sequence[Links]) -> list[Sentence]:
    """Projects UPOS, heads and universal relations. Lemmas, features and subtypes belong to the source's language."""
    taken, heads, relations = [], [], []
    for source, target, own in zip(text.source, text.target, links, strict=True):
        conllu.check_acyclic(source)
        taken.append(projection.origins(own, len(target), projection.depths(source.heads)))
        heads.append([BLANK if head is None else str(head) for head in projection.heads(source.heads, own, taken[-1])])
        given = [relation.partition(":")[0] for relation in source.column("deprel")]
        relations.append(
            [BLANK if i is None or head == BLANK else given[i] for i, head in zip(taken[-1], heads[-1], strict=True)]
        )
    tags = projection.tags(text.pairs, [source.column("upos") for source in text.source], taken)
    _say_how_much({"a tag": tags, "a head": heads})
    return [
        one.without_enhanced_graph().with_columns(
            dict.fromkeys(_ANNOTATION, [BLANK] * len(one)) | dict(zip(("upos", "head", "deprel"), columns, strict=True))
        )
        for one, *columns in zip(text.target, tags, heads, relations, strict=True)
    ]


def _say_how_much(by_name: dict[str, list[list[str]]]) -> None:
    columns = {name: [value for own in sentences for value in own] for name, sentences in by_name.items()}
    shares = (f"{1 - values.count(BLANK) / len(values):.0%} have {name}" for name, values in columns.items())
    note(f"of {plural(len(columns['a tag']), 'word')}, {' and '.join(shares)}; training ignores the rest")
