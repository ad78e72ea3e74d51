"""Small modules that adapt a frozen Transformer to a language or a task."""

from typing import cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from glossax.messages import UserError
from glossax.models.arrays import Params
from glossax.models.config import EncoderConfig
from glossax.models.layers.activations import ACTIVATIONS
from glossax.models.layers.dense import Dense, dense


class Adapter(nn.Module):
    """A bottleneck adapter (Houlsby et al. 2019). Its output starts at zero, so a new one changes nothing."""

    config: EncoderConfig
    width: int
    activation: str = "relu"

    @nn.compact
    def __call__(self, x: Array) -> Array:
        narrow = ACTIVATIONS[self.activation](dense(self.config, self.width, "down")(x))
        return Dense(x.shape[-1], self.config.dtype, nn.initializers.zeros, name="up")(narrow)


class Invertible(nn.Module):
    """An additive coupling of the two halves of an embedding (Pfeiffer et al. 2020)."""

    config: EncoderConfig

    @nn.compact
    def __call__(self, x: Array, inverts: bool = False) -> Array:
        to_first, to_second = (Adapter(self.config, x.shape[-1] // 4, name=name) for name in ("first", "second"))
        first, second = jnp.split(x, 2, axis=-1)
        if inverts:
            second -= to_second(first)
            first -= to_first(second)
        else:
            first += to_first(second)
            second += to_second(first)
        return jnp.concatenate([first, second], axis=-1)


class LanguageModules(nn.Module):
    """A bottleneck for each language, of which a batch uses one (Pfeiffer et al. 2022)."""

    config: EncoderConfig

    @nn.compact
    def __call__(self, x: Array, chosen: Array | None) -> Array:
        """`chosen` is the index of the batch's language, or None for that of the configuration."""
        config = self.config
        settings = (config, config.language_width, config.activation)
        if self.is_initializing():
            return [Adapter(*settings, name=language)(x) for language in config.languages][0]  # noqa: RUF015
        if chosen is not None:
            each: list[Params] = [self.get_variable("params", language) for language in config.languages]
            own = jax.tree.map(lambda *leaves: jnp.stack(leaves)[chosen], *each)
            return cast(Array, Adapter(*settings, parent=None).apply({"params": own}, x))
        if config.language is None:
            raise UserError(f"the model has modules for {', '.join(config.languages)}; choose one as --adapter")
        return Adapter(*settings, name=config.language)(x)
