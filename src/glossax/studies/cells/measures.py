"""Plans and computes a study's measures: scores on the targets, similarity, retrieval, overlap and perplexity.

Each result is saved in its own file, which is named after a hash of the measure's inputs.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from glossax.analysis import tickets
from glossax.analysis.similarity import is_retrieved
from glossax.configs import keys
from glossax.configs.keys.key import Affects
from glossax.configs.keys.studies import CROSS_LINGUAL
from glossax.messages import UserError, note, warn
from glossax.models import huggingface
from glossax.models.inference import Runner
from glossax.models.model import NO_ENCODER, SIZES
from glossax.storage import files
from glossax.studies.cells import corpora, translated
from glossax.studies.cells.corpora import Corpus
from glossax.studies.cells.plan import Cell, digest
from glossax.studies.cells.suite import Suite
from glossax.tasks import findings, unseen
from glossax.tasks.classify.classifier import Classification
from glossax.text import copies
from glossax.text.corpus import documents
from glossax.text.formats import parallel
from glossax.text.sources import locate
from glossax.train.folder.run_folder import RunFolder, read_fingerprints
from glossax.train.trainable import TrainableWeights
from glossax.workflows import model_sources
from glossax.workflows.inference import evaluate, similarity
from glossax.workflows.inference.predict import Options, choose_task, default_runner, predict_all
from glossax.workflows.settings import Values
from glossax.workflows.training import splits
from glossax.workflows.translations.aligners import Aligner

FOLDER = "measures"


class Measure(NamedTuple):
    role: str  # "scores", similarity "before" or "after" fine-tuning, "retrieval", "overlap" or "perplexity"
    target: str
    key: str
    arguments: Values

    def path(self, study: Path) -> Path:
        return study / FOLDER / f"{self.role}-{self.key}.json"


class Planner:
    def __init__(self, values: Values, checksum: Callable[[Path], str], suite: Suite | None = None) -> None:
        self._values, self._checksum, self._suite = values, checksum, suite
        self.targets = corpora.targets(values) if values["study"] in CROSS_LINGUAL else []
        self.targets += list(translated.targets(values, self.targets))
        self._side = functools.cache(lambda path: parallel.read(path, values["similarity.limit"]))
        self._test_files = functools.cache(self._read_test)
        self._translation = functools.cache(self._find_translation)
        self._held_out = locate.one_file(values["held_out"]) if values.get("held_out") else None
        if self._held_out:
            documents.check_text([self._held_out])

    def of(self, cell: Cell) -> Iterator[Measure]:
        if cell.source is None:
            return
        run = cell.values
        if self._held_out:
            key = digest([cell.identity.get("model"), self._checksum(self._held_out)])
            yield Measure("perplexity", "", key, {"model": run["model"], "text": str(self._held_out)})

        if cell.compared:
            yield Measure("overlap", "", digest([cell.name, cell.compared.name]), {"cell": cell.compared.name})
        if self._suite and run["model"] not in (*SIZES, NO_ENCODER):
            yield from self._retrieval(cell, self._suite)

        for index, target in enumerate(self.targets):
            if not (run["preset"] in target.tasks if self._suite else corpora.suits(target, run["preset"])):
                continue
            paths, arguments = self._test_files(index, run["preset"])
            key = digest([cell.name, arguments, list(map(self._checksum, paths))])
            if translation := target.data.get("translation"):
                if not cell.source.name.startswith(translated.SOURCE):
                    arguments = arguments | {"paths": [str(paths[0])], "translation": translation}
                    yield Measure("scores", target.name, digest([key, translated.identity(translation)]), arguments)
                continue
            yield Measure("scores", target.name, key, arguments | {"paths": list(map(str, paths))})

            origin = cell.source.parallel
            if origin and run["model"] != NO_ENCODER and (other := self._translation(origin, index, paths[0])):
                arguments = {name: self._values[f"similarity.{name}"] for name in ("kernel", "limit")}
                what = [arguments, self._checksum(origin), self._checksum(other)]
                arguments = arguments | {"source": str(origin), "target": str(other)}
                yield Measure("before", target.name, digest([_initial_encoder(cell), what]), arguments)
                yield Measure("after", target.name, digest([cell.name, what]), arguments)

    def _retrieval(self, cell: Cell, suite: Suite) -> Iterator[Measure]:
        """Of the model before any fine-tuning, so all of its cells share the measures."""
        limit = max(self._values["limit"] or self._values["similarity.limit"], 3)
        for name, paths in suite.retrieval.items():
            parallel.check(*map(self._side, paths))
            key = digest([cell.identity.get("model"), limit, list(map(self._checksum, paths))])
            arguments = {"model": cell.values["model"], "source": str(paths[0]), "target": str(paths[1])}
            yield Measure("retrieval", name, key, arguments | {"limit": limit})

    def _read_test(self, index: int, task: str) -> tuple[list[Path], Values]:
        """Returns the target's files, and the arguments that say which of their examples to score."""
        target: Corpus = self.targets[index]
        reader = corpora.reader(task, target.data["columns"])
        paths = locate.resolve(target.data["test"], reader.suffixes)
        gold = [example for path in paths for example in reader.read(path, "test")]
        if not reader.can_score(gold[: self._values["limit"]]):
            raise UserError(f"the target {target.name} lacks the annotation that {task} is scored on")
        if translation := target.data.get("translation"):
            translated.read(reader, locate.one_file(target.data["test"]), "test", translation)
        arguments = {"columns": target.data["columns"], "limit": (limit := self._values["limit"])}
        if limit and limit < len(gold) and isinstance(reader, Classification):
            labels = [str(example.label) for example in gold]
            if len(list(itertools.groupby(labels))) <= 2 * len(set(labels)):  # it is sorted by label
                arguments["sample"] = splits.cap(range(len(gold)), limit, seed=0)
        return paths, arguments

    def _find_translation(self, origin: Path, index: int, test: Path) -> Path | None:
        """Returns the file of target `index` that translates `origin`, the source language's parallel text.

        That is the target's `parallel` file if it has one, or else `test` if its sentences line up with `origin`.
        Returns None if there is no such file, or if it has the same contents as `origin`.
        """
        source, path = self._side(origin), self.targets[index].parallel
        if path:
            parallel.check(source, self._side(path))
        elif files.plain_name(test).lower().endswith(".conllu") and not parallel.find_fault(source, self._side(test)):
            path = test
        return path if path and self._checksum(path) != self._checksum(origin) else None


def _initial_encoder(cell: Cell) -> Any:
    """Returns a key that is equal for cells whose encoders are the same before fine-tuning.

    Such cells share one measurement of similarity before fine-tuning.
    """
    run = cell.values
    if run["model"] in SIZES or run["vocab.add"] is not None or run["vocab.trim"]:
        return cell.name  # its tokenizer is learned from its own data, so no other cell shares its encoder
    identity = {key: value for key, value in cell.identity.items() if keys.find(key).affects == Affects.INITIAL_MODEL}
    return [identity, run["data.max_length"], run["random_init"] and run["seed"]]


def take(measures: Sequence[Measure], run: RunFolder, study: Path, predictions: Path) -> None:
    """Computes each measure whose result is not yet in the study's folder, and saves it there at once."""
    makers: dict[str, Callable[[Sequence[Measure], RunFolder], Iterator[Any]]] = {
        "perplexity": _perplexity,
        "before": _similarity,
        "after": _similarity,
        "retrieval": _retrieval,
        "overlap": _overlap,
        "scores": functools.partial(_scores, predictions=predictions),
    }
    for role, make in makers.items():
        wanted = [measure for measure in measures if measure.role == role and not measure.path(study).exists()]
        if wanted:
            for measure, value in zip(wanted, make(wanted, run), strict=True):
                files.write_json(measure.path(study), value, compact=True)


def _scores(measures: Sequence[Measure], run: RunFolder, predictions: Path) -> Iterator[Any]:
    runner = default_runner(huggingface.load(run.model))
    for measure in measures:
        first = next(iter(runner.model.heads))
        head, task = choose_task(runner.model.heads, str(run.path), first, measure.arguments["columns"])
        paths = [Path(name) for name in measure.arguments["paths"]]
        whole = [(path, example) for path in paths for example in task.read(path, "test")]
        chosen = measure.arguments.get("sample") or range(len(whole))[: measure.arguments["limit"]]
        gold, by_file = [], {path: list[Any]() for path in paths}
        for path, example in map(whole.__getitem__, chosen):
            gold.append(example)
            by_file[path].append(example)
        if translation := measure.arguments.get("translation"):
            both = translated.read(task, paths[0], "test", translation).only(chosen)
            gold = list(both.examples)
            system = both.carried_back(predict_all(task, runner.with_head(head), both.inputs()), Aligner())
        else:
            system = predict_all(task, runner.with_head(head), gold)
        with files.replacing(predictions / f"{measure.key}-{task.output_name(files.plain_name(paths[0]))}") as draft:
            draft.write_bytes("".join(task.write(system)).encode())
        found = findings.gather(task, gold, system)
        note(f"{measure.target}: {task.metric} {found['scores'][task.metric]:.2f}")
        trained_on = read_fingerprints(str(run), head)
        if overlap := unseen.describe(task, gold, system, trained_on):
            found["unseen"] = overlap | {"files": unseen.count_by_file(task, by_file, trained_on)}
            for name, (shared, total) in found["unseen"]["files"].items():
                warn(copies.warning(name, shared, total))
            if task.metric in overlap.get("scores", {}):
                note(f"{measure.target}, unseen part: {task.metric} {overlap['scores'][task.metric]:.2f}")
        yield found


def _perplexity(measures: Sequence[Measure], run: RunFolder) -> Iterator[Any]:
    arguments = measures[0].arguments
    yield from evaluate.evaluate(arguments["model"], arguments["text"], Options()).values()


def _overlap(measures: Sequence[Measure], run: RunFolder) -> Iterator[Any]:
    other = RunFolder(run.path.with_name(measures[0].arguments["cell"]))
    first, second = (TrainableWeights.load(one.initial).masks for one in (run, other))
    by_layer: dict[int, list[str]] = defaultdict(list)
    for path in first:
        by_layer[int(path.split("/")[1].removeprefix("layer_"))].append(path)
    found = [
        tickets.overlap(*([masks[path] for path in by_layer[layer]] for masks in (first, second)))
        for layer in sorted(by_layer)
    ]
    yield {"jaccard": [float(own) for own, _ in found], "chance": [float(own) for _, own in found]}


def _retrieval(measures: Sequence[Measure], run: RunFolder) -> Iterator[Any]:
    """Yields findings as those of a task. The hidden state is two thirds of the way up, as XTREME's is for mBERT."""
    note("measuring retrieval")
    arguments = measures[0].arguments
    runner = default_runner(model_sources.find_model(arguments["model"]).load())
    state = round(2 * runner.model.config.layers / 3)
    source = _vectors(runner, arguments["source"], arguments["limit"])[state, None]
    for measure in measures:
        target = _vectors(runner, measure.arguments["target"], arguments["limit"])[state, None]
        (hits,) = is_retrieved(source, target).tolist()
        yield {
            "metric": "accuracy",
            "scores": {"accuracy": 100 * sum(hits) / len(hits)},
            "tallies": {"accuracy": [[int(hit), 1] for hit in hits]},
            "baseline": {"name": "chance", "tallies": {"accuracy": [[1 / len(hits), 1]] * len(hits)}},
        }


def _vectors(runner: Runner, name: str, limit: int | None) -> Any:
    return similarity.sentence_vectors(runner, parallel.read(Path(name), limit).sentences)


def _similarity(measures: Sequence[Measure], run: RunFolder) -> Iterator[Any]:
    arguments = measures[0].arguments
    note(f"measuring similarity {measures[0].role} fine-tuning")
    runner = default_runner(run.model_at(0) if measures[0].role == "before" else huggingface.load(run.model))
    source = _vectors(runner, arguments["source"], arguments["limit"])
    for measure in measures:
        yield similarity.compare(
            source, _vectors(runner, measure.arguments["target"], arguments["limit"]), arguments["kernel"]
        )
