"""The teacher's part in distillation: choosing raw text, and scoring it. The scores are kept in the cache."""

import heapq
import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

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
_LETTERS_A_WORD = 12  # more than a language has on average, with its spaces

T = TypeVar("T")


class Teacher(NamedTuple):
    source: Source
    head: str
    task: Task[Any]


def count_words(task: Task[Any], examples: Iterable[Any]) -> int:
    return sum(len(task.text(example).split()) for example in examples)


def read_raw(teacher: Teacher, paths: Sequence[Path], gold: Dataset, most_words: int) -> list[Any]:
    """Returns a sample of the distinct examples in the files, without any that the gold data has."""
    task, left_out = teacher.task, Counter[str]()
    scored = [*joined(gold.dev), *joined(gold.test)]
    held_out = HeldOut(text for example in scored for text in task.spellings(example))
    known = {copies.fingerprint(task.text(example)) for example in gold.train}
    found = _examples(teacher, paths, held_out, left_out, most_words)
    new = (example for example in found if copies.fingerprint(task.text(example)) not in known)
    examples = _sample(new, task.text, lambda text: len(text.split()), most_words)
    if left_out:
        counts = " and ".join(plural(count, what) for what, count in left_out.items())
        note(f"data.raw: leaving out {counts} with text of the dev or test data")
    if not examples:
        raise UserError("data.raw has no text for the teacher to score, besides what is in the gold data")
    note(f"data.raw: taking {plural(len(examples), 'example')} with {plural(count_words(task, examples), 'word')}")
    return examples


def _sample(items: Iterable[T], text_of: Callable[[T], str], size_of: Callable[[str], int], most: int) -> list[T]:
    """Returns the distinct items with the lowest hashes, up to a size of `most`. Memory does not grow with `items`."""
    heap: list[tuple[int, T]] = []
    size, taken = 0, set()
    for item in items:
        if (fingerprint := copies.fingerprint(text_of(item))) not in taken:
            taken.add(fingerprint)
            heapq.heappush(heap, (-fingerprint, item))
            size += size_of(text_of(item))
        while size - size_of(text_of(heap[0][1])) >= most:
            dropped, item = heapq.heappop(heap)
            taken.remove(-dropped)
            size -= size_of(text_of(item))
    return [item for _, item in sorted(heap, key=lambda entry: entry[0])]


def _examples(
    teacher: Teacher, paths: Sequence[Path], held_out: HeldOut, left_out: Counter[str], most_words: int
) -> Iterator[Any]:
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
    # Whole paragraphs are compared, since the splitter may cut a held-out sentence in two.
    paragraphs = ((one, path) for path in paths for one in plain.read_paragraphs(path, splitter.lines))
    safe = (pair for pair in paragraphs if is_safe(pair[0].text, "paragraph"))
    # Splitting is slow, so it gets no more of a large corpus than is needed.
    sampled = _sample(safe, lambda pair: pair[0].text, len, _LETTERS_A_WORD * most_words)
    for chunk in predict.chunks(sampled, lambda pair: len(pair[0].text), None):
        for (paragraph, path), split in zip(chunk, splitter.sentences([one.text for one, _ in chunk]), strict=True):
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
