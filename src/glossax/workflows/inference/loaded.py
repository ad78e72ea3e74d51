"""The model object that `glossax.load` returns."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from etils import epy

from glossax.documents.document import Document
from glossax.messages import UserError
from glossax.models.arrays import Array, Batch, Params
from glossax.models.backbone import Backbone
from glossax.tasks.task import Request
from glossax.text import packing
from glossax.text.plain import python_words
from glossax.workflows.inference import embed, predict, splitters
from glossax.workflows.inference.opened import OpenModel

with epy.lazy_imports():
    import jax.numpy as jnp


Source = str | os.PathLike[str]
Words = str | Sequence[str]  # a sentence, as a list of words or with spaces between them


class LoadedModel:
    """A model that is ready to use, as `glossax.load` returns it. `docs/python.md` has examples."""

    def __init__(self, source: Source, adapter: Source | None = None, segmenter: Source | None = None) -> None:
        self._model = OpenModel(os.fspath(source), _name(adapter), _name(segmenter))
        self._runner = self._model.runner

    def __repr__(self) -> str:
        return f"<glossax model {self._model.name}: {', '.join(self._runner.model.heads) or 'no head'}>"

    # Annotation

    def __call__(self, text: str | Document, *, task: str | None = None, lines: str = "auto") -> Document:
        """Returns the text as a document, with the model's annotation and confidences added to any that it has.

        `task` chooses the head, if the model has several. `lines` is as in `glossax predict --lines`.
        """
        return next(self.pipe([text], task=task, lines=lines))

    def pipe(
        self, texts: Iterable[str | Document], *, task: str | None = None, lines: str = "auto"
    ) -> Iterator[Document]:
        """As calling the model on each text, but faster. It takes the texts a chunk at a time."""
        head = self._model.head(task)
        splitters.with_lines(head.splitter, lines)  # refuses a wrong value now, and not at the first text
        documents = (text if isinstance(text, Document) else Document(text) for _, text in _numbered(texts))
        chunks = predict.chunks(documents, lambda document: len(document.text), None)
        return (document for chunk in chunks for document in head.annotate(chunk, lines))

    def predict(
        self, inputs: Iterable[Any], *, task: str | None = None, confidence: bool = False, raw: bool = False
    ) -> list[Any]:
        """Returns a prediction for each input, as plain lists and dicts.

        Depending on the task, an input is a sentence, a text, a pair of texts, or a question and its context. The
        prediction for a sentence is a list with a dict for each word. For any other input it is one dict.
        `docs/python.md` lists the keys.

        `task` chooses the head, if the model has several. `confidence` adds each prediction's probability. With `raw`,
        each string is one sentence that has not yet been split into words.
        """
        head = self._model.head(task)
        request = Request(confidence=confidence, raw=raw, splitter=head.splitter)
        examples = [head.task.from_python(item, number, request) for number, item in _numbered(inputs)]
        return list(map(head.task.to_python, predict.predict_all(head.task, head.runner, examples, request)))

    # Vectors

    def embed(
        self,
        sentences: Iterable[Words] | Document,
        layers: Sequence[int] | None = None,
        pooling: str = "mean",
        *,
        unit: Literal["word", "sentence"] = "word",
    ) -> list[np.ndarray]:
        """Returns an array [words, width] for each sentence, or with `unit="sentence"` the mean [width] of its words.

        The vectors are averaged over the hidden states `layers`, by default the last four. `pooling` is `mean` to
        average a word's pieces, or `first` to take its first piece.
        """
        return embed.vectors(self._runner, _words(sentences), layers, pooling, unit)

    def hidden_states(self, sentences: Iterable[Words] | Document, pooling: str = "mean") -> list[np.ndarray]:
        """Returns an array [1 + layers, words, width] for each sentence. Hidden state 0 is the embeddings' output."""
        return embed.hidden_states(self._runner, _words(sentences), pooling)

    # For one's own analysis in JAX

    @property
    def params(self) -> Params:
        """The parameters, as a pytree of arrays on the devices: `encoder`, and `head` if the model has one."""
        self._model.source.check_not_onnx()
        return self._runner.model.params

    @property
    def forward(self) -> Callable[[Params, Batch], Array]:
        """The encoder as a pure function of `params` and a `batch`. It returns [1 + layers, rows, pieces, width]."""
        self._model.source.check_not_onnx()
        embed.check_encoder(self._runner.model.config)
        return functools.partial(_forward, self._runner.model.config)

    def batch(self, sentences: Iterable[Words] | Document, length: int | None = None) -> dict[str, np.ndarray]:
        """Returns the input of `forward`: arrays [rows, pieces], with a sentence in each row, padded to `length`.

        `ids` and `positions` are the pieces and their places, and `segments` is 0 for padding. `words` numbers the word
        of each piece from 1, and is 0 for the other pieces.
        """
        model, segments = self._runner.model, []
        limit = min(length or model.max_length, model.max_length)
        for number, pieces in enumerate(model.tokenizer.encode_words(_words(sentences)), start=1):
            if len(pieces.ids) + 2 > limit:
                raise UserError(f"sentence {number} has {len(pieces.ids) + 2:,} pieces, and a row holds {limit:,}")
            words = np.searchsorted(pieces.word_starts, np.arange(len(pieces.ids)), side="right")
            ids = model.tokenizer.bounded(pieces.ids)
            segments.append({"ids": ids, "words": packing.bounded(words, 0, 0)})
        if not segments:
            raise UserError("a batch needs a sentence")
        length = length or max(map(packing.length_of, segments))
        return packing.stack_rows([packing.fill_row([segment], length) for segment in segments], len(segments))


def _name(source: Source | None) -> str | None:
    return None if source is None else os.fspath(source)


def _forward(config: Backbone, params: Params, batch: Batch) -> Array:
    return jnp.stack(config.states(params["encoder"], batch))


def _words(sentences: Iterable[Words] | Document) -> list[list[str]]:
    if not isinstance(sentences, Document):
        return [python_words(item, number) for number, item in _numbered(sentences)]
    if sentences.text.strip() and not sentences.sentences:
        raise UserError("the document has no sentences yet; a model that annotates words will split it")
    return [[word.form for word in sentence.words] for sentence in sentences.sentences]


def _numbered(inputs: Iterable[Any]) -> Iterable[tuple[int, Any]]:
    if isinstance(inputs, str | Mapping | Document):
        raise UserError("give a list of inputs, even if there is only one")
    return enumerate(inputs, start=1)
