"""Chooses between the neural and the statistical aligner, and runs it."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from glossax.alignment import links, neural, statistical
from glossax.alignment.links import Links, Pair
from glossax.messages import UserError, note, plural, warn
from glossax.models import huggingface
from glossax.models.inference import Runner
from glossax.text.inputs.inputs import Pieces
from glossax.workflows import model_sources
from glossax.workflows.inference import embed, outputs, predict
from glossax.workflows.training import encoders

AUTO, NEURAL, STATISTICAL = METHODS = "auto", "neural", "statistical"
GROW, INTERSECT = JOINS = "grow-diag-final-and", "intersection"

# An encoder is taken to know both languages if it pairs this percentage of a sample's sentences.
_SAMPLE, _KNOWN = 100, 80
_SAMPLE_WORDS = 30  # of each sentence
_FEW_PAIRS = 500


@dataclasses.dataclass(frozen=True, kw_only=True)
class Aligner:
    """The flags that `align` and `project` share."""

    model: str | None = None
    method: str = AUTO
    layer: int | None = None
    join: str | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise UserError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}")
        if self.join not in (None, *JOINS):
            raise UserError(f"join must be {' or '.join(JOINS)}, not {self.join!r}")
        if self.method == STATISTICAL and (self.model or self.layer is not None):
            raise UserError("the statistical aligner uses no encoder; leave out --model and --layer")
        if self.method == NEURAL and self.join:
            raise UserError("--join is for the statistical aligner")

    def check_not_model(self, target: Path) -> None:
        if self.model:
            outputs.check_not_model(model_sources.find_to_run(self.model), target)

    def align(self, pairs: Sequence[Pair]) -> list[Links]:
        if self.method != STATISTICAL and (found := self._encoder(pairs)):
            return [neural.align(*own) for own in _encoded(*found, pairs)]
        if len(pairs) < _FEW_PAIRS:
            warn(
                f"the statistical aligner learns from the text itself, and {plural(len(pairs), 'pair')} teach it little"
            )
        join = set.intersection if self.join == INTERSECT else links.grown
        return [join(forward, backward) for forward, backward in statistical.align(pairs)]

    def _encoder(self, pairs: Sequence[Pair]) -> tuple[Runner, int] | None:
        """Returns the first encoder that knows both languages, and its hidden state to use. Says what it chose."""
        distinct = list({tuple(source): (source, target) for source, target in pairs}.values())
        sample = [
            (one[:_SAMPLE_WORDS], other[:_SAMPLE_WORDS]) for one, other in distinct[:: -(-len(distinct) // _SAMPLE)]
        ]
        reasons = []
        for model in [self.model] if self.model else encoders.NAMES:
            name = encoders.NAMES.get(model, model)
            try:
                source = model_sources.find_to_run(model)
            except UserError:
                if self.model or self.method == NEURAL:
                    raise
                reasons.append(f"{name} cannot be fetched")
                continue
            config = huggingface.load_config(source.folder)
            (layer,) = embed.choose_layers(
                config, [neural.usual_layer(config.layers) if self.layer is None else self.layer]
            )
            runner = predict.load_runner(source)
            if self.method == NEURAL:
                return runner, layer
            vectors = [own[:2] for own in _encoded(runner, layer, sample)]
            share = neural.mutual_share(*zip(*vectors, strict=True))
            reasons.append(f"{name} finds the translation of {share:.0f}% of {plural(len(sample), 'sentence')}")
            if share >= _KNOWN:
                note(f"aligner: {NEURAL}, since {reasons[-1]}")
                return runner, layer
        note(f"aligner: {STATISTICAL}, since {', and '.join(reasons)}")
        return None


def _encoded(runner: Runner, layer: int, pairs: Sequence[Pair]) -> Iterator[tuple[np.ndarray, ...]]:
    """Yields, for each pair, the vectors of both sides' pieces, and then where both sides' words start."""
    for chunk in predict.chunks(pairs, lambda pair: sum(len(word) for side in pair for word in side), len(pairs)):
        pieces: list[Pieces] = runner.model.tokenizer.encode_words([side for pair in chunk for side in pair])
        vectors = runner.piece_vectors([own.ids for own in pieces], [layer])
        for first in range(0, len(pieces), 2):
            yield vectors[first][1:], vectors[first + 1][1:], pieces[first].word_starts, pieces[first + 1].word_starts
