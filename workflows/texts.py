"""The text of a pretraining run, from its sources to its rows. `glossax tokenize` does this part ahead of the run."""

from collections.abc import Iterator

import numpy as np
from ml_collections import ConfigDict

from glossax.models.model import NO_ENCODER
from glossax.models.portable import MLM
from glossax.text import cache, documents, languages, remote
from glossax.text.corpus import Corpus
from glossax.text.files import File
from glossax.text.messages import UserError, note, plural
from glossax.text.tokenizer import Tokenizer
from glossax.text.tokenizing import Text, Tokenizing
from glossax.train import hosts
from glossax.workflows import changes
from glossax.workflows.settings import Settings, data_source, read_settings

_TRAIN = "data.train"


def pretraining_settings(config: ConfigDict) -> Settings:
    settings = read_settings(config, "pretrain")
    if (name := settings.values["task"]) != MLM:
        raise UserError(f"pretrain has only the task {MLM}, not {name}")
    if settings.model == NO_ENCODER:
        raise UserError(f"model={NO_ENCODER} leaves nothing to pretrain")
    return settings


class Texts:
    def __init__(self, settings: Settings, workdir: str = "") -> None:
        self._settings, values = settings, settings.values
        keys = (_TRAIN, "data.dev", "data.test")
        found = {key: documents.resolve_each(values[key]) for key in keys if data_source(values, key)}
        self.paths = {key: documents.distinct(found.get(key, {})) for key in keys}

        corpora = {_TRAIN: self.paths[_TRAIN]} if values["data.exponent"] is None else found[_TRAIN]
        if values["data.exponent"] is not None and len(corpora) < 2:
            raise UserError(
                "data.exponent balances several corpora: give data.train as wolof/,french/ or as 'corpora/*'"
            )
        self._train = {name: self._text(paths, values["data.max_bytes"]) for name, paths in corpora.items()}
        self._others = {split: self._text(paths) for split in ("dev", "test") if (paths := self.paths[f"data.{split}"])}

        # A machine that trains in a bucket may be taken away, with its disk.
        self._is_large = documents.is_large(self.paths[_TRAIN])
        is_beside_run = self._is_large and remote.is_remote(workdir)
        self.cache = cache.at(values["data.cache"] or (f"{workdir.rstrip('/')}/cache" if is_beside_run else None))

    def check(self) -> None:
        for text in (*self._train.values(), *self._others.values()):
            documents.check_text(text.paths, text.field)

    def lesson(self) -> changes.Lesson:
        if not self._is_large:
            return changes.Lesson(self._lines())
        key = cache.key([text.key for text in self._train.values()], self._settings.values["data.exponent"])
        return changes.Lesson(self._lines(), (self.cache, key))

    def load(self, tokenizer: Tokenizer) -> tuple[dict[str, Corpus], dict[str, Corpus]]:
        """The training corpora by name, and any others by split. Every host must call it."""

        def load(text: Text) -> Corpus:
            job = Tokenizing(text, tokenizer, self._settings.row_length, self.cache)
            job.do_share(*hosts.place())
            hosts.wait()
            if hosts.is_leader():
                job.load()  # so that the others find the index
            hosts.wait()
            return job.load()

        train = {name: load(text) for name, text in self._train.items()}
        return train, {split: load(text) for split, text in self._others.items()}

    def _text(self, paths: list[File], max_bytes: int | None = None) -> Text:
        return Text(
            paths=paths, field=self._settings.values["data.columns"], max_bytes=max_bytes, seed=self._settings.seed
        )

    def _lines(self) -> Iterator[str]:
        texts, times = self._train.values(), np.ones(1)
        if len(texts) > 1:
            sizes = [sum(len(line) for _, line in text.paragraphs()) for text in texts]
            times = languages.repeats(sizes, self._settings.values["data.exponent"])
        for text, own in zip(texts, times, strict=True):
            yield from languages.repeated((line for _, line in text.paragraphs()), own)


def tokenize(config: ConfigDict) -> None:
    settings = pretraining_settings(config)
    changes.check_keys(settings.values)
    (texts := Texts(settings)).check()
    tokenizer = changes.Changes(settings).tokenizer(changes.find_start(settings).tokenizer, texts.lesson())
    train, others = texts.load(tokenizer)
    for name, corpus in (train | {f"data.{split}": corpus for split, corpus in others.items()}).items():
        note(f"{name}: {corpus.piece_count:,} pieces in {plural(corpus.row_count, 'row')} of {corpus.row_length}")
    note(f"pretrain will find them in {texts.cache}")
