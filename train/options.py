"""The settings of the training loop. `docs/configuration.md` describes each."""

import dataclasses


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainOptions:
    batch_size: int
    steps: int | None
    epochs: float | None
    optimizer: str
    learning_rate: float
    head_learning_rate: float | None
    warmup: float
    min_warmup_steps: int | None
    weight_decay: float
    beta2: float
    clip_norm: float | None
    dropout: float | None
    attention_dropout: float | None
    fused_attention: bool
    precision: str
    accumulation: int | None
    remat: bool
    eval_every: int | None
    patience: int | None
    checkpoint_every: int | None
    checkpoint_minutes: float | None
    keep_every: int | None
    log_every: int
