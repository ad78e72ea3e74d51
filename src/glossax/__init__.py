"""Pretrain, adapt, fine-tune and use text encoders for any language.

Each function imports its implementation on first use, so `import glossax` and `glossax --help` do not wait for JAX.
"""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from glossax import messages
from glossax.documents.document import Document, Sentence, Span, Word
from glossax.messages import UserError
from glossax.workflows.flags import from_keywords

if TYPE_CHECKING:
    import numpy as np
    from ml_collections import ConfigDict

    from glossax.workflows.inference.loaded import LoadedModel

Source: TypeAlias = str | os.PathLike[str]
# A data source as on the command line, or data in memory: documents, texts, lists of words, dicts, or a DataFrame.
Data: TypeAlias = Source | Document | Iterable[Any]

__all__ = [
    "Document",
    "Sentence",
    "Span",
    "UserError",
    "Word",
    "adapt",
    "align",
    "bias",
    "clean",
    "config",
    "distill",
    "embed",
    "evaluate",
    "export",
    "finetune",
    "generate",
    "inspect",
    "load",
    "map_vectors",
    "predict",
    "pretrain",
    "project",
    "quiet",
    "score",
    "select",
    "similarity",
    "study",
    "tokenize",
    "transliterate",
    "vectors",
    "write_report",
]


@contextlib.contextmanager
def quiet(warnings: bool = True) -> Iterator[None]:
    """Hide notes and progress bars within a `with` block, and unless `warnings` hide those too."""
    with messages.silenced(logging.WARNING if warnings else logging.ERROR):
        yield


# Training


def config(preset: str) -> ConfigDict:
    """Return a fresh copy of a preset, such as `ud` or `mlm_tune`, to change and pass to `finetune` or `pretrain`."""
    from glossax.workflows import settings

    return settings.preset(preset)


def pretrain(config: ConfigDict, workdir: Source, **data: Data) -> dict[str, Any]:
    """Run or resume `glossax pretrain`, and return the contents of `results.json`. `data` is as in `finetune`."""
    from glossax.workflows.settings import read_settings
    from glossax.workflows.training import pretrain

    return pretrain.pretrain(read_settings(_with_data(config, workdir, data), "pretrain"), workdir)


def finetune(config: ConfigDict, workdir: Source, **data: Data) -> dict[str, Any]:
    """Run or resume `glossax finetune`, and return the contents of `results.json`.

    The keywords `train`, `dev` and `test` replace the config's `data.train` and so on. Data in memory is saved in the
    run's folder.
    """
    from glossax.workflows.settings import read_settings
    from glossax.workflows.training import finetune

    return finetune.finetune(read_settings(_with_data(config, workdir, data), "finetune"), workdir, with_linear=True)


def adapt(config: ConfigDict, workdir: Source, **data: Data) -> dict[str, Any]:
    """Run or resume `glossax adapt`, and return the contents of `results.json`. `data` may also have `raw`."""
    from glossax.studies.adapt import search

    return search.adapt(_with_data(config, workdir, data), workdir)


def distill(config: ConfigDict, workdir: Source, **data: Data) -> dict[str, Any]:
    """Run or resume `glossax distill`, and return the contents of `results.json`. `data` is as in `adapt`."""
    from glossax.workflows.shrinking import distill

    return distill.distill(_with_data(config, workdir, data), workdir)


def study(config: ConfigDict, workdir: Source, **data: Data) -> dict[str, Any]:
    """Run, resume or extend `glossax study`, and return the contents of `results.json`. `data` is as in `finetune`."""
    from glossax.studies import running

    return running.study(_with_data(config, workdir, data), workdir)


def tokenize(config: ConfigDict) -> None:
    """Tokenise the corpus of a pretraining config into the cache."""
    from glossax.workflows.training import texts

    texts.tokenize(config)


def write_report(workdir: Source) -> Path:
    """Write the report of a run or a study again, as `glossax report` does, and return its path."""
    from glossax.studies import redraw

    return Path(redraw.report(os.fspath(workdir)))


# Using a model


def load(source: Source, adapter: Source | None = None, *, segmenter: Source | None = None) -> LoadedModel:
    """Return a model, to call on a text.

    `source` is a hub id, a Hugging Face folder, a run folder or `RUN@STEP`. `adapter` is another such source, whose
    language adapter replaces the model's own. So is `segmenter`, which then splits running text.
    """
    from glossax.workflows.inference.loaded import LoadedModel

    return LoadedModel(source, adapter, segmenter)


def predict(model: Source, input: Data, output: Source | None = None, **flags: Any) -> list[Document]:
    """Return a document for each example of `input`, annotated. With `output`, write that file instead.

    Here and in `select` and `evaluate`, `flags` are the command's others, as in `raw=True`.
    """
    from glossax.documents.given import as_source
    from glossax.workflows.inference import annotating, predict

    with as_source(input, "input") as source:
        options = from_keywords(predict.Options, flags)
        if output is not None:
            predict.predict(os.fspath(model), source, os.fspath(output), options)
            return []
        with messages.each_warning_once(), predict.opened(os.fspath(model), source, None, options) as job:
            return [annotating.document_of(job.task, example) for example in job.predict(job.examples())]


def select(
    model: Source, input: Data, count: int, output: Source | None = None, *, exclude: Data | None = None, **flags: Any
) -> list[Document]:
    """Return the `count` examples most worth annotating, as the model annotates them. Write them to any `output`."""
    from glossax.workflows.inference import annotating, predict, select

    with _sources(input=input, exclude=exclude) as data:
        options = from_keywords(predict.Options, flags)
        task, chosen = select.select(
            os.fspath(model), data["input"], count, _path(output), options, data.get("exclude"), prints=False
        )
    return [annotating.document_of(task, example) for example in chosen]


def generate(model: Source, input: Data, output: Source | None = None, **flags: Any) -> list[str]:
    """Return the text that a language model writes after each text of `input`. With `output`, write that file instead.

    `flags` are the command's others, as in `max_new_pieces=20`.
    """
    from glossax.workflows.inference import generate

    with _sources(input=input) as data:
        return generate.generate(
            os.fspath(model), data["input"], _path(output), from_keywords(generate.Options, flags), prints=False
        )


def evaluate(model: Source, input: Data, **flags: Any) -> dict[str, dict[str, float]]:
    """Return the model's scores for each file of `input`. Those of data in memory are under the key `input`."""
    from glossax.workflows.inference import evaluate, predict

    with _sources(input=input) as data:
        return _by_name(
            evaluate.evaluate(os.fspath(model), data["input"], from_keywords(predict.Options, flags)), input, "input"
        )


def score(task: str, gold: Data, system: Data, *, columns: str | None = None) -> dict[str, float]:
    """Return the scores of predictions."""
    from glossax.workflows.inference import evaluate

    with _sources(gold=gold, system=system) as data:
        return evaluate.score(task, data["gold"], data["system"], columns)


def embed(
    model: Source,
    input: Data,
    *,
    layers: Sequence[int] | None = None,
    pooling: str = "mean",
    unit: Literal["word", "sentence"] = "word",
) -> list[np.ndarray]:
    """Return an array [words, width] for each sentence of `input`, or with `unit="sentence"` an array [width]."""
    from glossax.workflows.inference import embed

    with _sources(input=input) as data:
        return embed.embed(os.fspath(model), data["input"], None, layers, pooling, unit)


def export(
    model: Source,
    output: Source,
    *,
    adapter: Source | None = None,
    segmenter: Source | None = None,
    add: Source | None = None,
    bias: Source | None = None,
    format: Literal["huggingface", "onnx", "difference"] = "huggingface",
    quantize: Literal["int8"] | None = None,
    dev: Data | None = None,
) -> Path:
    """Write the model with a model card, and return the folder. An ONNX export is scored on `dev`."""
    from glossax.workflows.inference import export

    with _sources(dev=dev) as data:
        paths = {"adapter": _path(adapter), "segmenter": _path(segmenter), "add": _path(add), "bias": _path(bias)}
        options = export.Options(**paths, format=format, quantize=quantize, dev=data.get("dev"))
        return export.export(os.fspath(model), os.fspath(output), options)


# Corpora


def clean(
    input: Data,
    sample: Data,
    output: Source,
    *,
    min_length: int = 1,
    best: float = 1.0,
    identifier: Source | None = None,
    columns: str | None = None,
    executor: Literal["local", "ray"] = "local",
    workers: int = 1,
) -> dict[str, Any]:
    """Write the paragraphs of `input` that are worth keeping to `output`, and return what was dropped.

    Several local `workers` import the calling script, which then needs `if __name__ == "__main__"`.
    """
    from glossax.workflows.cleaning import clean

    filters = clean.Filters(min_length=min_length, best=best, identifier=_path(identifier), columns=columns)
    with _sources(input=input, sample=sample) as data:
        where = clean.Executor(name=executor, workers=workers)
        return clean.clean(data["input"], data["sample"], os.fspath(output), filters, where) or {}


# Word vectors


def vectors(
    input: Data,
    output: Source | None = None,
    *,
    neighbours: Sequence[str] = (),
    similarity: Source | None = None,
    analogies: Source | None = None,
    **flags: Any,
) -> dict[str, Any]:
    """Learn vectors from the text `input`, or with no `output` read them from it. Return `scores` and `neighbours`.

    `flags` are the command's others, as in `method="fasttext"`.
    """
    from glossax.workflows.embeddings import learning, vectors

    words = (neighbours,) if isinstance(neighbours, str) else tuple(neighbours)
    questions = vectors.Questions(neighbours=words, similarity=_path(similarity), analogies=_path(analogies))
    with _sources(input=input) as data:
        return vectors.vectors(data["input"], _path(output), from_keywords(learning.Learner, flags), questions)


def map_vectors(
    source: Source, target: Source, output: Source, *, dictionary: Source | None = None, method: str = "auto"
) -> dict[str, Any]:
    """Run `glossax map`, and return the `method` that it took and its `scores` on held-out words."""
    from glossax.workflows.embeddings import mapping

    return mapping.map_vectors(os.fspath(source), os.fspath(target), os.fspath(output), _path(dictionary), method)


# Translations


def align(source: Data, target: Data, **flags: Any) -> list[list[tuple[int, int]]]:
    """Return the links (source word, target word) of each pair of sentences, counting from 0.

    Here and in `project`, `flags` are `model`, `method`, `layer` and `join`.
    """
    from glossax.workflows.translations import align, aligners

    with _sources(source=source, target=target) as data:
        found = align.align(data["source"], data["target"], None, from_keywords(aligners.Aligner, flags), prints=False)
    return list(map(sorted, found))


def project(
    source: Data,
    target: Data,
    output: Source,
    *,
    links: Source | None = None,
    task: str | None = None,
    columns: str | None = None,
    segmenter: Source | None = None,
    **flags: Any,
) -> None:
    """Write `target` to `output`, with the tags, trees or entities of `source` carried over."""
    from glossax.workflows.translations import aligners, project

    options = project.Options(links=_path(links), task=task, columns=columns, segmenter=_path(segmenter))
    with _sources(source=source, target=target) as data:
        project.project(
            data["source"], data["target"], os.fspath(output), from_keywords(aligners.Aligner, flags), options
        )


# Analysis and data


def similarity(
    model: Source,
    source: Data,
    target: Data,
    *,
    limit: int | None = None,
    kernel: Literal["linear", "rbf"] = "linear",
    output: Source | None = None,
) -> dict[str, dict[str, dict[str, list[float]]]]:
    """Return `cka` and `retrieval` at each hidden state, by model and then by file, or `target` for data in memory."""
    from glossax.workflows.inference import similarity

    with _sources(source=source, target=target) as data:
        found = similarity.similarity(os.fspath(model), data["source"], data["target"], limit, kernel, _path(output))
    return {name: _by_name(by_file, target, "target") for name, by_file in found.items()}


def bias(model: Source, input: Source, *, output: Source | None = None) -> dict[str, dict[str, dict[str, Any]]]:
    """Return the measures of `glossax bias`, by model and then by list."""
    from glossax.workflows.inference import bias

    return bias.bias(os.fspath(model), os.fspath(input), _path(output))


def inspect(
    input: Data,
    *,
    model: Source | None = None,
    against: Data | None = None,
    task: str | None = None,
    columns: str | None = None,
) -> dict[str, Any]:
    """Return the statistics of a data set, as `glossax inspect --json` prints them."""
    from glossax.workflows.data import inspection

    with _sources(input=input, against=against) as data:
        found = inspection.inspect(data["input"], _path(model), data.get("against"), task, columns)
    return found | {"files": _by_name(found["files"], input, "input")}


def transliterate(scheme: Source, input: Data, *, task: str | None = None, columns: str | None = None) -> str:
    """Return the contents of the input's file in another script. Data in memory comes back as CoNLL-U or JSON Lines."""
    from glossax.workflows.data import transliterate

    with _sources(input=input) as data:
        return transliterate.as_text(os.fspath(scheme), data["input"], task, columns)


def _path(path: Source | None) -> str | None:
    return None if path is None else os.fspath(path)


@contextlib.contextmanager
def _sources(**data: Data | None) -> Iterator[dict[str, str]]:
    from glossax.documents.given import as_source

    with contextlib.ExitStack() as stack:
        yield {name: stack.enter_context(as_source(own, name)) for name, own in data.items() if own is not None}


def _by_name(by_file: dict[str, Any], data: Data, name: str) -> dict[str, Any]:
    from glossax.documents import given

    return by_file if given.is_source(data) else dict.fromkeys([name], *by_file.values())


def _with_data(config: ConfigDict, workdir: Source, data: dict[str, Data]) -> ConfigDict:
    import copy

    from glossax.documents import given

    if unknown := data.keys() - ({"train", "dev", "test", "raw"} & set(config.get("data", ()))):
        raise UserError(f"{min(unknown)}= names no data of this config; the usual names are train, dev and test")
    config = copy.deepcopy(config)
    for name, own in data.items():
        config.data[name] = given.kept_in(workdir, own, name)
    return config
