"""Checks what `glossax clean` is given, and starts or resumes its stages."""

import dataclasses
import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from glossax import installation
from glossax.messages import UserError, each_warning_once, note, plural, warn
from glossax.report.render import page
from glossax.storage import files
from glossax.storage.run_layout import REPORT
from glossax.text.corpus import documents
from glossax.text.scrapes.records import DAMAGED
from glossax.text.sources import locate
from glossax.train.folder import locks
from glossax.workflows.cleaning import extracting, judging, writing
from glossax.workflows.cleaning.executors import Executor, Stage
from glossax.workflows.cleaning.job import Filters, Job, Verdict
from glossax.workflows.inference import outputs

_FEWEST_LETTERS = 2000
_MOST_SAMPLE_CHARACTERS, _SAMPLE_PARAGRAPH = 2_000_000, 2000
_MOST_TASKS = 256
_HIDDEN = ".glossax-work"


@each_warning_once()
def clean(input: str, sample: str, output: str, filters: Filters, executor: Executor) -> dict[str, Any] | None:
    """Returns the contents of `cleaning.json`, or None if the work has only been submitted to Slurm."""
    target = files.output_file(output).absolute()
    if target.suffix.lower() != ".jsonl":
        raise UserError(f"{output}: the corpus is JSON Lines, so its name must end in .jsonl")
    folder = target.with_suffix(".report")
    inputs, samples = ([path.absolute() for path in locate.resolve_text(source)] for source in (input, sample))
    others = [locate.one_file(filters.identifier).absolute()] if filters.identifier else []
    outputs.check_not_input(target, [*inputs, *samples, *others])
    files.check_parent(folder / writing.RESULTS)
    page.check_replaceable(folder)
    if swept := [path for path in inputs if path.is_relative_to(folder)]:
        raise UserError(f"the input includes {swept[0]}, which is part of the report; choose another --output")
    filters = dataclasses.replace(filters, identifier=str(others[0]) if others else None)
    paragraphs = _sample(samples)

    with locks.file_lock(folder):
        hidden = folder / _HIDDEN / _name([*inputs, *samples, *others], filters)
        job = Job(inputs=inputs, output=target, folder=folder, work=hidden / "data", filters=filters)
        if job.sample.exists():
            note(f"resuming the work in {folder}")
        else:
            files.remove(folder / _HIDDEN)
            files.write_json(job.sample, paragraphs)
        try:
            if not executor.run(_stages(job), hidden / "logs"):
                return None
        except UserError:
            if not job.chunks():
                files.remove(folder / _HIDDEN)
            raise
        except KeyboardInterrupt:
            raise KeyboardInterrupt("the same command resumes it") from None
        files.remove(folder / _HIDDEN)
    results: dict[str, Any] = files.read_json(folder / writing.RESULTS)
    _describe(results, folder)
    return results


def _sample(paths: Sequence[Path]) -> list[str]:
    """Returns distinct paragraphs from all over the sample. A long one is cut into several."""
    documents.check_text(paths)
    parts = (
        text[start : start + _SAMPLE_PARAGRAPH]
        for _, text in documents.read_paragraphs(paths)
        for start in range(0, len(text), _SAMPLE_PARAGRAPH)
    )
    step = math.ceil(sum(map(files.size, paths)) / _MOST_SAMPLE_CHARACTERS)
    kept, size = dict[str, None](), 0
    for number, text in enumerate(parts):
        if number % step == 0 and text not in kept:
            kept[text], size = None, size + len(text)
        if size > _MOST_SAMPLE_CHARACTERS:
            break
    if (letters := sum(map(str.isalpha, "".join(kept)))) < _FEWEST_LETTERS:
        raise UserError(
            f"{paths[0]}: a sample of {plural(letters, 'letter')} is too small to learn a language from. It needs "
            f"{_FEWEST_LETTERS:,}, and some hundreds of sentences are better"
        )
    return list(kept)


def _name(paths: Sequence[Path], filters: Filters) -> str:
    """Unfinished work is resumed only if this is the same."""
    stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return hashlib.sha256(ascii((installation.version(), stamps, filters)).encode()).hexdigest()[:16]


def _stages(job: Job) -> list[Stage]:
    size = sum(files.size(path) * (1 if files.plain_name(path) == path.name else 3) for path in job.inputs)
    tasks = min(math.ceil((size + 1) / extracting.CHUNK_CHARACTERS), _MOST_TASKS)
    count = len(job.inputs)
    return [
        Stage(f"extracting text from {plural(count, 'file')}", extracting.extract, job, min(tasks, count)),
        Stage("learning the language", judging.learn, job),
        Stage("judging paragraphs", judging.judge, job, tasks),
        Stage("finding copies, and writing", writing.write, job),
    ]


def _describe(results: dict[str, Any], folder: Path) -> None:
    if damaged := results["skipped"].get(DAMAGED):
        first = damaged["examples"][0]
        warn(f"skipped {plural(damaged['count'], 'damaged record')}; the first is {first['source']}: {first['text']}")
    counts = {label: own["count"] for label, own in results["paragraphs"].items()}
    total, kept = sum(counts.values()), counts.pop(Verdict.KEPT.label)
    dropped = ", ".join(f"{label} {count:,}" for label, count in counts.items() if count) or "none"
    note(f"kept {kept:,} of {plural(total, 'paragraph')}, in {plural(results['documents']['kept'], 'document')}")
    note(f"dropped: {dropped}\nreport: {folder / REPORT}")
