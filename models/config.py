"""The configuration of an encoder."""

import dataclasses

XLA, SPLASH, CUDNN, RECOMPUTED = "XLA", "splash", "cuDNN", "recomputed"  # the attention kernels


@dataclasses.dataclass(frozen=True, kw_only=True)
class Modern:
    """The settings of ModernBERT (Warner et al. 2024): pre-norm, rotary positions, gated MLPs and no biases."""

    is_local: tuple[bool, ...]  # whether each layer's attention is local
    reach: int = 64  # how many pieces local attention sees to either side
    global_base: float = 160_000.0  # the base of the rotary angles in global layers
    local_base: float = 10_000.0
    embedding_dropout: float = 0.0
    pools_mean: bool = True  # whether a text is classified from the mean of its pieces, or from its first piece


@dataclasses.dataclass(frozen=True, kw_only=True)
class EncoderConfig:
    vocab_size: int
    width: int
    layers: int
    heads: int
    mlp_width: int
    position_count: int  # rows of the position table, if there is one
    position_offset: int = 0  # RoBERTa's first position comes after the padding id
    type_count: int = 0  # DistilBERT has no token types
    activation: str = "gelu"
    mlm_activation: str | None = None  # RoBERTa's MLM head uses GELU, whatever its layers use
    pooler_activation: str = "tanh"  # the activation of the dense layer before a classifier of whole texts
    norm_epsilon: float = 1e-12
    dropout: float = 0.1
    attention_dropout: float = 0.1
    drops_attention_output: bool = True  # DistilBERT does not
    init_scale: float = 0.02
    modern: Modern | None = None
    pruned_heads: int = 0  # how many attention heads each layer has lost; `heads` are those that are left
    adapters: tuple[tuple[str, int], ...] = ()  # the name and width of each layer's adapters, in order

    # The fields below choose how the model is computed, and are not part of its architecture. Parameters, norms,
    # softmaxes and the residual stream are always float32.
    dtype: str = "float32"
    remat: bool = False
    kernel: str = XLA  # the attention kernel; the fused ones have no attention dropout

    @property
    def max_length(self) -> int:
        return self.position_count - self.position_offset

    @property
    def head_size(self) -> int:
        return self.width // (self.heads + self.pruned_heads)

    def with_heads(self, count: int) -> "EncoderConfig":
        """Returns the configuration with this many attention heads, of the same size."""
        return dataclasses.replace(self, heads=count, pruned_heads=self.heads + self.pruned_heads - count)

    def training_flops(self, row_length: int) -> float:
        """Returns the FLOPs per piece of a forward and backward pass (Chowdhery et al. 2022, appendix B)."""
        attended = self.heads * self.head_size
        weights = 4 * self.width * attended + (3 if self.modern else 2) * self.width * self.mlp_width
        return self.layers * (6 * weights + 12 * attended * row_length)
