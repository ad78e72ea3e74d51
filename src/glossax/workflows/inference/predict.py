"""Predicting with a fine-tuned model, a chunk of the input at a time."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from etils import epy

from glossax.embeddings import table
from glossax.messages import UserError, each_warning_once, note, progress_bar
from glossax.models import huggingface
from glossax.models.inference import Runner
from glossax.models.model import HeadInfo, Model, only_pretrain
from glossax.storage import files
from glossax.tasks.features import static
from glossax.tasks.registry import find_task
from glossax.tasks.task import Request, Task
from glossax.tasks.words import WordTask
from glossax.text import plain
from glossax.text.formats import catalogue
from glossax.text.sources import locate
from glossax.workflows import model_sources
from glossax.workflows.inference import outputs, splitters
from glossax.workflows.model_sources import Source

with epy.lazy_imports():
    import jax

    from glossax.devices import hardware, sharding
    from glossax.models import jax_engine
    from glossax.models.onnx import engine as onnx_engine

Item = TypeVar("Item")

# To bound memory, the input is predicted in chunks of at most this size.
_CHUNK_ITEMS, _CHUNK_CHARACTERS = 1000, 100_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """The flags that `predict`, `select` and `evaluate` share."""

    task: str | None = None
    columns: str | None = None
    adapter: str | None = None
    vectors: str | None = None
    segmenter: str | None = None
    lines: str | None = None
    raw: bool = False
    complete: bool = False
    confidence: bool = False
    precision: str = "auto"

    @property
    def is_raw(self) -> bool:
        return self.raw or bool(self.segmenter or self.lines)

    def chosen_task(self, source: Source, model: str) -> tuple[str, Task[Any]]:
        """As `choose_task`, with any other word vectors swapped in."""
        head, task = choose_task(source.heads, model, self.task, self.columns)
        if not self.vectors:
            return head, task
        if (own := static.of(task.tables)) is None:
            raise UserError(f"{model} reads no word vectors, so there are none to replace; train with data.vectors")
        other = table.read(locate.one_file(self.vectors))
        if other.width != own.width:
            raise UserError(f"{model} reads vectors of width {own.width}, but {self.vectors} has {other.width}")
        return head, task.but(tables=task.tables | {static.TABLE: static.stored(other)})

    def request(self, source: Source, task: Task[Any]) -> Request:
        splitter = splitters.find(source, task.tables, self.segmenter, self.lines) if self.is_raw else None
        return Request(confidence=self.confidence, complete=self.complete, raw=self.is_raw, splitter=splitter)


class Prediction:
    """A model, an input and an output that have been checked against each other. No weights are loaded yet."""

    def __init__(self, model: str, path: Path, target: Path | None, options: Options) -> None:
        self._model, self._path, self._target, self._precision = model, path, target, options.precision
        self.source = model_sources.find_to_run(model, options.adapter)
        if target:
            outputs.check_not_model(self.source, target)
            if options.vectors:
                outputs.check_not_input(target, [locate.one_file(options.vectors)])
            if options.segmenter:
                outputs.check_not_model(model_sources.find_to_run(options.segmenter), target)
        self.head, self.task = options.chosen_task(self.source, model)
        self._request = options.request(self.source, self.task)
        self.table = catalogue.table_of(next(self.examples(), None))
        catalogue.check_output(self.table, target)
        expects_words = isinstance(self.task, WordTask) and not (options.is_raw or self.table)
        if expects_words and plain.is_running_text(path, self.task.columns):
            note(f"{path}: its punctuation is attached to words, so it is split as running text")
            self._request = dataclasses.replace(options, raw=True).request(self.source, self.task)
        self._count = sum(1 for _ in self.examples())  # this also finds a bad line before any work is done

    def check_not_output(self, path: Path) -> None:
        if self._target:
            outputs.check_not_input(self._target, [path])

    def examples(self) -> Iterator[Any]:
        return iter(self.task.read_input(self._path, self._request))

    def predict(self, examples: Iterable[Any]) -> Iterator[Any]:
        runner = load_runner(self.source, self._precision).with_head(self.head)
        runner = with_checked_head(runner, self.task, self._model)
        return predict_each(self.task, runner, examples, self._request, self._count)

    def write(self, predicted: Iterator[Any]) -> None:
        if self.table and self._target and catalogue.asks_for_rows(self._target):
            catalogue.save(predicted, self._target)
        else:
            files.write_output(self.task.write(predicted), self._target)


@contextlib.contextmanager
def opened(model: str, input: str, output: str | None, options: Options) -> Iterator[Prediction]:
    with locate.input_file(input) as path:
        yield Prediction(model, path, None if output is None else outputs.output_file(output, input, path), options)


@each_warning_once()
def predict(model: str, input: str, output: str | None, options: Options) -> None:
    with opened(model, input, output, options) as job:
        job.write(job.predict(job.examples()))


def default_runner(model: Model, precision: str = "auto") -> Runner:
    dtype = hardware.default_dtype() if precision == "auto" else precision
    return jax_engine.make_runner(model, sharding.make_mesh(), dtype)


def load_runner(source: Source, precision: str = "auto") -> Runner:
    if not source.is_onnx:
        return default_runner(source.load(), precision)
    if precision != "auto":
        raise UserError(f"{source.folder} is an ONNX export, whose precision is fixed; leave out --precision")
    return onnx_engine.make_runner(source.folder)


def choose_task(
    heads: dict[str, HeadInfo], model: str, head: str | None, columns: str | None = None
) -> tuple[str, Task[Any]]:
    """Returns the name and the task of the model's head `head`, or of its first head if `head` is None."""
    if only_pretrain(heads):
        raise UserError(f"{model} has no head that glossax can predict with; train one with `glossax finetune`")
    if head is None:
        head, *others = heads
        if others:
            note(f"using the head {head}; for {' or '.join(others)}, name it as the task")
    # The user may give a head's name or the name of its task.
    names = [head] if head in heads else [name for name, info in heads.items() if info.task == head]
    if len(names) != 1:
        raise UserError(f"{model} has no single head called {head}; it has {', '.join(heads)}")
    info = heads[names[0]]
    return names[0], find_task(info.task, columns).but(labels=info.labels, options=info.options, tables=info.tables)


def with_checked_head(runner: Runner, task: Task[Any], name: str) -> Runner:
    """Returns `runner`, after checking that its head's weights have the shapes that the task expects."""
    model = runner.model
    if not model.params:  # an ONNX export was checked when it was written
        return runner
    expected = task.head_shapes(model.config)
    if jax.tree.map(jax.numpy.shape, expected) != jax.tree.map(jax.numpy.shape, model.params.get("head")):
        raise UserError(f"{name}: the head's weights do not fit the task and labels in {huggingface.GLOSSAX_JSON}")
    return runner


def predict_all(
    task: Task[Item], runner: Runner, examples: Sequence[Item], request: Request | None = None
) -> list[Item]:
    return list(predict_each(task, runner, examples, request or Request(), len(examples)))


def predict_each(
    task: Task[Item], runner: Runner, examples: Iterable[Item], request: Request, count: int
) -> Iterator[Item]:
    for chunk in chunks(examples, lambda example: len(task.text(example)), count):
        yield from task.predict(runner, chunk, request)


def chunks(items: Iterable[Item], characters: Callable[[Item], int], count: int | None) -> Iterator[list[Item]]:
    """Groups items, `count` if that is known, into chunks of bounded size, and shows the progress."""
    with progress_bar(total=count, unit=" examples", delay=3) as bar:
        chunk: list[Item] = []
        size = 0
        for item in items:
            chunk.append(item)
            size += characters(item)
            if size >= _CHUNK_CHARACTERS or len(chunk) == _CHUNK_ITEMS:
                yield chunk
                bar.update(len(chunk))
                chunk, size = [], 0
        if chunk:
            yield chunk
