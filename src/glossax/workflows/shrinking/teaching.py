"""The teacher's part in distillation: choosing raw text, and scoring it. The scores are kept in the cache."""

import heapq
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from glossax.devices import hardware, hosts
from glossax.messages import UserError, note, plural
from glossax.storage import cache, files
from glossax.tasks.task import Request, Task
from glossax.tasks.words import WordTask
from glossax.text import copies, packing, plain
from glossax.text.corpus.decontamination import HeldOut
from glossax.text.packing import Arrays
from glossax.workflows.inference import predict, splitters
from glossax.workflows.model_sources import Source
from glossax.workflows.training.datasets import Dataset, joined

_LONGEST_SENTENCE = 200  # words; a longer one is a list or a table, and costs quadratic time to parse


class Teacher(NamedTuple):
    source: Source
    head: str
    task: Task[Any]


def count_words(task: Task[Any], examples: Iterable[Any]) -> int:
    return sum(len(task.text(example).split()) for example in examples)


def read_raw(teacher: Teacher, paths: Sequence[Path], gold: Dataset, most_words: int) -> list[Any]:
    """Returns a sample of the distinct examples in the files, without any that the gold data has.

    Those with the lowest hashes are kept, so memory does not grow with the files.
    """
    task, left_out = teacher.task, Counter[str]()
    scored = [*joined(gold.dev), *joined(gold.test)]
    held_out = HeldOut(text for example in scored for text in task.spellings(example))
    known = {copies.fingerprint(task.text(example)) for example in gold.train}
    heap: list[tuple[int, Any]] = []
    words = 0
    for example in _examples(teacher, paths, held_out, left_out):
        if (fingerprint := copies.fingerprint(task.text(example))) in known:
            continue
        known.add(fingerprint)
        heapq.heappush(heap, (-fingerprint, example))
        words += count_words(task, [example])
        while words > most_words:
            dropped, example = heapq.heappop(heap)
            known.remove(-dropped)
            words -= count_words(task, [example])
    if left_out:
        counts = " and ".join(plural(count, what) for what, count in left_out.items())
        note(f"data.raw: leaving out {counts} with text of the dev or test data")
    if not heap:
        raise UserError("data.raw has no text for the teacher to score, besides what is in the gold data")
    note(f"data.raw: taking {plural(len(heap), 'example')} with {plural(words, 'word')}")
    return [example for _, example in sorted(heap, key=lambda entry: entry[0])]


def _examples(teacher: Teacher, paths: Sequence[Path], held_out: HeldOut, left_out: Counter[str]) -> Iterator[Any]:
    task = teacher.task.but(columns=())

    def is_safe(text: str, unit: str) -> bool:
        if is_held_out := held_out.occurs_in(text):
            left_out[unit] += 1
        return not is_held_out

    if not isinstance(task, WordTask):
        examples = (example for path in paths for example in task.read_input(path, Request()))
        yield from (example for example in examples if is_safe(task.text(example), "example"))
        return
    splitter = task.splitting_rules(Request(raw=True, splitter=splitters.find(teacher.source, task.tables)))
    assert splitter
    for path in paths:
        # Whole paragraphs are compared, since the splitter may cut a held-out sentence in two.
        safe = (one for one in plain.read_paragraphs(path, splitter.lines) if is_safe(one.text, "paragraph"))
        for chunk in predict.chunks(safe, lambda paragraph: len(paragraph.text), None):
            for paragraph, split in zip(chunk, splitter.sentences([one.text for one in chunk]), strict=True):
                short = (tokens for tokens in split if len(tokens) <= _LONGEST_SENTENCE)
                yield from map(task.from_sentence, paragraph.sentences(short, str(path)))


def weight_files(teacher: Teacher) -> list[Path]:
    return sorted(teacher.source.folder.glob("*.safetensors"))


def scores(teacher: Teacher, examples: Sequence[Any]) -> list[Arrays]:
    """Returns the teacher's scores for each example."""
    source, task = teacher.source, teacher.task
    weights = [files.checksum(path) for path in weight_files(teacher)]
    step = source.checkpoint and (str(source.checkpoint[0]), source.checkpoint[1])
    name = f"teachers/{cache.key(weights, step, teacher.head, task.labels, list(map(task.text, examples)))}.npz"
    store = cache.at(None)
    stored = store.read(name)
    if hosts.highest(stored is None):
        note("the teacher is scoring the raw text")
        model = source.load()
        runner = predict.default_runner(model, hardware.training_dtype(model.config.width)).with_head(teacher.head)
        runner = predict.with_checked_head(runner, task, str(source.folder))
        chunks = predict.chunks(examples, lambda example: len(task.text(example)), len(examples))
        found = [arrays for chunk in chunks for arrays in task.teach(runner, chunk)]
        buffer = io.BytesIO()
        stacked: dict[str, Any] = {key: np.concatenate([arrays[key] for arrays in found]) for key in found[0]}
        np.savez(buffer, lengths=np.array(list(map(packing.length_of, found))), **stacked)
        store.write(name, stored := buffer.getvalue())
    with np.load(io.BytesIO(stored or b"")) as file:
        ends = np.cumsum(file["lengths"])[:-1]
        parts = {key: np.split(file[key], ends) for key in file if key != "lengths"}
    return [dict(zip(parts, own, strict=True)) for own in zip(*parts.values(), strict=True)]
