"""Pretraining a masked language model, or continuing one on new text."""

import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from glossax.models import huggingface
from glossax.models.model import CAMEMBERT, SIZES
from glossax.models.portable import MLM
from glossax.tasks import bitext
from glossax.tasks.joint import Heads
from glossax.tasks.mlm import MaskedLanguageModel, unigram_loss
from glossax.tasks.task import Metric, Scores
from glossax.text import languages, parallel
from glossax.text.corpus import Corpus
from glossax.text.messages import UserError, note, plural, warn
from glossax.train import access
from glossax.train.trained import rows_in
from glossax.workflows import resuming
from glossax.workflows.run import Feed, Results, Run, check_mesh, other_files
from glossax.workflows.settings import Values, declines_dev
from glossax.workflows.texts import Texts, pretraining_settings

_ALIGNMENT = "alignment"

# Models 0.55 and 0.8 below the unigram loss parsed worse than random weights, and one 1.5 below parsed better.
_PLATEAU = 1.0


def pretrain(config: ConfigDict, workdir: str | os.PathLike[str]) -> Results:
    settings = pretraining_settings(config)
    with access.opened(workdir) as folder:
        settings = resuming.as_begun(settings, folder)
        check_mesh(settings, folder)
        texts, others = Texts(settings, str(folder)), other_files(settings.values)
        run = Run(settings, folder, {**texts.paths, **others})
        return run.finished_results() or _train(run, texts, others)


def _train(run: Run, texts: Texts, others: dict[str, list[Path]]) -> Results:
    values = run.settings.values
    texts.check()
    pairs = read_pairs(values, others)
    run.prepare(texts.lesson())
    train, splits, dev_by_corpus = _corpora(texts, run)
    counts = train.counts
    _report_coverage(counts, run.tokenizer.unk_id)
    feeds = [Feed(MLM, train), *_parallel_feeds(pairs, run)]

    pieces = _pieces_in(feeds[1:], [train, *splits.values()], run) if values["masking.vocabulary"] == "text" else None
    task = MaskedLanguageModel(
        tokenizer=run.tokenizer,
        rate=values["masking.rate"],
        whole_word=values["masking.whole_word"],
        piece_counts=counts,
        pieces=pieces,
    )
    dev = functools.partial(task.evaluate, text=splits["dev"]) if "dev" in splits else None
    # The held-out loss does not see what alignment gains, so such a run keeps its last model.
    metric = Metric("" if feeds[-1].head == _ALIGNMENT else "loss", higher_is_better=False)
    run.train(Heads({MLM: task}, {_ALIGNMENT: bitext.Alignment()}), feeds, dev, metric, pieces)

    results: Results = {}
    if dev:
        results["dev_at_start"] = dev(run.runner(run.folder.model_at(0)))
    runner = run.runner(huggingface.load(run.folder.model))
    for split, held_out in splits.items():
        results[split] = task.evaluate(runner, held_out) | {"unigram_loss": unigram_loss(counts, held_out.counts)}
    if len(dev_by_corpus) > 1:
        results["dev_by_file"] = {name: task.evaluate(runner, text) for name, text in dev_by_corpus.items()}
    if dev and run.settings.model in SIZES:
        _report_plateau(results["dev"], run.settings.values["architecture"])
    return run.finish(results, {})


def read_pairs(values: Values, paths: dict[str, list[Path]]) -> list[tuple[str, str]]:
    sources, targets = (paths.get(f"parallel.{side}", []) for side in ("source", "target"))
    if not (sources and targets) and (sources or targets or values["parallel.alignment"]):
        raise UserError("parallel text needs both parallel.source and parallel.target")
    if sources and not (values["parallel.tlm"] or values["parallel.alignment"]):
        raise UserError("parallel.tlm and parallel.alignment are both 0, so the parallel text would go unused")
    return parallel.read_pairs(sources, targets)


def _corpora(texts: Texts, run: Run) -> tuple[Corpus, dict[str, Corpus], dict[str, Corpus]]:
    """That to train on; those of dev and test; and whatever was held out of each training corpus."""
    for split in ("dev", "test"):
        for name, checksum in run.checksums[f"data.{split}"].items():
            if checksum in run.checksums["data.train"].values():
                warn(f"{name} is in both data.train and data.{split}, so its scores will flatter the model")

    (train, splits), held_out = texts.load(run.tokenizer), {}
    if "dev" not in splits and not declines_dev(run.settings.values, "data.dev"):
        total = sum(corpus.row_count for corpus in train.values())
        for name in [name for name, corpus in train.items() if corpus.row_count > 1]:
            train[name], held_out[name] = train[name].hold_out()
        if held_out:
            splits = {"dev": Corpus.joined(list(held_out.values()))} | splits
            note(f"no data.dev: holding out {splits['dev'].row_count:,} of {plural(total, 'row')} of text")
        else:
            note("no data.dev, and too little text to hold any out: the last model will be kept")

    parts = list(train.values())
    if len(parts) > 1:
        parts = languages.sampled(parts, run.settings.values["data.exponent"], run.settings.seed)
        for (name, given), part in zip(train.items(), parts, strict=True):
            size, share = given.piece_count, part.piece_count / sum(one.piece_count for one in parts)
            note(f"{name}: {size:,} pieces, {part.piece_count / size:.2f} times an epoch, {share:.1%} of it")
    return Corpus.joined(parts), splits, held_out


def _parallel_feeds(pairs: Sequence[tuple[str, str]], run: Run) -> Iterator[Feed]:
    if not pairs:
        return
    values, encoded = run.settings.values, bitext.encode(pairs, run.tokenizer, run.settings.row_length)
    note(f"{plural(len(pairs), 'pair')} of sentences make {len(encoded):,} that fit a row")
    if weight := values["parallel.tlm"]:
        yield Feed(MLM, bitext.translation_segments(encoded, run.tokenizer), weight)
    if weight := values["parallel.alignment"]:
        yield Feed(_ALIGNMENT, bitext.alignment_segments(encoded, run.tokenizer), weight)


def _pieces_in(feeds: Sequence[Feed], texts: Sequence[Corpus], run: Run) -> np.ndarray:
    tokenizer = run.tokenizer
    special = {"ids": np.array([tokenizer.cls_id, tokenizer.sep_id, tokenizer.mask_id])}
    used = [{"ids": np.flatnonzero(text.counts)} for text in texts]
    pieces = rows_in([special, *used, *(segment for feed in feeds for segment in feed.data)])
    note(f"scoring only the {len(pieces):,} of {plural(tokenizer.size, 'piece')} that the text has")
    return pieces


def _report_plateau(dev: Scores, architecture: str) -> None:
    if dev["unigram_loss"] - dev["loss"] < _PLATEAU:
        other_block = ", or architecture=modernbert, which gets past it sooner" * (architecture == CAMEMBERT)
        warn(
            f"the held-out loss of {dev['loss']:.2f} is still near the {dev['unigram_loss']:.2f} of guessing by "
            f"frequency. A new model that stops on this plateau can be a worse start than random weights; "
            f"give it more steps{other_block}"
        )


def _report_coverage(counts: np.ndarray, unk_id: int) -> None:
    unknown = counts[unk_id]
    if unknown > counts.sum() / 1000:
        warn(
            f"the tokenizer cannot read all of data.train: {unknown:,} of its {counts.sum():,} pieces "
            f"({unknown / counts.sum():.1%}) are unknown, and one of them can stand for a whole word or line; "
            "see the keys transliteration and vocab.add"
        )
