"""`glossax embed`: computes a contextual vector for each word or sentence (thesis 5.3.2)."""

from collections.abc import Iterator, Sequence

import numpy as np

from glossax.messages import UserError
from glossax.models import huggingface
from glossax.models.backbone import Backbone
from glossax.models.inference import Runner
from glossax.storage import files
from glossax.text import plain
from glossax.text.sources import locate
from glossax.workflows import model_sources
from glossax.workflows.inference import outputs
from glossax.workflows.inference.predict import chunks, load_runner


def embed(
    model: str,
    input: str,
    output: str | None,
    layers: Sequence[int] | None,
    pooling: str,
    unit: str = "word",
    precision: str = "auto",
) -> list[np.ndarray]:
    """Returns the `vectors` of the input's sentences, and writes them to `output` if that is given."""
    with locate.input_file(input) as path:
        target = None if output is None else outputs.output_file(output, input, path)
        sentences = [sentence.words for sentence in plain.read_sentences(path)]
    source = model_sources.find_to_run(model)
    outputs.check_not_model(source, *filter(None, [target]))
    choose_layers(huggingface.load_config(source.folder), layers)

    found = vectors(load_runner(source, precision), sentences, layers, pooling, unit)
    if target:
        with files.replacing(target) as draft, draft.open("wb") as file:
            np.savez(file, vectors=np.vstack(found), lengths=np.array([len(words) for words in sentences]))
    return found


def vectors(
    runner: Runner, sentences: Sequence[Sequence[str]], layers: Sequence[int] | None, pooling: str, unit: str = "word"
) -> list[np.ndarray]:
    """Returns an array [words, width] for each sentence, or for the unit `sentence` its mean [width]."""
    if unit not in ("word", "sentence"):
        raise UserError(f"unit must be word or sentence, not {unit!r}")
    by_word = (own[:, 0] for own in _by_group(runner, sentences, [choose_layers(runner.model.config, layers)], pooling))
    return [own if unit == "word" else own.mean(axis=0) for own in by_word]


def hidden_states(runner: Runner, sentences: Sequence[Sequence[str]], pooling: str) -> list[np.ndarray]:
    """Returns an array [1 + layers, words, width] for each sentence."""
    check_encoder(runner.model.config)
    groups = [[layer] for layer in range(runner.model.config.layers + 1)]
    return [own.swapaxes(0, 1) for own in _by_group(runner, sentences, groups, pooling)]


def check_encoder(config: Backbone) -> None:
    if not config.layers:
        raise UserError("this model has no encoder to take vectors from")


def _by_group(
    runner: Runner, sentences: Sequence[Sequence[str]], groups: Sequence[Sequence[int]], pooling: str
) -> Iterator[np.ndarray]:
    if pooling not in ("mean", "first"):
        raise UserError(f"pooling must be mean or first, not {pooling!r}")
    in_chunks = chunks(sentences, lambda words: sum(map(len, words)), len(sentences))
    return (own[1:] for chunk in in_chunks for own in runner.word_vectors_by_group(chunk, groups, pooling))


def choose_layers(config: Backbone, layers: Sequence[int] | None) -> Sequence[int]:
    check_encoder(config)
    if layers is None:
        return range(1, config.layers + 1)[-4:]
    if not len(layers) or not all(0 <= layer <= config.layers for layer in layers):
        raise UserError(f"layers {list(layers)}: this model has hidden states 0 (the embeddings) to {config.layers}")
    return layers
