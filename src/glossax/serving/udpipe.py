"""UDPipe's REST protocol (https://lindat.mff.cuni.cz/services/udpipe/api-reference.php)."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from glossax import limits
from glossax.messages import UserError
from glossax.serving import served
from glossax.serving.served import Heads, Models
from glossax.storage import files
from glossax.tasks.ud.treebank import Treebank
from glossax.text import conllu, plain, splitter, wrapping
from glossax.text.conllu import Sentence
from glossax.text.formats.tables import cells
from glossax.text.splitter import Splitter
from glossax.workflows.inference import predict
from glossax.workflows.inference.opened import Head

_DATA = "data"  # the parameter, and the name of its text in messages
_COLUMNS = {"tagger": ("lemma", "upos", "xpos", "feats"), "parser": ("head", "deprel")}
_TOKENIZER_OPTIONS = ("normalized_spaces", "presegmented", "ranges")
_INPUTS = ("conllu", "generic_tokenizer", "horizontal", "vertical")
_NO_BREAK_SPACE = "\u00a0"  # stands for a space within a word, in the horizontal format


def _horizontal(sentence: Sentence) -> str:
    return " ".join(word.replace(" ", _NO_BREAK_SPACE) for word in sentence.words) + "\n"


def _plain_text(sentence: Sentence) -> str:
    return "".join(token.form + " " * token.space_after for token in sentence.tokens).rstrip() + "\n"


_OUTPUTS: dict[str, Callable[[Sequence[Sentence]], str]] = {
    "conllu": conllu.to_text,
    "horizontal": lambda sentences: "".join(map(_horizontal, sentences)),
    "plaintext": lambda sentences: "".join(map(_plain_text, sentences)),
    "vertical": lambda sentences: "".join("\n".join(one.words) + "\n\n" for one in sentences),
}


class Order(NamedTuple):
    """What one request asks for."""

    data: str
    input: str  # its format, if it is not running text
    options: frozenset[str]  # of the tokenizer
    steps: tuple[str, ...]
    output: str


def capabilities(heads: Heads) -> list[str]:
    reads_text = any(served.input_of(head.task) == served.TEXT for head in heads.values())
    return ["tokenizer"] * reads_text + [step for step in _COLUMNS if _head_for(heads, step)]


def listing(models: Models) -> dict[str, Any]:
    able = {name: own for name, heads in models.items() if (own := capabilities(heads))}
    return {"models": able, "default_model": next(iter(able), "")}


def read_order(heads: Heads, parameters: Mapping[str, str]) -> Order:
    if _DATA not in parameters:
        raise UserError(f"the parameter {_DATA} is missing")
    steps = tuple(step for step in _COLUMNS if parameters.get(step, "none") != "none")
    if lacking := [step for step in ("tokenizer", *steps) if step not in capabilities(heads)]:
        raise UserError(f"the model has no {lacking[0]}; /annotate serves every task")

    source, _, options = parameters.get("input", "conllu").partition("=")
    if "tokenizer" in parameters or source == "generic_tokenizer":
        source, options = "", parameters.get("tokenizer", options)
    elif source not in _INPUTS:
        raise UserError(f"the input format {source!r:.40} is not one of {', '.join(_INPUTS)}")
    given = frozenset(option.partition("=")[0] for option in options.split(";") if option and not source)
    if unknown := given - set(_TOKENIZER_OPTIONS):
        raise UserError(f"the tokenizer option {min(unknown)!r:.40} is not one of {', '.join(_TOKENIZER_OPTIONS)}")
    output = parameters.get("output", "conllu").partition("=")[0]
    if output not in _OUTPUTS:
        raise UserError(f"the output format {output!r:.40} is not one of {', '.join(_OUTPUTS)}")
    return Order(cells.checked_text(parameters[_DATA], "the text", _DATA), source, given, steps, output)


@dataclasses.dataclass(frozen=True, eq=False)
class Processor:
    """Carries out a batch of orders with one model."""

    heads: Heads

    def __call__(self, orders: Sequence[Order]) -> list[str]:
        sentences = self._sentences(orders)
        for head in self.heads.values():
            steps = [[step for step in one.steps if _head_for(self.heads, step) is head] for one in orders]
            wanted = [sentence for own, asked in zip(sentences, steps, strict=True) if asked for sentence in own]
            if not wanted or not isinstance(head.task, Treebank):
                continue
            predicted = iter(predict.predict_all(head.task, head.runner, list(map(head.task.from_sentence, wanted))))
            sentences = [
                [_with_steps(sentence, next(predicted), asked) for sentence in own] if asked else own
                for own, asked in zip(sentences, steps, strict=True)
            ]
        return [_OUTPUTS[order.output](own) for order, own in zip(orders, sentences, strict=True)]

    def _sentences(self, orders: Sequence[Order]) -> list[list[Sentence]]:
        paragraphs = [[] if order.input else list(_paragraphs(order)) for order in orders]
        split = iter(self._splitter.sentences(list(itertools.chain(*paragraphs))))
        found = []
        for order, own in zip(orders, paragraphs, strict=True):
            by_paragraph = list(itertools.islice(split, len(own)))
            if "presegmented" in order.options:
                by_paragraph = [[list(itertools.chain(*parts))] for parts in by_paragraph if parts]
            made = (plain.Paragraph(_DATA, 1).sentences(parts, _DATA) for parts in by_paragraph)
            sentences = _read(order) if order.input else list(plain.numbered(itertools.chain(*made)))
            found.append(_with_ranges(order.data, sentences) if "ranges" in order.options else sentences)
        return found

    @property
    def _splitter(self) -> Splitter:
        return (_head_for(self.heads, "tagger") or next(iter(self.heads.values()))).splitter


def _head_for(heads: Heads, step: str) -> Head | None:
    for head in heads.values():
        if isinstance(head.task, Treebank) and (head.task.tags if step == "tagger" else head.task.parses):
            return head
    return None


def _paragraphs(order: Order) -> Iterator[str]:
    lines = wrapping.SENTENCES if "presegmented" in order.options else wrapping.AUTO
    return wrapping.paragraphs_of(order.data, lines)


def _read(order: Order) -> list[Sentence]:
    if order.input == "conllu":
        return conllu.parse(order.data, _DATA) if order.data.strip() else []
    lines = files.split_lines(order.data)
    if order.input == "horizontal":
        rows = [[word.replace(_NO_BREAK_SPACE, " ") for word in re.findall(r"[^ \t]+", line)] for line in lines]
    else:
        words = (line.partition("\t")[0].strip() for line in lines)
        rows = [list(own) for is_word, own in itertools.groupby(words, bool) if is_word]
    for row in rows:
        limits.check_words(len(row), _DATA)
    return list(plain.numbered(Sentence.from_words(row, path=_DATA, line_number=1) for row in rows if row))


def _with_steps(sentence: Sentence, predicted: Sentence, steps: Sequence[str]) -> Sentence:
    """Returns the sentence with the predicted columns of these steps alone."""
    if len(steps) == len(_COLUMNS):
        return predicted
    filled = sentence.with_columns({name: predicted.column(name) for name in _COLUMNS[steps[0]]})
    return filled.without_enhanced_graph() if steps[0] == "parser" else filled


def _with_ranges(text: str, sentences: Sequence[Sentence]) -> list[Sentence]:
    """Adds `TokenRange` to each token's MISC. That of a multiword token goes on its own line, and not on its words."""
    places = splitter.places(text, (token.form for sentence in sentences for token in sentence.tokens))
    found = []
    for sentence in sentences:
        lines, line = list(sentence.lines), next(i for i, own in enumerate(sentence.lines) if not own.startswith("#"))
        for token, (start, end) in zip(sentence.tokens, places, strict=False):
            *fields, misc = lines[line].split("\t")
            items = [*([] if misc == conllu.BLANK else [misc]), f"TokenRange={start}:{end}"]
            lines[line] = "\t".join([*fields, "|".join(items)])
            line += len(token.words) + (len(token.words) > 1)
        found.append(dataclasses.replace(sentence, lines=tuple(lines)))
    return found
