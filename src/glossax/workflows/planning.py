"""What a run would need on a named device: memory, passes and hours. It needs neither the device nor the data.

The step is compiled for this machine's CPU, with one simulated device for each share of the model. A CPU stores some
arrays in float32 that an accelerator stores in half precision, so for one of those the estimate should be on the high
side. It has not been compared with one.
"""

import contextlib
import dataclasses
import functools
import math
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh
from ml_collections import ConfigDict

from glossax.configs.keys.runs import XLMR
from glossax.configs.keys.words import PLAIN
from glossax.devices import catalogue, hardware, sharding
from glossax.devices.catalogue import Machine
from glossax.messages import UserError, duration, note, plural
from glossax.models.arrays import Batch, Params
from glossax.models.backbone import Backbone, word_table
from glossax.models.config import RECOMPUTED, EncoderConfig
from glossax.models.layers import attention
from glossax.models.model import NO_ENCODER, SIZES, Model
from glossax.tasks.pretraining.masking import Masking
from glossax.tasks.pretraining.registry import find_objective
from glossax.tasks.registry import find_task
from glossax.tasks.task import summed_cross_entropy
from glossax.tasks.writing.conditional import Conditional
from glossax.text import packing
from glossax.text.packing import Arrays
from glossax.text.subwords.tokenizer import Tokenizer
from glossax.text.subwords.vocabulary import ENCODER_DECODER, for_reader
from glossax.train import passes, speed
from glossax.train.step import Losses, Stepper
from glossax.workflows import model_sources
from glossax.workflows.settings import Settings
from glossax.workflows.training import automatic, recipes
from glossax.workflows.training.start import changes, checks, finding, weights

UTILISATION = 0.4  # the share of an accelerator's peak FLOP/s that the hours assume

_USED_PIECES = 10_000  # the rows of the embedding table that a run is taken to train, where only its data's do
_CLASSES = 64  # of the head that stands in for a task's own
_PROCESS_BYTES = 0.5e9  # what Python, JAX and the compiler take of the host's memory

_NO_PIECES = Tokenizer.from_pieces(["a"])


class Plan(NamedTuple):
    config: Backbone  # as it trains
    split: passes.Split
    rows_per_pass: int  # on each device
    needed_bytes: float  # on each device
    scratch_bytes: float  # the part of those that depends on the rows
    usable_bytes: float
    pieces_per_second: float  # over all devices


def describe(config: ConfigDict, command: str, device: str) -> str:
    """Returns the plan as text. Raises UserError if the run cannot fit."""
    settings, machine = filled(checks.checked_settings(config, command)), catalogue.find(device)
    if settings.model == NO_ENCODER:
        return f"model={NO_ENCODER} trains only a BiLSTM, which any device can hold"
    if reason := _unplanned(settings):
        return reason
    plan, options = make(settings, machine, device), settings.train
    pieces = options.batch_size * settings.row_length
    fitting = plan.rows_per_pass * (1 + (plan.usable_bytes - plan.needed_bytes) / plan.scratch_bytes)
    rate = f"{UTILISATION:.0%} of the peak FLOP/s" if machine.chip else "the measured speed of one layer"
    lines = [
        f"devices: {device}, which is {plural(machine.devices, 'device')}, computing in {plan.config.dtype}",
        f"model: {settings.model}, with {plural(plan.config.layers, 'layer')} of width {plan.config.width}",
        f"step: {plural(options.batch_size, 'row')} of {settings.row_length} pieces, with train.accumulation="
        f"{plan.split.passes}",
        f"pass: {plural(plan.rows_per_pass, 'row')} on each device, where about {math.floor(fitting):,} would fit",
        f"memory: {plan.needed_bytes / 1e9:.2f} GB of the {plan.usable_bytes / 1e9:.1f} that each device may use",
        f"speed: {plan.pieces_per_second:,.0f} pieces a second, at {rate}",
    ]
    if options.steps:
        lines.append(f"time: {duration(options.steps * pieces / plan.pieces_per_second)} for {options.steps:,} steps")
    else:
        lines.append(f"time: {duration(1e7 / plan.pieces_per_second)} for every 10 million pieces of all epochs")
    return "\n".join(lines)


def make(settings: Settings, machine: Machine, name: str) -> Plan:
    """Returns the plan with the fewest passes that fit."""
    chip, options, row_length = machine.chip, settings.train, settings.row_length
    mesh = _one_replica(settings, machine, name)
    replicas = machine.devices // mesh.size
    model = _blank_model(settings)
    is_whole = settings.command == "pretrain" and settings.values["masking.vocabulary"] == "all"
    used = None if is_whole else np.arange(min(_USED_PIECES, model.config.vocab_size))
    config = _computing(model.config, settings, machine)
    losses, head, row, head_flops = _objective(settings, model.config, config, used)
    trained = weights.choose_trainable(settings.values, model, False, used)
    params, rest = trained.split(model.params | {"head": head})
    stepper = Stepper(
        losses, params, options, steps=1, passes=1, mesh=mesh, frozen=trained.frozen_part(rest), dtype=config.dtype
    )

    beside = 0 if is_whole else word_table(model.params["encoder"]).nbytes / mesh.size  # for evaluations
    flops = config.training_flops(row_length) + head_flops
    if chip:
        usable, rate = chip.usable_bytes, UTILISATION * chip.teraflops * 1e12 * machine.devices
        guess = passes.rows_on_accelerator(config, row_length, mesh.size, usable)
    else:
        usable, rate = hardware.memory_limit(), speed.measure(config, options, row_length, mesh).flops
        guess, beside = passes.rows_on_cpu(config, row_length), beside + _PROCESS_BYTES

    shards = replicas * sharding.row_shards(mesh)
    for split in passes.splits(options, guess, shards):
        note(f"compiling the step with train.accumulation={split.passes}")
        batch = packing.stack_rows([row | {"seeds": np.zeros((), np.uint32)}], split.row_count // replicas)
        step = stepper.with_passes(split.passes).lower(batch).compile()
        if (needed := stepper.bytes_needed(step) + beside) <= usable:
            rows = split.row_count // (split.passes * shards)
            scratch = hardware.program_bytes(step) - sharding.bytes_per_device((stepper.abstract_state, stepper.frozen))
            return Plan(config, split, rows, needed, scratch, usable, rate / flops)
    raise UserError(
        f"this run does not fit on {name}: with train.accumulation={split.passes}, each device needs "
        f"{needed / 1e9:.1f} GB and has {usable / 1e9:.1f}. {_remedies(settings, machine)}"
    )


def _unplanned(settings: Settings) -> str | None:
    """Checks that the model suits the run. Returns why there is no plan, if the step cannot be built without data."""
    config = finding.blank_config(settings) if settings.model in SIZES else model_sources.find_config(settings.model)
    checks.check_backbone(settings.values, config)
    if config.has_word_table and not (
        settings.command == "finetune" and isinstance(find_task(settings.values["task"]), Conditional)
    ):
        return None
    return f"there is no plan for {settings.values['task']} on {config.noun}; a run finds an accumulation that fits"


def filled(settings: Settings) -> Settings:
    """Where a run would choose by its data, takes the choice that needs the most memory."""
    values = settings.values
    largest = {"model": XLMR, "train.learning_rate": 1e-4} | (recipes.VALUES[PLAIN] if recipes.KEY in values else {})
    settings = settings.but({key: value for key, value in largest.items() if values[key] is None})
    return settings.but(automatic.architecture(settings.values) | {"transliteration": None})


def _one_replica(settings: Settings, machine: Machine, name: str) -> Mesh:
    """Returns a mesh of simulated devices for one copy of the model. The other copies need the same memory."""
    fsdp, tensor = settings.values["mesh.fsdp"], settings.values["mesh.tensor"]
    if machine.devices % (count := fsdp * tensor):
        raise UserError(
            f"mesh.fsdp={fsdp} times mesh.tensor={tensor} must divide the number of devices, and {name} has "
            f"{machine.devices}"
        )
    jax.config.update("jax_platforms", "cpu")
    with contextlib.suppress(RuntimeError):  # JAX has already started
        jax.config.update("jax_num_cpu_devices", count)
    return sharding.mesh_of(jax.devices("cpu")[:count], fsdp, tensor)


def _blank_model(settings: Settings) -> Model:
    """Returns the model that the run would start from, with zeros for weights. Unread zeros take no memory."""
    if settings.model in SIZES:
        size = model_sources.find_tokenizer(settings.tokenizer).size if settings.tokenizer else settings.vocab.size
        config = dataclasses.replace(finding.blank_config(settings), vocab_size=size)
    else:
        config = model_sources.find_config(settings.model)
        checks.check_keys(settings.values, config.layers)
        checks.check_row_length(settings.row_length, config)
    config = dataclasses.replace(config, vocab_size=config.vocab_size + (settings.values["vocab.add"] or 0))
    params = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), config.shapes())
    model = Model(config=config, tokenizer=_NO_PIECES, params={"encoder": params}, hf_config={})
    return changes.Changes(settings).model(model, _NO_PIECES, jax.random.key(0))


def _computing(config: Backbone, settings: Settings, machine: Machine) -> Backbone:
    chip, options = machine.chip, settings.train
    usual = hardware.fastest_dtype(chip) if chip else hardware.training_dtype(config.width)
    config = changes.for_training(config, settings, usual if options.precision == "auto" else options.precision)
    if not (isinstance(config, EncoderConfig) and config.may_fuse_attention):
        return config
    may_fuse = options.fused_attention and not config.attention_dropout
    if chip and may_fuse and attention.fused_kernel(chip, config.dtype, settings.row_length, config.head_size):
        return dataclasses.replace(config, kernel=RECOMPUTED)
    return config


def _objective(
    settings: Settings, whole: Backbone, config: Backbone, used: np.ndarray | None
) -> tuple[Losses, Params, Arrays, float]:
    """Returns the losses, the head's parameters, a row and the head's FLOPs for a piece."""
    config = config if used is None else dataclasses.replace(config, vocab_size=len(used))
    ones = np.ones(settings.row_length, np.int32)
    row = packing.fill_row([{"ids": ones, "word_starts": ones}], settings.row_length)
    if settings.command == "pretrain":
        task = find_objective(settings.values["task"])(tokenizer=for_reader(_NO_PIECES, ENCODER_DECODER))
        task = task.but(rate=settings.values["masking.rate"]) if isinstance(task, Masking) else task
        shapes = jax.eval_shape(lambda: task.init_head(whole, jax.random.key(0)))
        head = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        row = task.finish_row(row, np.random.default_rng(0))
        return functools.partial(task.losses, config), head, row, task.head_flops(config, settings.row_length)

    def losses(params: Params, batch: Batch) -> dict[str, Array]:
        states = config.states(params["encoder"], batch)[-1]
        return {"gold_tags": summed_cross_entropy(states @ params["head"]["kernel"], batch["gold_tags"])}

    return losses, {"kernel": np.zeros((config.width, _CLASSES), np.float32)}, row | {"gold_tags": ones}, 0


def _remedies(settings: Settings, machine: Machine) -> str:
    values, remedies = settings.values, []
    if settings.train.accumulation:
        remedies.append("a higher train.accumulation, or none")
    if not settings.train.remat:
        remedies.append("train.remat=true")
    if values["mesh.fsdp"] * values["mesh.tensor"] < machine.devices:
        remedies.append(f"mesh.fsdp={machine.devices // values['mesh.tensor']}")
    return f"Try {'; or '.join([*remedies, 'a smaller model or data.max_length'])}"
