"""Converts a split from TensorFlow Datasets, named like `tfds:wikiann/mt:train`, to a file that glossax reads."""

import ast
import contextlib
import importlib.util
import json
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import loky
import numpy as np

from glossax.messages import UserError, plural, warn

Example = dict[str, Any]

_INSTALL = "install glossax with its extra, as pip install '.[tfds]'"
_WIKI40B_MARKS = re.compile(r"_START_(ARTICLE|SECTION|PARAGRAPH)_|_NEWLINE_")


def convert(name: str, folder: Path) -> None:
    if not (match := re.fullmatch(r"tfds:(?P<builder>\w+)(/(?P<config>[\w.-]+))?:(?P<split>.+)", name)):
        raise UserError(f"{name}: write a data set as tfds:NAME:SPLIT, such as tfds:wikiann/mt:train")
    builder, config, split = match["builder"], match["config"], match["split"]
    # XNLI has no config for each language: every example is in all fifteen.
    language = config if builder.endswith("xnli") else None
    full_name = builder if language or not config else f"{builder}/{config}"
    if config in ("xtreme_pos_ta", "xtreme_pos_tl"):
        raise UserError(
            f"{name}: TensorFlow Datasets has Tagalog under ta, and Tamil under tl. "
            "Name the treebank itself, such as ud:ta_ttb/test for Tamil or ud:tl_trg/test for Tagalog"
        )

    data_set = _find(full_name, name)
    features = data_set.info.features
    suffix, write = _format(set(features.keys()), language, name)
    # A builder that the user's program has defined is known only to this process.
    if not data_set.is_prepared() and type(data_set).__module__.startswith("tensorflow_datasets."):
        _prepare_in_another_process(full_name, name)
        data_set = _find(full_name, name)  # a builder that is made after preparation knows the splits
    with _reporting(name):
        data_set.download_and_prepare()
        source = data_set.as_data_source(split=split)

    stem = re.sub(r"[^\w-]+", "_", f"{config or builder}-{split}")
    with (folder / f"{stem}{suffix}").open("w", encoding="utf-8") as file:
        file.writelines(write(_plain(example, features) for example in source))


def _find(full_name: str, name: str) -> Any:
    """Returns the data set's TFDS builder, without downloading.

    The builder stores data as ArrayRecord, which can be read without TensorFlow.
    """
    try:
        # TFDS stops searching for older builders at the first category that needs TensorFlow. These two come after it,
        # so they must be imported here.
        import tensorflow_datasets.question_answering
        import tensorflow_datasets.text
    except ImportError:
        raise UserError(f"{name} needs TensorFlow Datasets: {_INSTALL}") from None
    with _reporting(name):
        return tensorflow_datasets.builder(full_name, file_format="array_record")


def _prepare_in_another_process(full_name: str, name: str) -> None:
    """Downloads and prepares the data set in a subprocess.

    Preparing it imports TensorFlow, which must not share a process or an accelerator with JAX.
    """
    if not importlib.util.find_spec("tensorflow"):
        raise UserError(f"{name} needs TensorFlow to unpack it: {_INSTALL}")
    environment = {"CUDA_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu", "TF_CPP_MIN_LOG_LEVEL": "3"}
    with loky.ProcessPoolExecutor(1, env=environment) as process:
        process.submit(_prepare, full_name, name).result()


def _prepare(full_name: str, name: str) -> None:
    logging.getLogger("absl").setLevel(logging.ERROR)
    data_set = _find(full_name, name)
    with _reporting(name):
        data_set.download_and_prepare()


@contextlib.contextmanager
def _reporting(name: str) -> Iterator[None]:
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except Exception as error:  # builders raise whatever their downloads and parsers do
        reason = str(error).partition("Available datasets")[0].strip()[:500]
        raise UserError(f"{name}: TensorFlow Datasets says: {reason or type(error).__name__}") from None


def _plain(value: Any, feature: Any = None) -> Any:
    """Converts an example to plain Python values: bytes become strings, arrays lists, and class ids label names."""
    if isinstance(value, dict):
        return {key: _plain(one, feature[key]) for key, one in value.items()}
    if isinstance(value, list | np.ndarray) and np.ndim(value):
        return [_plain(one, feature) for one in value]
    value = value.item() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, int) and (names := getattr(feature, "names", None)):
        return names[value] if value >= 0 else "-"
    return value.decode() if isinstance(value, bytes) else value


def _format(
    keys: set[str], language: str | None, name: str
) -> tuple[str, Callable[[Iterable[Example]], Iterable[str]]]:
    """Returns the file suffix and the writer for a data set whose features are `keys`."""
    if {"tokens", "upos"} <= keys:
        return ".conllu", lambda examples: _conllu(examples, name)
    if {"tokens", "tags"} <= keys:
        return ".tsv", lambda examples: map(_tagged, examples)
    if {"premise", "hypothesis"} <= keys:
        return ".jsonl", lambda examples: (_line(_pair(example, language, name)) for example in examples)
    if {"context", "question"} <= keys:
        return ".jsonl", lambda examples: map(_line, examples)
    if "text" in keys:
        return ".jsonl", lambda examples: map(_line, map(_document, examples))
    raise UserError(f"{name} has the features {', '.join(sorted(keys))}, which are those of no task of glossax")


def _line(record: Example) -> str:
    return json.dumps(record, ensure_ascii=False) + "\n"


def _tagged(example: Example) -> str:
    return "".join(f"{word}\t{tag}\n" for word, tag in zip(example["tokens"], example["tags"], strict=True)) + "\n"


def _pair(example: Example, language: str | None, name: str) -> Example:
    premise, hypothesis = example["premise"], example["hypothesis"]
    if isinstance(premise, dict):
        if language not in premise:
            raise UserError(f"{name}: name one of {', '.join(premise)} after a slash, as in tfds:xnli/sw:test")
        premise, hypothesis = premise[language], hypothesis["translation"][hypothesis["language"].index(language)]
    return {"premise": premise, "hypothesis": hypothesis, "label": example["label"]}


def _document(example: Example) -> Example:
    text = _WIKI40B_MARKS.sub("\n", example["text"]) if "wikidata_id" in example else example["text"]
    return {"text": text} | {key: example[key] for key in example.keys() & {"label"}}


def _conllu(examples: Iterable[Example], name: str) -> Iterator[str]:
    """Yields lines of CoNLL-U.

    Multiword tokens and empty nodes are left out, since TFDS gives them no ids. They are recognised by having no head.
    """
    others = 0
    for example in examples:
        blank = ["_"] * len(example["tokens"])
        columns = [example.get(key, blank) for key in ("tokens", "lemmas", "upos", "xpos", "feats", "head", "deprel")]
        words = [word for word in zip(*columns, example.get("misc", blank), strict=True) if word[5] != "None"]
        others += len(blank) - len(words)
        if words and example.get("idx"):
            yield f"# sent_id = {example['idx']}\n"
        for number, (form, lemma, upos, xpos, feats, head, deprel, misc) in enumerate(words, start=1):
            fields = [str(number), form, lemma, upos, _field(xpos), _field(feats), head, deprel, "_", _field(misc)]
            yield "\t".join(fields) + "\n"
        yield "\n"
    if others:
        warn(f"{name}: left out {plural(others, 'multiword token or empty node')}; a ud: source keeps them")


def _field(text: str) -> str:
    """Converts a field that TFDS stores as Python's `str` of a dict or of None back to CoNLL-U's notation."""
    if not text.startswith("{'"):
        return "_" if text == "None" else text
    return "|".join(f"{key}={value}" if value else key for key, value in ast.literal_eval(text).items())
