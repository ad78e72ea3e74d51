"""Self-training: a model annotates raw text, and then trains on that beside its gold data."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from glossax.devices import hardware
from glossax.messages import note, plural
from glossax.storage import files
from glossax.tasks.task import Request
from glossax.tasks.words import WordTask
from glossax.text import copies, plain
from glossax.text.conllu import Sentence
from glossax.text.splitter import Splitter
from glossax.workflows import model_sources
from glossax.workflows.inference import predict, splitters
from glossax.workflows.settings import NO_DEV, Values
from glossax.workflows.training.datasets import Dataset, joined

NAME = "self_training"  # of the `joint` set

# Their vectors have to fit in memory beside those of the gold data.
MOST_WORDS = 100_000

_FEWEST_WORDS, _MOST_SENTENCE_WORDS = 3, 60


def annotate(teacher: Path, text: Path, share: float, data: Dataset, target: Path) -> None:
    """Writes to `target` the teacher's annotation of this `share` of the lines of `text`.

    Sentences that `data` has in any split are left out.
    """
    source = model_sources.find_model(str(teacher))
    head, task = predict.choose_task(source.heads, str(teacher), data.declared.head)
    assert isinstance(task, WordTask)
    seen = {copies.fingerprint(task.text(example)) for example in data.given + joined(data.dev) + joined(data.test)}
    splitter = task.splitting_rules(Request(raw=True, splitter=splitters.find(source, task.tables)))
    assert splitter
    examples = []
    for example in map(task.from_sentence, _sentences(splitter, text, share)):
        if (fingerprint := copies.fingerprint(task.text(example))) not in seen:
            seen.add(fingerprint)
            examples.append(example)

    note(f"\n== annotating {plural(len(examples), 'sentence')} of the raw text, for self-training")
    runner = predict.default_runner(model := source.load(), hardware.training_dtype(model.config.width)).with_head(head)
    predicted = predict.predict_each(task, runner, examples, Request(), len(examples))
    with files.replacing(target) as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(task.write(predicted) if examples else ())


def keys(annotated: Path, data: Dataset) -> Values:
    """The keys that add the annotated text to a run, as half of each epoch."""
    task = data.declared.reader

    def words(examples: Sequence[Any]) -> int:
        return sum(len(task.text(example).split()) for example in examples)

    weight = words(data.train) / words(task.but(columns=()).read(annotated))
    return {
        f"joint.{NAME}.{key}": value
        for key, value in {"train": str(annotated), "dev": NO_DEV, "weight": weight}.items()
    }


def _sentences(splitter: Splitter, text: Path, share: float) -> Iterator[Sentence]:
    rng = random.Random(0)
    with text.open(encoding="utf-8") as file:
        lines = [
            plain.Paragraph(line, n) for n, line in enumerate(file, start=1) if rng.random() < share and line.strip()
        ]
    for line, split in zip(lines, splitter.sentences([line.text for line in lines]), strict=True):
        fitting = (tokens for tokens in split if _FEWEST_WORDS <= len(tokens) <= _MOST_SENTENCE_WORDS)
        yield from line.sentences(fitting, str(text))
