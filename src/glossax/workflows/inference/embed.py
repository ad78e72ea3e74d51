"""`glossax embed`: computes a contextual vector for each word (thesis 5.3.2)."""

from collections.abc import Sequence

import numpy as np

from glossax.messages import UserError
from glossax.models import huggingface
from glossax.models.encoder import EncoderConfig
from glossax.models.inference import Runner
from glossax.storage import files
from glossax.text import plain
from glossax.text.sources import locate
from glossax.workflows import model_sources
from glossax.workflows.inference import outputs
from glossax.workflows.inference.predict import chunks, default_runner


def embed(
    model: str, input: str, output: str, layers: Sequence[int] | None, pooling: str, precision: str = "auto"
) -> None:
    with locate.input_file(input) as path:
        target = outputs.output_file(output, input, path)
        sentences = [sentence.words for sentence in plain.read_sentences(path)]
    source = model_sources.find_model(model)
    outputs.check_not_model(source, target)
    _choose_layers(huggingface.load_config(source.folder), layers)

    vectors = word_vectors(default_runner(source.load(), precision), sentences, layers, pooling)
    with files.replacing(target) as draft, draft.open("wb") as file:
        np.savez(file, vectors=np.concatenate(vectors), lengths=np.array([len(words) for words in sentences]))


def word_vectors(
    runner: Runner, sentences: Sequence[Sequence[str]], layers: Sequence[int] | None, pooling: str
) -> list[np.ndarray]:
    """Returns an array [words, width] for each sentence."""
    if pooling not in ("mean", "first"):
        raise UserError(f"pooling must be mean or first, not {pooling!r}")
    chosen = _choose_layers(runner.model.config, layers)
    in_chunks = chunks(sentences, lambda words: sum(map(len, words)), len(sentences))
    return [vectors[1:] for chunk in in_chunks for vectors in runner.word_vectors(chunk, chosen, pooling)]


def _choose_layers(config: EncoderConfig, layers: Sequence[int] | None) -> Sequence[int]:
    if not config.layers:
        raise UserError("this model has no encoder to take vectors from")
    if layers is None:
        return range(1, config.layers + 1)[-4:]
    if not len(layers) or not all(0 <= layer <= config.layers for layer in layers):
        raise UserError(f"layers {list(layers)}: this model has hidden states 0 (the embeddings) to {config.layers}")
    return layers
