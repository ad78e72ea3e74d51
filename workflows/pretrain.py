"""Pretraining a masked language model, or continuing one on new text."""

import functools
import os

import numpy as np
from ml_collections import ConfigDict

from glossax.models import huggingface
from glossax.models.model import NO_ENCODER
from glossax.models.portable import MLM
from glossax.tasks.joint import Heads
from glossax.tasks.mlm import MaskedLanguageModel, unigram_loss
from glossax.text import corpus, plain
from glossax.text.corpus import Sequences
from glossax.text.messages import UserError, note, plural, warn
from glossax.workflows.run import SPLITS, Feed, Results, Run
from glossax.workflows.settings import read_settings


def pretrain(config: ConfigDict, workdir: str | os.PathLike[str]) -> Results:
    settings = read_settings(config, "pretrain")
    values, row_length = settings.values, settings.row_length
    if values["task"] != MLM:
        raise UserError(f"pretrain has only the task {MLM}, not {values['task']}")
    if settings.model == NO_ENCODER:
        raise UserError(f"model={NO_ENCODER} leaves nothing to pretrain")
    run = Run(settings, workdir, {"data": ""})
    if (results := run.finished_results()) is not None:
        return results
    for paths in filter(None, run.paths.values()):
        plain.check_text(paths)

    max_bytes = values["data.max_bytes"]
    run.prepare(text for _, text in plain.sample_paragraphs(run.paths["data.train"], max_bytes, settings.seed))
    for key in ("data.dev", "data.test"):
        for name, checksum in run.checksums[key].items():
            if checksum in run.checksums["data.train"].values():
                warn(f"{name} is in both data.train and {key}, so its scores will flatter the model")
    splits = {}
    for split in SPLITS:
        if paths := run.paths[f"data.{split}"]:
            sample = max_bytes if split == "train" else None
            pieces = corpus.load_corpus(paths, run.tokenizer, max_bytes=sample, seed=settings.seed)
            splits[split] = corpus.cut_sequences(pieces, run.tokenizer, row_length)
    if "dev" not in splits:
        splits |= _hold_out(splits["train"])
    train = splits.pop("train")
    counts = train.piece_counts()
    _report_coverage(counts, run.tokenizer.unk_id)

    task = MaskedLanguageModel(
        tokenizer=run.tokenizer,
        rate=values["masking.rate"],
        whole_word=values["masking.whole_word"],
        piece_counts=counts,
    )
    dev = functools.partial(task.evaluate, sequences=splits["dev"], row_length=row_length) if "dev" in splits else None
    run.train(Heads({MLM: task}), [Feed(MLM, train, train.lengths)], dev, "loss")

    results = {}
    if dev:
        results["dev_at_start"] = dev(run.runner(run.folder.model_at(0)))
    runner = run.runner(huggingface.load(run.folder.model))
    for split, held_out in splits.items():
        results[split] = task.evaluate(runner, held_out, row_length) | {"unigram_loss": unigram_loss(counts, held_out)}
    return run.finish(results, {})


def _hold_out(sequences: Sequences) -> dict[str, Sequences]:
    """Set aside 2% of the sequences, the same whatever the seed: at least one, at most 2,000."""
    if len(sequences) < 2:
        note("no data.dev, and too little text to hold any out: the last model will be kept")
        return {}
    count = int(np.clip(len(sequences) // 50, 1, 2000))
    order = np.random.default_rng(0).permutation(len(sequences))
    note(f"no data.dev: holding out {count:,} of {plural(len(sequences), 'training sequence')}")
    return {"train": sequences.select(np.sort(order[count:])), "dev": sequences.select(np.sort(order[:count]))}


def _report_coverage(counts: np.ndarray, unk_id: int) -> None:
    unknown = counts[unk_id]
    if unknown > counts.sum() / 1000:
        warn(
            f"the tokenizer cannot read all of data.train: {unknown:,} of its {counts.sum():,} pieces "
            f"({unknown / counts.sum():.1%}) are unknown, and one of them can stand for a whole word or line"
        )
