"""The cross-lingual similarity of parallel files, at every hidden state of a model (thesis 7.5)."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from glossax.analysis import similarity as analysis
from glossax.messages import UserError, note
from glossax.models import huggingface
from glossax.models.arrays import Batch
from glossax.models.inference import Runner
from glossax.report.pages import similarity_page
from glossax.report.render import page, tables
from glossax.storage import files, run_layout
from glossax.text import packing
from glossax.text.formats import parallel
from glossax.text.sources import locate
from glossax.workflows import model_sources
from glossax.workflows.inference import outputs
from glossax.workflows.inference.predict import chunks, default_runner

Curves = dict[str, list[float]]  # `cka` and `retrieval`, by hidden state


def similarity(
    models: str, source: str, target: str, limit: int | None, kernel: str, output: str | None
) -> dict[str, dict[str, Curves]]:
    """Returns CKA and retrieval accuracy at each hidden state, keyed by model and then by target file.

    If `output` is given, a report is written to that folder.
    """
    origin = parallel.read(locate.one_file(source), limit)
    sides = [parallel.read(path, limit) for path in locate.resolve(target)]
    for side in sides:
        parallel.check(origin, side)
    folder = None if output is None else report_folder(output, [source, target])
    found = {name: model_sources.find_to_run(name) for name in locate.entries(models)}
    if not found:
        raise UserError(f"{models!r} names no model")
    for name, model in found.items():
        if not huggingface.load_config(model.folder).layers:
            raise UserError(f"{name} has no encoder to take vectors from")

    results = {}
    for name, model in found.items():
        runner = default_runner(model.load())
        vectors = sentence_vectors(runner, origin.sentences)
        results[name] = {
            str(side.path): compare(vectors, sentence_vectors(runner, side.sentences), kernel) for side in sides
        }
    if folder:
        drawn = similarity_page.build(results, source, kernel, len(origin.sentences))
        note(f"report: {page.write(drawn, folder)}")
    return results


def describe(results: dict[str, dict[str, Curves]], as_json: str | None) -> str:
    """Returns the results as text to print: tables, or JSON if `as_json` names a measure (`cka` or `retrieval`).

    The JSON is keyed by target file. With several models, it is keyed by model first.
    """
    if not as_json:
        return "\n".join(map(tables.to_text, similarity_page.value_tables(results))).rstrip()
    by_model = {model: {file: one[as_json] for file, one in by_file.items()} for model, by_file in results.items()}
    return json.dumps(by_model if len(by_model) > 1 else by_model.popitem()[1])


def compare(source: np.ndarray, target: np.ndarray, kernel: str) -> Curves:
    cka = np.asarray(analysis.cka(source, target, kernel))
    if not np.isfinite(cka).all():
        raise UserError("the model gives every sentence of a file the same vector, as when all its words are unknown")
    accuracy = 100 * np.asarray(analysis.retrieved(source, target)) / source.shape[1]
    return {"cka": np.clip(cka, 0, 1).tolist(), "retrieval": accuracy.tolist()}


def sentence_vectors(runner: Runner, sentences: Sequence[Sequence[str]]) -> np.ndarray:
    """Returns sentence vectors [hidden states, sentences, width].

    Each is the mean over the sentence's pieces, without [CLS] and [SEP].
    """
    in_chunks = chunks(sentences, lambda words: sum(map(len, words)), len(sentences))
    return np.concatenate([_means(runner, chunk) for chunk in in_chunks]).swapaxes(0, 1)


def _means(runner: Runner, sentences: Sequence[Sequence[str]]) -> np.ndarray:
    model, owners, segments = runner.model, [], []
    encoded = model.tokenizer.encode_words(sentences)
    for owner, pieces in enumerate(encoded):
        for window in packing.windows(len(pieces.ids), model.max_length - 2):
            places = np.arange(window.start, window.end)
            owners.append(owner)
            segments.append(
                {
                    "ids": model.tokenizer.bounded(pieces.ids[places]),
                    "counted": packing.bounded((window.own_start <= places) & (places < window.own_end), 0, 0),
                }
            )

    sums = functools.partial(analysis.segment_sums, model.config, model.params["encoder"])

    def run(batch: Batch) -> object:
        return sums(batch), batch["segments"]

    means = np.zeros((len(sentences), model.config.layers + 1, model.config.width), np.float32)
    for index, (by_segment, numbers), span in runner.run_packed(run, segments, model.max_length):
        means[owners[index]] += by_segment[numbers[span.start] - 1] / len(encoded[owners[index]].ids)
    return means


def report_folder(name: str, inputs: Sequence[str]) -> Path:
    folder = files.local_path(name)
    for source in inputs:
        named = [Path(match) for match in locate.resolve_each(source)]  # folders too
        outputs.check_not_input(folder, named)
        outputs.check_not_input(folder / run_layout.REPORT, locate.resolve(source))
    files.check_parent(folder / run_layout.REPORT)
    if (folder / run_layout.CONFIG).exists():
        raise UserError(f"{folder} holds a run or a model; choose another --output")
    page.check_replaceable(folder)
    return folder
