"""The second and third stages of cleaning: learning the language, and judging each paragraph on its own."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from glossax.cleaning import characters, copies, fluency, language
from glossax.cleaning.fluency import Fluency
from glossax.cleaning.language import Spelling
from glossax.cleaning.ngrams import Ngrams
from glossax.messages import UserError
from glossax.storage import files
from glossax.text.copies import fingerprint
from glossax.workflows.cleaning import extracting
from glossax.workflows.cleaning.job import Job, Verdict, documents, judgement

_CHARACTERS_AT_ONCE = 200_000
_CONTEXT = 2.0  # the log odds that a paragraph gains if the rest of its document is in the language, or loses if not

Arrays = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class _Identifier:
    spelling: Spelling
    weights: np.ndarray
    stock: Callable[[Sequence[str]], np.ndarray] | None  # replaces the weights

    def __call__(self, paragraphs: Sequence[str]) -> Arrays:
        letters = characters.letters(characters.encode(paragraphs))
        fits, perplexities = self.spelling.fit(letters)
        odds = self.stock(paragraphs) if self.stock else language.log_odds(self.weights, letters, fits)
        lengths = letters.of(letters.values > 0).sums().astype(np.int32)
        return {"odds": odds, "letters": lengths, "perplexities": perplexities.astype(np.float32)}


def learn(job: Job, rank: int, tasks: int) -> None:
    sample = files.read_json(job.sample)
    scrape = extracting.drawn(text for one in job.extractions() for text in one["random"])
    if not scrape:
        causes = [f"{place}: {cause}" for one in job.extractions() for _, place, cause in one["examples"]]
        raise UserError("the input has no text" + "".join(f"; {cause}" for cause in causes[:3]))
    spelling, stock = language.learn_spelling(sample), _stock_identifier(job)
    weights = np.zeros(0) if stock else language.learn_weights(spelling, sample, scrape)
    is_wanted = _in_batches(_Identifier(spelling, weights, stock), scrape)["odds"] > 0
    arrays: dict[str, Any] = {"weights": weights, **_stored("spelling", spelling)}
    for fold, model in enumerate(fluency.learn(sample, list(itertools.compress(scrape, is_wanted)))):
        arrays |= _stored(f"fluency{fold}", model)
    with files.replacing(job.models) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def judge(job: Job, rank: int, tasks: int) -> None:
    with np.load(job.models) as arrays:
        identify = _Identifier(_loaded(arrays, "spelling", Spelling), arrays["weights"], _stock_identifier(job))
        models = [_loaded(arrays, f"fluency{fold}", Fluency) for fold in (0, 1)]
    for chunk in job.chunks()[rank::tasks]:
        if not judgement(chunk).exists():
            texts = [document["text"].split("\n") for document in documents(chunk)]
            judged: dict[str, Any] = _judged(texts, identify, models, job.filters.min_length)
            with files.replacing(judgement(chunk)) as draft, draft.open("wb") as file:
                np.savez(file, **judged)


def _judged(texts: Sequence[Sequence[str]], identify: _Identifier, models: Sequence[Fluency], shortest: int) -> Arrays:
    """Returns `verdicts` for all paragraphs, and what the last stage needs to know of those that are kept so far."""
    paragraphs = [line for lines in texts for line in lines]
    owners = np.repeat(np.arange(len(texts), dtype=np.int32), list(map(len, texts)))
    found = _in_batches(identify, paragraphs)
    # A heading or a name says little of its language, so the other paragraphs of its document vote.
    letters, votes = found["letters"], found["letters"] * np.sign(found["odds"])
    other_votes, other_letters = (np.bincount(owners, own)[owners] - own for own in (votes, letters))
    is_foreign = found["odds"] + _CONTEXT * other_votes / (other_letters + 50) <= 0
    verdicts = np.select([letters < shortest, is_foreign], [Verdict.TOO_SHORT, Verdict.OTHER_LANGUAGE]).astype(np.uint8)

    wanted = np.flatnonzero(verdicts == Verdict.KEPT)
    if not wanted.size:
        return {"verdicts": verdicts}
    read = _in_batches(functools.partial(_read, models), [paragraphs[index] for index in wanted])
    verdicts[wanted] = read.pop("verdicts")
    read |= {"owners": owners[wanted], "letters": letters[wanted], "perplexities": found["perplexities"][wanted]}
    return {"verdicts": verdicts} | {name: own[verdicts[wanted] == Verdict.KEPT] for name, own in read.items()}


def _read(models: Sequence[Fluency], paragraphs: Sequence[str]) -> Arrays:
    text = characters.encode(paragraphs)
    words = fluency.words_of(text)
    faults = [fluency.is_repetitive(words), ~fluency.is_fluent(models, words)]
    return {
        "verdicts": np.select(faults, [Verdict.REPETITIVE, Verdict.NO_WORD_ORDER]),
        "fingerprints": np.fromiter(map(fingerprint, paragraphs), np.uint64),
        "signatures": copies.signatures(text),
    }


def _in_batches(measure: Callable[[Sequence[str]], Arrays], paragraphs: Sequence[str]) -> Arrays:
    ends = np.cumsum([len(text) + 1 for text in paragraphs])
    cuts = [0, *np.flatnonzero(np.diff(ends // _CHARACTERS_AT_ONCE)) + 1, len(paragraphs)]
    parts = [measure(paragraphs[start:end]) for start, end in itertools.pairwise(cuts)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _stock_identifier(job: Job) -> Callable[[Sequence[str]], np.ndarray] | None:
    """Returns the log odds, by the user's fastText model, of the label that it gives to most of the sample."""
    if not job.filters.identifier:
        return None
    import fasttext

    try:
        model = fasttext.load_model(job.filters.identifier)
        sample = files.read_json(job.sample)
        ((wanted, count),) = Counter(labels[0] for labels in model.predict(sample)[0] if labels).most_common(1)
    except (ValueError, RuntimeError, MemoryError) as error:
        raise UserError(f"{job.filters.identifier} is not a fastText classifier: {error}") from None
    if 2 * count < len(sample):
        raise UserError(
            f"{job.filters.identifier} does not know the sample's language: its usual label, {wanted}, covers only "
            f"{count / len(sample):.0%} of it. Leave out --identifier"
        )

    def log_odds(paragraphs: Sequence[str]) -> np.ndarray:
        found = zip(*model.predict(list(paragraphs), k=3), strict=True)
        shares = np.clip([dict(zip(*own, strict=True)).get(wanted, 0) for own in found], 1e-4, 1 - 1e-4)
        return np.log(shares / (1 - shares))

    return log_odds


def _stored(name: str, learned: Spelling | Fluency) -> Arrays:
    parts = learned._asdict()
    parts |= parts.pop("model")._asdict()
    return {f"{name}.{part}": value for part, value in parts.items()}


def _loaded(arrays: Mapping[str, np.ndarray], name: str, kind: Any) -> Any:
    model = Ngrams(*(arrays[f"{name}.{part}"] for part in Ngrams._fields))
    return kind(*(model if part == "model" else arrays[f"{name}.{part}"] for part in kind._fields))
