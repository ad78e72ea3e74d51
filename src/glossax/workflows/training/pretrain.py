"""Pretraining a model on raw text, or continuing one on new text."""

import functools
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from glossax.alignment import statistical
from glossax.messages import UserError, note, plural, warn
from glossax.models import huggingface
from glossax.models.config import is_modular
from glossax.models.editing import adapters
from glossax.models.inference import Runner
from glossax.models.model import CAMEMBERT, MLM, SIZES
from glossax.tasks.heads import Heads
from glossax.tasks.pretraining import bitext, word_alignment
from glossax.tasks.pretraining.masking import Masking
from glossax.tasks.pretraining.objective import Pretraining
from glossax.tasks.pretraining.registry import find_objective
from glossax.tasks.task import Metric, Scores
from glossax.text import copies, splitting
from glossax.text.copies import fingerprint
from glossax.text.corpus import balancing
from glossax.text.corpus.tokenized import Corpus
from glossax.text.formats import parallel
from glossax.text.inputs.inputs import NO_PIECE
from glossax.text.packing import Arrays
from glossax.train.folder import access
from glossax.train.trainable import rows_in
from glossax.workflows.settings import Settings, Values
from glossax.workflows.training import resuming
from glossax.workflows.training.run import CheckedRun, Feed, Results, Run, check_mesh, other_files
from glossax.workflows.training.start import finding
from glossax.workflows.training.texts import Loaded, Texts, check_pretraining

_ALIGNMENT, _WORD_ALIGNMENT = "alignment", "word_alignment"

_MOST_ANCHOR_BYTES = 1.5e9  # the initial model's vectors for the pairs whose words are aligned

# A model whose loss is less than this far below the unigram loss can be a worse start than random weights.
_PLATEAU = 1.0

# Held-out text with fewer pieces than this gives under 75 predictions, too few to choose a model by.
_FEWEST_TO_CHOOSE_BY = 500

# Fingerprints are stored only for a training text of up to this many pieces, or about a million paragraphs.
_MOST_FINGERPRINTED = 50_000_000


def pretrain(settings: Settings, workdir: str | os.PathLike[str]) -> Results:
    check_pretraining(settings)
    with access.opened(workdir) as folder:
        settings = resuming.as_begun(settings, folder)
        check_mesh(settings, folder)
        texts, others = Texts(settings, str(folder)), other_files(settings.values)
        checked = CheckedRun(settings, folder, {**texts.paths, **others})
        return checked.finished_results() or _train(checked, texts, others)


def _train(checked: CheckedRun, texts: Texts, others: dict[str, list[Path]]) -> Results:
    values = checked.settings.values
    texts.check()
    pairs = read_pairs(values, others)
    languages = _languages(texts, checked.settings)
    run = Run(checked, texts.tokenizer_text(), languages)
    loaded = texts.load(run.tokenizer, {fingerprint(side) for pair in pairs for side in pair})
    pairs = [pair for pair in pairs if loaded.withheld.isdisjoint(map(fingerprint, pair))]
    splits = _scored_texts(loaded, texts.holds_out)
    train = Corpus.joined(_balanced(loaded.train, run, reports=True))
    _report_coverage(train.counts, run.tokenizer.unk_id)
    task = _objective(run, texts, train.counts)
    feeds = [*_text_feeds(task, texts, loaded, run, bool(languages)), *(of_pairs := list(_parallel_feeds(pairs, run)))]

    pieces = None
    if values["masking.vocabulary"] == "text":
        pieces = _pieces_in(
            of_pairs, [*(feed.data for feed in feeds if isinstance(feed.data, Corpus)), *splits.values()], run
        )
        task = task.but(pieces=pieces)

    def evaluate(runner: Runner, text: Corpus) -> Scores:
        if not (languages and loaded.held_out and text is splits["dev"]):
            return task.evaluate(runner, text)
        each = by_corpus(runner).values()
        return {name: float(np.mean([own[name] for own in each])) for name in next(iter(each))}

    def by_corpus(runner: Runner) -> dict[str, Scores]:
        """Scores the held-out part of each corpus, with its own language modules if it has some."""
        own = dict(zip(loaded.train, languages, strict=False))
        runners = {
            name: Runner(adapters.speaking(runner.model, language), runner.engine) for name, language in own.items()
        }
        return {name: task.evaluate(runners.get(name, runner), text) for name, text in loaded.held_out.items()}

    dev = functools.partial(evaluate, text=splits["dev"]) if "dev" in splits else None
    # The held-out loss does not see what alignment gains, so such a run keeps its last model.
    keeps_last = feeds[-1].head != task.name
    if loaded.held_out and values["data.group_copies"] and splits["dev"].counts.sum() < _FEWEST_TO_CHOOSE_BY:
        note("the held-out text is too little to choose a model by: the last model will be kept")
        keeps_last = True
    metric = Metric("") if keeps_last else task.metric

    def fingerprints() -> dict[str, set[int]]:
        is_small = sum(corpus.piece_count for corpus in loaded.train.values()) <= _MOST_FINGERPRINTED
        return {task.name: loaded.fingerprints()} if is_small else {}

    heads = Heads({task.name: task}, {_ALIGNMENT: bitext.Alignment(), _WORD_ALIGNMENT: word_alignment.WordAlignment()})
    run.train(heads, feeds, dev, metric, fingerprints, pieces)

    results: Results = {}
    if dev:
        results["dev_at_start"] = dev(run.runner(run.folder.model_at(0)))
    runner = run.runner(huggingface.load(run.folder.model))

    def score(text: Corpus) -> Scores:
        baseline = task.unigram_loss(text)
        return evaluate(runner, text) | ({} if baseline is None else {"unigram_loss": baseline})

    for split, text in splits.items():
        results[split] = score(text)
        if shared := loaded.shared.get(split):
            if shared.unseen.row_count:
                results[f"{split}_unseen"] = score(shared.unseen)
            results[f"{split}_shared"] = {name: count for name, (count, _) in shared.files.items()}
            results[f"{split}_paragraphs"] = {name: total for name, (_, total) in shared.files.items()}
    if len(loaded.held_out) > 1:
        results["dev_by_file"] = by_corpus(runner)
    if dev and run.settings.model in SIZES and task.name == MLM:
        _report_plateau(results.get("dev_unseen") or results["dev"], run.settings.values["architecture"])
    return run.finish(results, {})


def read_pairs(values: Values, paths: dict[str, list[Path]]) -> list[tuple[str, str]]:
    sources, targets = (paths.get(f"parallel.{side}", []) for side in ("source", "target"))
    aligns = values["parallel.alignment"] or values["parallel.word_alignment"]
    if not (sources and targets) and (sources or targets or aligns):
        raise UserError("parallel text needs both parallel.source and parallel.target")
    if sources and not (values["parallel.tlm"] or aligns):
        raise UserError("parallel.tlm and parallel.alignment are both 0, so the parallel text would go unused")
    return parallel.read_pairs(sources, targets)


def _scored_texts(loaded: Loaded, holds_out: bool) -> dict[str, Corpus]:
    """The texts to score, by split. Says what was held out, and warns of paragraphs that were also trained on."""
    for shared in loaded.shared.values():
        for name, (count, total) in shared.files.items():
            warn(copies.warning(name, count, total, "paragraphs"))
    if not loaded.held_out:
        if holds_out:
            note("no data.dev, and too few distinct paragraphs to hold any out: the last model will be kept")
        return loaded.given
    dev = Corpus.joined(list(loaded.held_out.values()))
    rows = dev.row_count + sum(corpus.row_count for corpus in loaded.train.values())
    note(f"no data.dev: holding out {dev.row_count:,} of {plural(rows, 'row')} of text")
    return {"dev": dev} | loaded.given


def _languages(texts: Texts, settings: Settings) -> list[str]:
    """The languages of a new modular model that has a corpus for each of several."""
    values = settings.values
    if not (settings.model in SIZES and is_modular(finding.blank_config(settings))):
        return []
    languages = texts.languages()
    if len(set(languages)) < len(languages):
        raise UserError(
            f"each corpus of data.train names a language, so their names must differ: {', '.join(languages)}"
        )
    if languages and values["parallel.source"]:
        raise UserError("a batch of a modular model holds one language, so it cannot train on parallel text")
    if languages and (texts.paths["data.dev"] or texts.paths["data.test"]) and not values["language"]:
        raise UserError(f"set language to that of data.dev and data.test: one of {', '.join(languages)}")
    return languages


def _objective(run: Run, texts: Texts, counts: np.ndarray) -> Pretraining:
    """The run's objective, with the labels and tables of the head that it continues, or else new ones."""
    values, kind = run.settings.values, find_objective(run.settings.values["task"])
    task = kind(tokenizer=run.tokenizer, piece_counts=counts)
    if isinstance(task, Masking):
        masks = {name: values[f"masking.{name}"] for name in ("rate", "whole_word", "spans")}
        task = task.but(**masks, static_seed=run.settings.seed if values["masking.static"] else None)
    if earlier := next((head for head in run.source_heads().values() if head.task == task.name), None):
        return task.but(labels=earlier.labels, tables=earlier.tables)
    return task.fit(texts.lines(), run.settings.vocab, run.settings.seed)


def _balanced(train: dict[str, Corpus], run: Run, reports: bool = False) -> list[Corpus]:
    parts = list(train.values())
    if len(parts) > 1:
        parts = balancing.sampled(parts, run.settings.values["data.exponent"], run.settings.seed)
    if len(parts) > 1 and reports:
        for (name, given), part in zip(train.items(), parts, strict=True):
            size, share = given.piece_count, part.piece_count / sum(one.piece_count for one in parts)
            note(f"{name}: {size:,} pieces, {part.piece_count / size:.2f} times an epoch, {share:.1%} of it")
    return parts


def _text_feeds(task: Pretraining, texts: Texts, loaded: Loaded, run: Run, by_language: bool) -> Iterator[Feed]:
    """A feed for each segmentation of the text, and for each language that has its own modules."""
    samplers = run.samplers()
    for tokenizer in samplers:
        parts = _balanced(
            loaded.train if tokenizer is run.tokenizer else texts.load_training(tokenizer, loaded.withheld), run
        )
        for index, part in enumerate(parts if by_language else [Corpus.joined(parts)]):
            yield Feed(task.name, part, 1 / len(samplers), index if by_language else None, task.rows)


def _parallel_feeds(pairs: Sequence[tuple[str, str]], run: Run) -> Iterator[Feed]:
    if not pairs:
        return
    values, encoded = run.settings.values, bitext.encode(pairs, run.tokenizer, run.settings.row_length)
    note(f"{plural(len(pairs), 'pair')} of sentences make {len(encoded):,} that fit a row")
    if weight := values["parallel.tlm"]:
        yield Feed(MLM, bitext.translation_segments(encoded, run.tokenizer), weight)
    if weight := values["parallel.alignment"]:
        yield Feed(_ALIGNMENT, bitext.alignment_segments(encoded, run.tokenizer), weight)
    if weight := values["parallel.word_alignment"]:
        yield Feed(_WORD_ALIGNMENT, _linked_words(pairs, run), weight)


def _linked_words(pairs: Sequence[tuple[str, str]], run: Run) -> list[Arrays]:
    """Links the words of the first pairs, as many as memory allows, by the statistical aligner."""
    initial, row_length = run.runner(run.source_model()), run.settings.row_length
    most = int(_MOST_ANCHOR_BYTES / (2 * initial.model.config.width * row_length))
    split = (tuple([token.form for token in splitting.split_tokens(side, {})] for side in pair) for pair in pairs)
    words = list(itertools.islice(((a, b) for a, b in split if a and b and len(a) + len(b) < row_length), most))
    links = [forward & backward for forward, backward in statistical.align(words)] if words else []
    if not (any(links) and (segments := word_alignment.segments(words, links, initial, row_length))):
        raise UserError("parallel.word_alignment: no pair with linked words fits a row; raise data.max_length")
    note(f"aligning the words of {len(segments):,} of {plural(len(pairs), 'pair')}")
    return segments


def _pieces_in(feeds: Sequence[Feed], texts: Sequence[Corpus], run: Run) -> np.ndarray:
    tokenizer = run.tokenizer
    special = {"ids": np.array([tokenizer.cls_id, tokenizer.sep_id, tokenizer.mask_id])}
    used = [{"ids": np.flatnonzero(text.counts)} for text in texts]
    pieces = rows_in([special, *used, *(segment for feed in feeds for segment in feed.data)])
    note(f"scoring only the {len(pieces):,} of {plural(tokenizer.size, 'piece')} that the text has")
    return pieces


def _report_plateau(dev: Scores, architecture: str) -> None:
    if dev["unigram_loss"] - dev["loss"] < _PLATEAU:
        other_block = ", or architecture=modernbert, which gets past it sooner" if architecture == CAMEMBERT else ""
        warn(
            f"the held-out loss of {dev['loss']:.2f} is still near the {dev['unigram_loss']:.2f} of guessing by "
            f"frequency. A new model that stops on this plateau can be a worse start than random weights; "
            f"give it more steps{other_block}"
        )


def _report_coverage(counts: np.ndarray, unk_id: int) -> None:
    unknown = 0 if unk_id == NO_PIECE else counts[unk_id]
    if unknown > counts.sum() / 1000:
        warn(
            f"the tokenizer cannot read all of data.train: {unknown:,} of its {counts.sum():,} pieces "
            f"({unknown / counts.sum():.1%}) are unknown, and one of them can stand for a whole word or line; "
            "see the keys transliteration and vocab.add"
        )
