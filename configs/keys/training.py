"""The keys under `train`. Each is declared as a field of the options that the training loop takes."""

import dataclasses
import typing
from typing import Any

from glossax.configs.keys.key import BELOW_ONE, NOT_NEGATIVE, POSITIVE, Affects, Check, Key, between, one_of

_CHOSEN = "[chosen](#what-a-run-chooses)"


def _key(default: Any, doc: str, **traits: Any) -> Any:
    """Takes the arguments of `Key`, except for the name and the type, which are the field's."""
    return dataclasses.field(metadata={"default": default, "doc": doc, **traits})


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainOptions:
    batch_size: int = _key(
        None, "Rows in a step, over all devices. A row holds several sentences.", check=POSITIVE, if_unset=_CHOSEN
    )
    steps: int | None = _key(
        None,
        "The length of the run. Give this or `train.epochs`; either wins over the preset's.",
        check=POSITIVE,
        if_unset=_CHOSEN,
        may_be_unset=True,
    )
    epochs: float | None = _key(
        None,
        "The length of the run in passes over the data. It may be fractional.",
        check=POSITIVE,
        if_unset=_CHOSEN,
        may_be_unset=True,
    )
    optimizer: str = _key(
        "adamw",
        "`muon` uses Muon for the encoder's kernels, at the same rate, and AdamW for the rest.",
        check=one_of("adamw", "muon"),
    )
    learning_rate: float = _key(
        None, "The peak rate.", check=NOT_NEGATIVE, if_unset=_CHOSEN, may_be_unset=True, shared_with_tuning=True
    )
    head_learning_rate: float | None = _key(
        None,
        "The head's peak rate. Unset, as in pretraining, it is the encoder's.",
        check=NOT_NEGATIVE,
        may_be_unset=True,
    )
    schedule: str = _key(
        "linear", "`constant` keeps the peak rate throughout, as the thesis does.", check=one_of("linear", "constant")
    )
    layer_decay: float = _key(
        1.0,
        "Each layer of the encoder learns this many times more slowly than the one above. ULMFiT has 2.6.",
        check=between(1, 10),
    )
    unfreezing: float = _key(
        0.0,
        "The fraction of steps over which the encoder's layers begin to learn, one by one from the top.",
        check=BELOW_ONE,
    )
    warmup: float = _key(
        0.1,
        "The fraction of steps over which the rate rises. It then falls linearly.",
        check=Check(lambda value: 0 <= value <= 1, "a fraction of the steps, from 0 to 1"),
    )
    min_warmup_steps: int | None = _key(
        None,
        "The rate rises no faster than it would over this many steps, so a shorter run stays below the peak.",
        check=NOT_NEGATIVE,
        if_unset=_CHOSEN,
    )
    weight_decay: float = _key(0.01, "Applies to the kernels of dense layers.", check=NOT_NEGATIVE)
    beta2: float = _key(0.98, "Adam's second decay rate.", check=BELOW_ONE)
    clip_norm: float | None = _key(1.0, "The largest norm of the whole gradient.", check=POSITIVE, may_be_unset=True)
    dropout: float | None = _key(
        None, "Dropout in the encoder, attention included.", check=BELOW_ONE, if_unset="the model's"
    )
    attention_dropout: float | None = _key(
        None,
        "Only 0 allows a [fused kernel](scaling.md#attention-kernels).",
        check=BELOW_ONE,
        if_unset="as `train.dropout`",
        may_be_unset=True,
    )
    fused_attention: bool = _key(True, "False always uses XLA's attention.", affects=Affects.NOTHING)
    precision: str = _key(
        "auto",
        "`float32`, `bfloat16` or `float16` products; parameters are always float32. "
        "`auto` [suits the device](scaling.md#precision).",
        check=one_of("auto", "float32", "bfloat16", "float16"),
        shared_with_tuning=True,
    )
    eval_every: int | None = _key(
        None,
        "Steps between dev evaluations. The default is at least 10 and at most 2,000. "
        "Of models with the same score the later is kept, unless `train.patience` is set.",
        check=POSITIVE,
        if_unset="an epoch",
        may_be_unset=True,
    )
    patience: int | None = _key(None, "Stop after this many evaluations without a better model.", check=POSITIVE)
    accumulation: int | None = _key(
        None,
        "The number of micro-batches that a step is split into. Raise it if memory runs out.",
        check=POSITIVE,
        affects=Affects.NOTHING,
        if_unset="as few as [fit](scaling.md#memory)",
    )
    remat: bool = _key(
        False,
        "Recompute each layer in the backward pass, to save memory.",
        affects=Affects.NOTHING,
        shared_with_tuning=True,
    )
    checkpoint_every: int | None = _key(
        None,
        "Steps between checkpoints. Unset, an evaluation saves one if the last is over a minute old. "
        "The latest two are kept, and one at the end.",
        check=POSITIVE,
        affects=Affects.NOTHING,
        may_be_unset=True,
    )
    checkpoint_minutes: float | None = _key(
        20.0,
        "Also save when the last checkpoint is this old.",
        check=POSITIVE,
        affects=Affects.NOTHING,
        may_be_unset=True,
    )
    keep_every: int | None = _key(
        None, "Also keep a permanent checkpoint at multiples of this step.", check=POSITIVE, affects=Affects.NOTHING
    )
    log_every: int = _key(10, "Steps between lines of `metrics.jsonl`.", check=POSITIVE, affects=Affects.NOTHING)


def _key_of(field: dataclasses.Field[Any]) -> Key:
    types = typing.get_args(field.type) or (field.type,)  # `int | None` gives `int` first
    return Key(f"train.{field.name}", typing.cast(type, types[0]), **field.metadata)


TRAINING = tuple(_key_of(field) for field in dataclasses.fields(TrainOptions))
