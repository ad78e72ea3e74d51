"""The layers that turn word states into the logits of CoNLL-U's columns."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glossax.models.arrays import Batch
from glossax.models.backbone import Backbone
from glossax.models.layers import dense
from glossax.models.layers.dense import Dense
from glossax.models.layers.dropout import Dropout
from glossax.models.layers.lstm import BiLstm
from glossax.models.layers.products import precision
from glossax.models.portable import TAGGER, TAGS
from glossax.tasks.growing import EACH_FEATURE
from glossax.tasks.task import in_row
from glossax.tasks.ud.biaffine import Parser

EARLY = "early_"  # before the name of logits that the parser reads, and that it then adds to

_TAG_WIDTH = 64
_TAG_SCALE = 3  # probabilities are small beside the other inputs of the parser


class Top(nn.Module):
    config: Backbone
    class_counts: tuple[tuple[str, int], ...]  # the name and number of classes of each linear layer
    relation_count: int  # 0 for no parser
    dropout: float
    transforms: bool
    # Above 0, the states begin with a BiLSTM's of this width. The parser then reads those and the predicted tags with
    # a further BiLSTM, and also scores distances. That BiLSTM's states revise the tags.
    lstm_width: int
    # For each class of `feats`, the indices of its features such as `Number=Plur`. With none, only classes are scored.
    feature_sets: tuple[tuple[int, ...], ...] = ()

    @nn.compact
    def __call__(self, batch: Batch) -> dict[str, Array]:
        """Returns the logits of each column, and `parser_states`. Given those, it runs only the parser.

        Relations are scored only for the arcs from `batch["heads"]`, which count from the start of each word's segment.
        """
        seeds = batch.get("seeds")
        if "parser_states" in batch:
            return self._parsed(batch["parser_states"], batch)
        states = dense.transform(self.config, batch["states"]) if self.transforms else batch["states"]
        states = Dropout(self.dropout, name="drop")(states, seeds)
        logits = {
            name: self._linear(count, TAGGER if name == TAGS else name, states) for name, count in self.class_counts
        }
        if any(self.feature_sets):
            logits["feats"] += self._by_feature(states)
        if not self.relation_count:
            return logits
        if self.lstm_width:
            states = self._for_parser(states, logits, batch)
            for name, count in self.class_counts:
                if name != "lemma":
                    logits[EARLY + name] = logits[name]
                    logits[name] += self._linear(count, f"{name}_from_parser", states)
        return logits | self._parsed(states, batch)

    def _parsed(self, states: Array, batch: Batch) -> dict[str, Array]:
        seeds = batch.get("seeds")
        parser = Parser(self.relation_count, self.dropout, self.config.dtype, self.lstm_width > 0, name="parser")
        return {
            "heads": parser.arcs(states, batch["positions"], seeds),
            "relations": parser.relations(states, in_row(batch, batch.get("heads", 0)), seeds),
            "parser_states": states,
        }

    def _linear(self, count: int, name: str, states: Array) -> Array:
        return dense.dense(self.config, count, name)(states).astype(jnp.float32)

    def _by_feature(self, states: Array) -> Array:
        """Returns the sum of the scores of each class's features, so that a rare class learns from similar ones."""
        has_feature = np.zeros((1 + max(map(max, filter(None, self.feature_sets))), len(self.feature_sets)), np.float32)
        for index, features in enumerate(self.feature_sets):
            has_feature[features, index] = 1
        scores = self._linear(len(has_feature), EACH_FEATURE, states)
        return jnp.matmul(scores, has_feature, precision=precision(self.config.dtype))

    def _for_parser(self, states: Array, logits: dict[str, Array], batch: Batch) -> Array:
        seeds, dtype, states = batch.get("seeds"), self.config.dtype, states[..., : self.lstm_width]
        embedded = [
            Dense(_TAG_WIDTH, dtype, nn.initializers.zeros, name=f"{name}_for_parser")(
                jax.lax.stop_gradient(nn.softmax(logits[name]))
            )
            for name in (TAGS, "feats")
            if name in logits
        ]
        if embedded:
            tags = Dropout(self.dropout, name="drop_tags")(_TAG_SCALE * jnp.sum(jnp.stack(embedded), axis=0), seeds)
            states = jnp.concatenate([states, tags], axis=-1)
        segments = batch["segments"]
        if "is_word" in batch:  # a training row also has closing positions, which prediction lacks
            segments = jnp.where((batch["is_word"] == 1) | (batch["positions"] == 0), segments, 0)
        states = BiLstm(self.lstm_width, dtype, name="parser_lstm")(states, segments)
        return Dropout(self.dropout, name="drop_parser")(states, seeds)
