"""The Flax module of `baseline.py`."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from glossax.models.arrays import Batch
from glossax.models.layers.dropout import Dropout
from glossax.models.layers.lstm import Lstm, both_ways
from glossax.tasks.features import static
from glossax.tasks.features.baseline import END_LETTERS, WIDTH

_LAYERS = 2
_WORD_WIDTH, _LETTER_WIDTH, _SPELLING_WIDTH = 128, 32, 96


class Network(nn.Module):
    word_count: int
    letter_count: int
    dropout: float

    @nn.compact
    def __call__(self, batch: Batch) -> dict[str, Array]:
        """Returns `states` [rows, length, WIDTH] for a batch that has one word at each position.

        The batch has `words` [rows, length], `letters` [rows, length, 2, END_LETTERS], and optionally the encoder's
        `vectors` and `static` ones [rows, length, ...].
        """
        segments, seeds = batch["segments"], batch.get("seeds")
        parts = [nn.Embed(self.word_count, _WORD_WIDTH, name="known")(batch["words"])]

        letter_table = nn.Embed(
            self.letter_count, _LETTER_WIDTH, embedding_init=nn.initializers.normal(1), name="letters"
        )
        for side, name in enumerate(("ending", "beginning")):
            letters = batch["letters"][:, :, side].reshape(-1, END_LETTERS).T
            # Padding comes first, so the state is reset until the first real letter has been read.
            carries = jnp.roll(letters, 1, axis=0) > 0
            spelled = Lstm(_SPELLING_WIDTH, name=name)(letter_table(letters), carries)[-1]
            parts.append(spelled.reshape(*segments.shape, -1))
        parts += [batch[name] for name in ("vectors", static.ARRAY) if name in batch]

        x = Dropout(self.dropout)(jnp.concatenate(parts, axis=-1), seeds)
        for layer in range(_LAYERS):
            forward, backward = (Lstm(WIDTH // 2, name=f"{way}_{layer + 1}") for way in ("forward", "backward"))
            update = both_ways(forward, backward, x, segments)
            x = Dropout(self.dropout)(update, seeds) if layer == 0 else x + update
        return {"states": x}
