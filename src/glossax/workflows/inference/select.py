"""`glossax select`: annotates the examples that are most worth correcting."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from glossax import limits
from glossax.messages import UserError, each_warning_once, note, plural, warn
from glossax.tasks import selection, unseen
from glossax.tasks.task import Task
from glossax.tasks.words import WordTask
from glossax.text import copies
from glossax.text.corpus import statistics
from glossax.text.sources import locate
from glossax.workflows.inference import evaluate, predict
from glossax.workflows.inference.predict import Options, Prediction

DOUBTFUL = 0.7  # a confidence below which a word is marked

_SAMPLE = 2000  # the first examples, which show the input's script


@each_warning_once()
def select(
    model: str,
    input: str,
    count: int,
    output: str | None,
    options: Options,
    exclude: str | None = None,
    prints: bool = True,
) -> tuple[Task[Any], list[Any]]:
    """Returns the task and the chosen predictions. Writes them to `output`, or if `prints` to standard output."""
    if not 0 < count <= limits.SELECTED:
        raise UserError(f"count must be from 1 to {limits.SELECTED:,}, not {count}")
    with predict.opened(model, input, output, dataclasses.replace(options, confidence=True)) as job:
        task = job.task
        if not task.makes_claims:
            raise UserError(f"{model} gives no confidence to choose by")
        known = evaluate.trained_on(job.source, model, job.head)
        if not (known or exclude):
            note(f"{model} does not record its training data; --exclude=FILES leaves out what is already annotated")
        for path in locate.resolve(exclude, task.suffixes) if exclude else ():
            job.check_not_output(path)
            known.update(unseen.fingerprints(task, task.read(path)))

        left_out = Counter[str]()
        examples = _new(job, known, left_out)
        chosen = selection.choose(_candidates(task, job.predict(examples)), count)
        if left_out:
            note("left out: " + ", ".join(f"{number:,} {reason}" for reason, number in left_out.items()))
        if not chosen:
            raise UserError(f"{input} has nothing to choose that is not annotated already")
        if len(chosen) < count:
            warn(f"{input} has only {plural(len(chosen), 'example')} to choose that are new and unlike each other")
        if job.table:  # a table is written back in its own order
            chosen.sort(key=lambda one: one.number)
        marked = [task.with_doubts_marked(one.example, DOUBTFUL) for one in chosen]
        if output or prints:
            job.write(iter(marked))
    certainties = [certainty for one in chosen for certainty in one.certainties]
    size = f", with {plural(len(certainties), 'word')}" if isinstance(task, WordTask) else ""
    wrong = len(certainties) - sum(certainties)
    note(f"chose {plural(len(chosen), 'example')}{size}; the model expects to be wrong about {wrong:,.0f} of them")
    return task, marked


def _new(job: Prediction, known: set[int], left_out: Counter[str]) -> Iterator[Any]:
    """Yields the input's examples, but not those that are known, repeated, or in a script that it seldom has."""
    task, examples = job.task, job.examples()
    sample = list(itertools.islice(examples, _SAMPLE))
    shares = statistics.script_shares(Counter(word for one in sample for word in task.text(one).split()))
    usual = {script for script, share in shares.items() if share >= 10}
    seen: set[int] = set()
    for example in itertools.chain(sample, examples):
        text = task.text(example)
        own = statistics.script_shares(Counter(text.split()))
        if (fingerprint := copies.fingerprint(text)) in known:
            left_out["already annotated"] += 1
        elif fingerprint in seen:
            left_out["repeated"] += 1
        elif sum(share for script, share in own.items() if script in usual) < 50:
            left_out["in another script, or with no letters"] += 1
        else:
            seen.add(fingerprint)
            yield example


def _candidates(task: Task[Any], predicted: Iterable[Any]) -> Iterator[selection.Candidate]:
    for number, example in enumerate(predicted):
        words = example.words if isinstance(task, WordTask) else [task.text(example)]
        yield selection.Candidate(example, words, task.certainties(example), number)
