"""Dense layers and norms, in a backbone's precision and style."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from glossax.models.arrays import Params
from glossax.models.backbone import Backbone
from glossax.models.layers.activations import ACTIVATIONS
from glossax.models.layers.products import product

LORA = "lora"  # the key beside a dense layer's kernel that holds its two LoRA factors during training


class Dense(nn.Module):
    features: int
    dtype: str
    kernel_init: nn.initializers.Initializer = nn.initializers.lecun_normal()
    has_bias: bool = True

    @nn.compact
    def __call__(self, x: Array) -> Array:
        y = product(x, self.param("kernel", self.kernel_init, (x.shape[-1], self.features)), self.dtype)
        if self.has_variable("params", LORA):
            factors: Params = self.get_variable("params", LORA)
            y += product(product(x, factors["down"], self.dtype), factors["up"], self.dtype)
        if self.has_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,)).astype(y.dtype)
        return y


def dense(config: Backbone, features: int, name: str, has_bias: bool = True) -> Dense:
    return Dense(features, config.dtype, nn.initializers.normal(config.init_scale), has_bias, name=name)


def table(config: Backbone, rows: int, width: int, name: str) -> nn.Embed:
    return nn.Embed(rows, width, embedding_init=nn.initializers.normal(config.init_scale), name=name)


def layer_norm(config: Backbone, name: str) -> nn.Module:
    centres, has_bias = config.norm_kind
    if not centres:
        return nn.RMSNorm(config.norm_epsilon, jnp.float32, name=name)
    return nn.LayerNorm(config.norm_epsilon, jnp.float32, use_bias=has_bias, use_fast_variance=False, name=name)


def transform(config: Backbone, states: Array) -> Array:
    """Applies the dense layer, activation and norm that precede the logits in an MLM head."""
    activation, (_, has_bias) = ACTIVATIONS[config.mlm_activation or config.activation], config.norm_kind
    return layer_norm(config, "norm")(activation(dense(config, config.table_width, "transform", has_bias)(states)))
