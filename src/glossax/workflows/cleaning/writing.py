"""The last stage of cleaning: dropping copies over the whole corpus, and writing it with its report."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from glossax import limits
from glossax.cleaning import copies
from glossax.messages import LimitError, UserError, plural
from glossax.report.pages import clean_page
from glossax.report.render import page
from glossax.storage import files
from glossax.text.formats.tables import json_records
from glossax.workflows.cleaning.extracting import EXAMPLES
from glossax.workflows.cleaning.job import Job, Verdict, documents, judgement

RESULTS = "cleaning.json"

# What is left of a document goes too, if it has at most this share of its letters and at most so many.
_REST_SHARE, _REST_LETTERS = 0.2, 200
_EXAMPLE_CHARACTERS = 300


def write(job: Job, rank: int, tasks: int) -> None:
    verdicts, found = _gathered(job)
    kept = np.flatnonzero(verdicts == Verdict.KEPT)
    if not kept.size:
        reason = Verdict(int(np.bincount(verdicts).argmax())).label
        raise UserError(
            f"nothing is left of {plural(len(verdicts), 'paragraph')}; the main reason is '{reason}'. "
            "Check that the sample has the language and the script of the input"
        )
    verdicts[kept], originals = _copies(found)
    perplexities = _perplexities(found, verdicts[kept] == Verdict.KEPT)
    if job.filters.best < 1:
        is_worse = perplexities > np.nanquantile(perplexities, job.filters.best, method="inverted_cdf")
        verdicts[kept[is_worse[found["owners"]] & (verdicts[kept] == Verdict.KEPT)]] = Verdict.HIGH_PERPLEXITY
        perplexities[is_worse] = np.nan

    rng, shown = np.random.default_rng(0), {}
    for verdict in Verdict:
        own = np.flatnonzero(verdicts == verdict)
        for index in np.sort(rng.choice(own, min(EXAMPLES, len(own)), replace=False)).tolist():
            is_near = verdict == Verdict.NEAR_COPY
            shown[index] = int(kept[originals[np.searchsorted(kept, index)]]) if is_near else None
    corpus = _Corpus(verdicts.tobytes(), {*shown, *shown.values()})
    files.write_output(corpus.lines(job, iter(perplexities[~np.isnan(perplexities)])), job.output)

    results = _results(job, corpus, verdicts, shown)
    page.write(clean_page.build(results, job.output.name), job.folder)
    files.write_json(job.folder / RESULTS, results)
    files.remove(job.work)


def _gathered(job: Job) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Returns all verdicts so far, and the arrays of the paragraphs that are kept. Their signatures stay on disk."""
    verdicts, count, owners = [], 0, 0
    parts: dict[str, list[np.ndarray]] = {name: [] for name in ("owners", "letters", "perplexities", "fingerprints")}
    with (path := job.work / "signatures").open("wb") as file:
        for chunk in job.chunks():
            with np.load(judgement(chunk)) as stored:
                arrays = dict(stored)
            verdicts.append(arrays["verdicts"])
            if not len(arrays.get("owners", ())):
                continue
            if (count := count + len(arrays["owners"])) > limits.CLEANED_PARAGRAPHS:
                raise LimitError(
                    f"over {limits.CLEANED_PARAGRAPHS:,} paragraphs are in the language, which is the limit for "
                    "finding copies; clean the input in parts"
                )
            arrays["owners"] += owners
            owners = int(arrays["owners"][-1]) + 1
            arrays["signatures"].tofile(file)
            for name, own in parts.items():
                own.append(arrays[name])
    found = {name: np.concatenate(own) for name, own in parts.items() if own}
    if count:
        found["signatures"] = np.memmap(path, np.uint16, "r", shape=(count, copies.HASHES))
    return np.concatenate(verdicts), found


def _copies(found: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the verdict on each paragraph, and the one of which it is a near copy."""
    places, owners, letters = np.arange(len(found["owners"])), found["owners"], found["letters"]
    is_exact = copies.first_alike(found["fingerprints"]) != places
    originals = copies.near_originals(found["signatures"], places[~is_exact])
    is_near = originals != places
    rest = np.bincount(owners, letters * ~(is_exact | is_near))
    is_rest = (rest <= np.minimum(_REST_SHARE * np.bincount(owners, letters), _REST_LETTERS))[owners]
    reasons = [Verdict.EXACT_COPY, Verdict.NEAR_COPY, Verdict.REST_OF_A_COPY]
    return np.select([is_exact, is_near, is_rest], reasons), originals


def _perplexities(found: dict[str, np.ndarray], is_kept: np.ndarray) -> np.ndarray:
    """Returns that of each document, by letter, or NaN if nothing of it is kept."""
    owners, letters = found["owners"], found["letters"] * is_kept
    with np.errstate(invalid="ignore"):
        return np.exp(np.bincount(owners, letters * np.log(found["perplexities"])) / np.bincount(owners, letters))


class _Corpus:
    """Counts and takes examples while it writes."""

    def __init__(self, verdicts: bytes, wanted: set[int | None]) -> None:
        self._verdicts, self._wanted = verdicts, wanted
        self.characters = [0] * len(Verdict)
        self.examples: dict[int, tuple[str, str]] = {}  # the source and the text of each paragraph that is wanted
        self.read = self.written = 0

    def lines(self, job: Job, perplexities: Iterator[float]) -> Iterator[str]:
        index = 0
        for document in (one for chunk in job.chunks() for one in documents(chunk)):
            kept = []
            for text in document["text"].split("\n"):
                self.characters[verdict := self._verdicts[index]] += len(text)
                if not verdict:
                    kept.append(text)
                if index in self._wanted:
                    self.examples[index] = str(document["source"]), text[:_EXAMPLE_CHARACTERS]
                index += 1
            self.read += 1
            if kept:
                self.written += 1
                own = {"text": "\n".join(kept), "perplexity": round(float(next(perplexities)), 2)}
                yield json_records.dumps(document | own) + "\n"


def _results(job: Job, corpus: _Corpus, verdicts: np.ndarray, shown: dict[int, int | None]) -> dict[str, Any]:
    paragraphs: dict[str, dict[str, Any]] = {
        verdict.label: {"count": int(count), "characters": corpus.characters[verdict], "examples": []}
        for verdict, count in zip(Verdict, np.bincount(verdicts, minlength=len(Verdict)), strict=True)
    }
    for index, original in shown.items():
        example = dict(zip(("source", "text"), corpus.examples[index], strict=True))
        if original is not None:
            example["original"] = corpus.examples[original][1]
        paragraphs[Verdict(verdicts[index]).label]["examples"].append(example)

    skipped: dict[str, dict[str, Any]] = {}
    for extraction in job.extractions():
        for kind, count in extraction["skipped"].items():
            own = skipped.setdefault(kind, {"count": 0, "examples": []})
            found = [{"source": one[1], "text": one[2]} for one in extraction["examples"] if one[0] == kind]
            own.update(count=own["count"] + count, examples=[*own["examples"], *found][:EXAMPLES])
    return {"documents": {"read": corpus.read, "kept": corpus.written}, "paragraphs": paragraphs, "skipped": skipped}
