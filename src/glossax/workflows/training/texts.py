"""The text of a pretraining run, from its sources to its rows. `glossax tokenize` does this part ahead of the run."""

import collections
import dataclasses
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import PurePath
from typing import NamedTuple, TypeVar

import numpy as np
from ml_collections import ConfigDict

from glossax.devices import hosts
from glossax.messages import UserError, note, plural
from glossax.models.model import MLM, NO_ENCODER
from glossax.storage import buckets, cache
from glossax.storage.files import File
from glossax.tasks.pretraining.masking import Masking
from glossax.tasks.pretraining.registry import find_objective
from glossax.text.copies import fingerprint
from glossax.text.corpus import balancing, documents, holding_out
from glossax.text.corpus.tokenized import Corpus
from glossax.text.corpus.tokenizing import Text, Tokenizing
from glossax.text.inputs.inputs import Inputs
from glossax.text.sources import locate
from glossax.workflows.settings import Settings, data_source, declines_dev, preset_values, read_settings
from glossax.workflows.training import automatic
from glossax.workflows.training.start import changes, checks, finding

_TRAIN = "data.train"

Result = TypeVar("Result")


class Shared(NamedTuple):
    """What a dev or test text has in common with the training text."""

    files: dict[str, tuple[int, int]]  # by file that shares any: its shared paragraphs, and all its paragraphs
    unseen: Corpus  # the rest of the text, which may have no rows


@dataclasses.dataclass(frozen=True, kw_only=True)
class Loaded:
    """The tokenised texts of a run."""

    train: dict[str, Corpus]  # by the name of the corpus
    held_out: dict[str, Corpus]  # the part held out of each corpus, if there is no data.dev
    given: dict[str, Corpus]  # data.dev and data.test, by split
    shared: dict[str, Shared]  # by split, for those that share text with the training data
    withheld: set[int]  # the fingerprints of the held-out paragraphs
    fingerprints: Callable[[], set[int]]  # reads the fingerprints of all training paragraphs


def check_pretraining(settings: Settings) -> None:
    values, objective = settings.values, find_objective(settings.values["task"])
    usual = preset_values(values["preset"])
    given = [key for key, value in values.items() if value != usual[key]]
    for key in given:
        is_for_mlm = key.startswith("parallel.") or key == "masking.vocabulary"
        if (is_for_mlm and objective.name != MLM) or (
            key.startswith("masking.") and not issubclass(objective, Masking)
        ):
            raise UserError(f"the key {key} is not for the task {objective.name}")
    if values["vocab.sampling"] and not values["data.group_copies"]:
        raise UserError("vocab.sampling needs data.group_copies, so that each segmentation holds out the same text")
    if settings.model == NO_ENCODER:
        raise UserError(f"model={NO_ENCODER} leaves nothing to pretrain")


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
        scored = self.paths["data.dev"] + self.paths["data.test"] if values["data.group_copies"] else []
        self._left_out = documents.swept_in(self.paths[_TRAIN], scored, values[_TRAIN])
        read = {
            key: locate.without_notes(paths, values[key]) if paths and values["data.group_copies"] else paths
            for key, paths in self.paths.items()
        }
        trained_on = set(read[_TRAIN]).difference(self._left_out)
        corpora = {name: [path for path in paths if path in trained_on] for name, paths in corpora.items()}
        self._train = {name: self._text(paths, values["data.max_bytes"]) for name, paths in corpora.items() if paths}
        self._others = {split: self._text(paths) for split in ("dev", "test") if (paths := read[f"data.{split}"])}

        # A machine whose run is in a bucket may be preempted and lose its disk, so a large text is cached there too.
        self._is_large = documents.is_large(self.paths[_TRAIN])
        is_beside_run = self._is_large and buckets.is_remote(workdir)
        self.cache = cache.at(values["data.cache"] or (f"{workdir.rstrip('/')}/cache" if is_beside_run else None))

    def check(self) -> None:
        for path in self._left_out:
            note(f"leaving {path} out of data.train, since the run is scored on it")
        for text in (*self._train.values(), *self._others.values()):
            documents.check_text(text.paths, text.field)

    def tokenizer_text(self) -> changes.TokenizerText:
        if not self._is_large:
            return changes.TokenizerText(self.lines())
        key = cache.key([text.key for text in self._train.values()], self._settings.values["data.exponent"])
        return changes.TokenizerText(self.lines(), (self.cache, key))

    @property
    def holds_out(self) -> bool:
        return "dev" not in self._others and not declines_dev(self._settings.values, "data.dev")

    def load(self, tokenizer: Inputs, also_trained_on: Collection[int] = ()) -> Loaded:
        """Every host must call it. `also_trained_on` has the fingerprints of any parallel text."""

        def tokenised(text: Text, without: Collection[int] = ()) -> Tokenizing:
            return self._tokenised(text, tokenizer, without)

        def load(job: Tokenizing, may_be_empty: bool = False) -> Corpus:
            return _leader_first(lambda: job.load(may_be_empty))

        by_paragraph = self.holds_out and self._settings.values["data.group_copies"]
        excerpts = {name: holding_out.held_out(text, self.cache) for name, text in self._train.items() if by_paragraph}
        withheld = {fingerprint(line) for excerpt in excerpts.values() for _, line in excerpt.chosen}
        jobs = {name: tokenised(text, withheld) for name, text in self._train.items()}
        train = {name: load(job) for name, job in jobs.items()}
        held_out = {name: load(tokenised(excerpt), may_be_empty=True) for name, excerpt in excerpts.items()}
        if self.holds_out and not by_paragraph:
            for name in [name for name, corpus in train.items() if corpus.row_count > 1]:
                train[name], held_out[name] = train[name].hold_out()

        def in_training(wanted: set[int]) -> set[int]:
            found = _leader_first(lambda: [job.find(wanted) for job in jobs.values()])
            return wanted.intersection(also_trained_on).union(*found)

        given, shared = {}, {}
        for split, text in self._others.items():
            given[split] = load(tokenised(text))
            counts, seen = count_shared(text, in_training)
            if seen:
                shared[split] = Shared(counts, load(tokenised(text, seen), may_be_empty=True))
        return Loaded(
            train=train,
            held_out={name: corpus for name, corpus in held_out.items() if corpus.row_count},
            given=given,
            shared=shared,
            withheld=withheld,
            fingerprints=lambda: set(also_trained_on).union(*(job.fingerprints() for job in jobs.values())) - withheld,
        )

    def load_training(self, tokenizer: Inputs, withheld: Collection[int]) -> dict[str, Corpus]:
        """Returns `Loaded.train` again, as another tokenizer splits it."""
        return {
            name: _leader_first(self._tokenised(text, tokenizer, withheld).load) for name, text in self._train.items()
        }

    def languages(self) -> list[str]:
        """The name of each corpus's folder or file, if there are several."""
        names = [re.sub(r"[^\w-]+", "_", PurePath(name).name.partition(".")[0]) for name in self._train]
        return names if len(names) > 1 else []

    def _tokenised(self, text: Text, tokenizer: Inputs, without: Collection[int]) -> Tokenizing:
        job = Tokenizing(text, tokenizer, self._settings.row_length, self.cache, without)
        job.do_share(*hosts.place())
        hosts.wait()
        return job

    def _text(self, paths: list[File], max_bytes: int | None = None) -> Text:
        return Text(
            paths=paths, field=self._settings.values["data.columns"], max_bytes=max_bytes, seed=self._settings.seed
        )

    def lines(self) -> Iterator[str]:
        texts, times = self._train.values(), np.ones(1)
        if len(texts) > 1:
            sizes = [sum(len(line) for _, line in text.paragraphs()) for text in texts]
            times = balancing.repeats(sizes, self._settings.values["data.exponent"])
        for text, own in zip(texts, times, strict=True):
            yield from balancing.repeated((line for _, line in text.paragraphs()), own)


def count_shared(
    text: Text, in_training: Callable[[set[int]], set[int]]
) -> tuple[dict[str, tuple[int, int]], set[int]]:
    """Returns `Shared.files`, and the fingerprints of the shared paragraphs.

    `in_training` takes a set of fingerprints, and returns those that are in the training text.
    """
    by_file = {
        str(path): collections.Counter(fingerprint(line) for _, line in documents.read_paragraphs([path], text.field))
        for path in text.paths
    }
    seen = in_training(set().union(*by_file.values()))
    counts = {name: (sum(own[mark] for mark in own.keys() & seen), own.total()) for name, own in by_file.items()}
    return {name: pair for name, pair in counts.items() if pair[0]}, seen


def _leader_first(work: Callable[[], Result]) -> Result:
    """Run `work` on the leader, and then on the other hosts, which find its result in the cache."""
    if hosts.is_leader():
        result = work()
    hosts.wait()
    return result if hosts.is_leader() else work()


def tokenize(config: ConfigDict) -> None:
    settings = read_settings(config, "pretrain")
    check_pretraining(settings)
    checks.check_keys(settings.values)
    settings = settings.but(automatic.architecture(settings.values))
    texts = Texts(settings)
    texts.check()
    tokenizer = changes.Changes(settings).tokenizer(finding.find_start(settings).tokenizer, texts.tokenizer_text())
    loaded = texts.load(tokenizer)
    held_out = {f"held out of {name}": corpus for name, corpus in loaded.held_out.items()}
    given = {f"data.{split}": corpus for split, corpus in loaded.given.items()}
    for name, corpus in (loaded.train | held_out | given).items():
        note(f"{name}: {corpus.piece_count:,} pieces in {plural(corpus.row_count, 'row')} of {corpus.row_length}")
    note(f"pretrain will find them in {texts.cache}")
