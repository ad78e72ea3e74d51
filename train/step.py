"""One optimiser step as a pure function, and its compilation for a mesh."""

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from glossax.configs.keys.training import TrainOptions
from glossax.devices import hardware, hosts, placement, sharding
from glossax.models.arrays import Batch, Params
from glossax.text.packing import IGNORE, UNDIVIDED, Arrays, is_target

Losses = Callable[[Params, Batch], dict[str, Array]]

MASKS = "masks"  # among the frozen parameters: for some trainable ones, which of their weights may change

# In float16 the loss is scaled by the larger of these two, so that small gradients do not round to zero.
_LEAST_LOSS_SCALE, _LOSS_SCALE_PER_TARGET = 2.0**13, 8.0
_BACK_OFF = 32  # the factor by which the scale falls after an overflow


class State(NamedTuple):
    params: Params
    optimizer: Any


Advance = Callable[[State, Arrays], tuple[State, dict[str, Array]]]  # takes a step, and returns its metrics too


class Schedule(NamedTuple):
    """The learning rate schedule: a linear warm-up to the peak rates and then a linear decay, or else constant.

    It is an argument of the compiled step, so runs that differ only in rate or length share one program.
    """

    encoder_peak: float
    head_peak: float
    steps: int
    rise_per_step: float  # this and the next are fractions of the peak rate
    fall_per_step: float

    @classmethod
    def of(cls, options: TrainOptions, steps: int) -> "Schedule":
        """Returns the schedule of a run of `steps` steps.

        `min_warmup_steps` slows the warm-up but does not delay the decay, so a run shorter than that never reaches the
        peak rates.
        """
        head_peak = options.learning_rate if options.head_learning_rate is None else options.head_learning_rate
        if options.schedule == "constant":
            return cls(options.learning_rate, head_peak, steps, rise_per_step=1.0, fall_per_step=1.0)
        warmup_steps = max(round(options.warmup * steps), 1)
        return cls(
            encoder_peak=options.learning_rate,
            head_peak=head_peak,
            steps=steps,
            rise_per_step=1 / max(warmup_steps, options.min_warmup_steps or 0),
            fall_per_step=1 / (steps - warmup_steps + 1),
        )

    def share(self, done: Any) -> Any:
        """Returns the fraction of the peak rates to use after `done` steps. It is never 0."""
        rise, fall = (done + 1) * self.rise_per_step, (self.steps - done) * self.fall_per_step
        return min(rise, fall, 1.0) if isinstance(done, int) else jnp.minimum(jnp.minimum(rise, fall), 1)


def make_optimizer(options: TrainOptions, schedule: Schedule) -> optax.GradientTransformation:
    """Returns the optimiser: AdamW, with one peak learning rate for the encoder and another for the head.

    Weight decay applies only to the kernels of dense layers. If `options.optimizer` is Muon, that updates the encoder's
    kernels instead. Its updates are scaled to AdamW's usual size, so that one rate serves both (Liu et al. 2025).
    """

    def rate(peak: float) -> optax.Schedule:
        return lambda done: peak * schedule.share(done)

    def adamw(peak: float) -> optax.GradientTransformation:
        return optax.adamw(
            rate(peak),
            b2=options.beta2,
            eps=1e-6,
            weight_decay=options.weight_decay,
            mask=lambda params: jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", params),
        )

    parts = {"encoder": adamw(schedule.encoder_peak), "head": adamw(schedule.head_peak)}
    if options.optimizer == "adamw":
        return optax.partition(parts, lambda params: {part: part for part in params})

    def part_of(path: tuple[Any, ...], _: Array) -> str:
        return "muon" if (path[0].key, path[-1].key) == ("encoder", "kernel") else path[0].key

    parts["muon"] = optax.contrib.muon(
        rate(schedule.encoder_peak), weight_decay=options.weight_decay, consistent_rms=0.2
    )
    return optax.partition(parts, functools.partial(jax.tree.map_with_path, part_of))


def by_depth(options: TrainOptions, updates: Params, progress: Array) -> Params:
    """Scales the encoder's updates by how far below the top each layer is (Howard and Ruder 2018).

    `progress` is the share of the run that is done. The embeddings count as the lowest layer.
    """
    numbers = {name: int(name[6:]) for name in updates.get("encoder", ()) if name.startswith("layer_")}
    top = max(numbers.values(), default=0)

    def scaled(name: str, update: Params) -> Params:
        depth = top - numbers.get(name, top if name == "final_norm" else 0)
        factor = options.layer_decay**-depth * (progress >= options.unfreezing * (depth + 1) / (top + 1))
        return jax.tree.map(lambda leaf: factor * leaf, update)

    if "encoder" not in updates or (options.layer_decay, options.unfreezing) == (1, 0):
        return updates
    return updates | {"encoder": {name: scaled(name, update) for name, update in updates["encoder"].items()}}


def loss_and_gradients(losses: Losses, params: Params, batch: Batch) -> tuple[Array, Params]:
    """Returns the loss and the gradients of a batch [passes, rows, ...], accumulated over its passes.

    Each summed loss is divided by its number of targets in the whole batch, so the result does not depend on the
    passes.
    """
    counts = _target_counts(batch)

    @jax.value_and_grad
    def one_pass(params: Params, rows: Batch) -> Array:
        return jnp.sum(jnp.stack([total / counts[name] for name, total in losses(params, rows).items()]))

    if len(next(iter(batch.values()))) == 1:
        return one_pass(params, {name: values[0] for name, values in batch.items()})

    def accumulate(totals: tuple[Array, Params], rows: Batch) -> tuple[tuple[Array, Params], None]:
        return jax.tree.map(jnp.add, totals, one_pass(params, rows)), None

    return jax.lax.scan(accumulate, (jnp.zeros(()), jax.tree.map(jnp.zeros_like, params)), batch)[0]


def with_loss_scaling(losses: Losses, params: Params, batch: Batch) -> tuple[Array, Params, Array]:
    """As `loss_and_gradients`, for float16 (Micikevicius et al. 2018). Also returns the scale that it used.

    A batch whose gradients overflow is computed again at a lower scale. So no batch is skipped, and the scale is not
    part of the state: a step stays a pure function, and a checkpoint can be resumed in any precision.
    """
    Attempt = tuple[Array, Params, Array]

    def attempt(last: Attempt) -> Attempt:
        scale = last[2] / _BACK_OFF

        def scaled(params: Params, rows: Batch) -> dict[str, Array]:
            return {name: scale * total for name, total in losses(params, rows).items()}

        loss, gradients = jax.tree.map(lambda value: value / scale, loss_and_gradients(scaled, params, batch))
        return loss, gradients, scale

    def has_overflowed(last: Attempt) -> Array:
        loss, gradients, scale = last
        return jnp.isfinite(loss) & ~jnp.isfinite(_norm(gradients)) & (scale > 1)

    targets = jnp.max(jnp.stack(list(_target_counts(batch).values())))
    first_scale = jnp.maximum(_LEAST_LOSS_SCALE, _LOSS_SCALE_PER_TARGET * targets)
    unknown = jax.tree.map(lambda value: jnp.full_like(value, jnp.nan), params)
    return jax.lax.while_loop(has_overflowed, attempt, (jnp.zeros(()), unknown, first_scale * _BACK_OFF))


def _target_counts(batch: Batch) -> dict[str, Array]:
    return {name: jnp.maximum(jnp.sum(batch[name] != IGNORE), 1) for name in batch if is_target(name)}


def _masked(tree: Params, masks: Params) -> Params:
    by_path = flatten_dict(masks)

    def masked(path: tuple[Any, ...], values: Array) -> Array:
        mask = by_path.get(tuple(part.key for part in path))
        return values if mask is None else jnp.where(mask, values, 0)

    return dict(jax.tree.map_with_path(masked, tree))


def _norm(gradients: Params) -> Array:
    return jnp.sqrt(sum(jnp.vdot(gradient, gradient) for gradient in jax.tree.leaves(gradients)))


class Stepper:
    """Creates the training state on a mesh, and compiles the step that updates it.

    `params` are the trainable parameters, of which only the shapes are used here. `frozen` are the other parameters,
    which get no gradient. The function `losses` is given both, merged into one tree.
    """

    def __init__(
        self,
        losses: Losses,
        params: Params,
        options: TrainOptions,
        *,
        steps: int,
        passes: int,
        mesh: Mesh,
        frozen: Params | None = None,
        dtype: str = "float32",
    ) -> None:
        self._scales_loss = dtype == "float16"
        self.frozen = sharding.place(frozen or {}, mesh)
        self._losses, self._options, self._passes, self._mesh = losses, options, passes, mesh
        schedule = Schedule.of(options, steps)
        numbers = jax.tree.map(lambda number: np.array(number, np.float32), schedule)._replace(steps=np.int32(steps))
        self._schedule = placement.to_devices(numbers, NamedSharding(mesh, PartitionSpec()))
        self._init_optimizer = make_optimizer(options, schedule).init
        shapes = jax.eval_shape(lambda params: State(params, self._init_optimizer(params)), params)
        self._shardings = sharding.state_sharding(shapes, mesh)
        self._batch_sharding = NamedSharding(mesh, PartitionSpec(None, placement.ROW_AXES))
        self.abstract_state = jax.tree.map(
            lambda x, where: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=where), shapes, self._shardings
        )

    def initial_state(self, params: Params) -> State:
        params = placement.to_devices(params, self._shardings.params)
        return State(params, jax.jit(self._init_optimizer, out_shardings=self._shardings.optimizer)(params))

    def with_passes(self, passes: int) -> "Stepper":
        stepper = copy.copy(self)
        stepper._passes = passes
        return stepper

    def compile(self, *examples: Arrays) -> Advance:
        """Compiles the step for batches shaped like any of `examples`. The step donates the state that it is given.

        Raises MemoryError if it would not fit. Linux would grant the memory, and later kill the process silently.
        """
        kinds = {frozenset(example): example for example in examples}
        compiled = {kind: self.lower(example).compile() for kind, example in kinds.items()}
        needed, limit = max(map(self.bytes_needed, compiled.values())), hardware.memory_limit()
        if hosts.highest(needed > limit):
            raise MemoryError(f"a step needs {needed / 1e9:.1f} GB, and a device has {limit / 1e9:.1f}")
        return lambda state, batch: compiled[frozenset(batch)](state, self.frozen, self._schedule, self._place(batch))

    def bytes_needed(self, step: jax.stages.Compiled) -> int:
        """Returns one device's memory in training: that of the compiled step, and a copy of the best parameters."""
        return hardware.program_bytes(step) + sharding.bytes_per_device(self.abstract_state.params)

    def trace(self, example: Arrays) -> jax.stages.Traced:
        step, batch = jax.jit(self._step, donate_argnums=0, out_shardings=(self._shardings, None)), self._place(example)
        with jax.set_mesh(self._mesh):
            return step.trace(self.abstract_state, self.frozen, self._schedule, batch)

    def lower(self, example: Arrays, platform: str | None = None) -> jax.stages.Lowered:
        traced = self.trace(example)
        with jax.set_mesh(self._mesh):
            return traced.lower(lowering_platforms=(platform,) if platform else None)

    def own_rows(self, count: int) -> set[int]:
        """Returns the indices of the rows that this host's devices get from a batch of `count` rows.

        That depends on whether the batch is split into passes, so the result covers both cases.
        """
        rows: set[int] = set()
        for numbers in (np.arange(count).reshape(passes, -1) for passes in (1, self._passes)):
            for index in self._batch_sharding.addressable_devices_indices_map(numbers.shape).values():
                rows.update(numbers[index].ravel().tolist())
        return rows

    def _place(self, batch: Arrays) -> Batch:
        passes = 1 if UNDIVIDED in batch else self._passes
        split = {name: np.reshape(rows, (passes, -1, *rows.shape[1:])) for name, rows in batch.items()}
        return placement.to_devices(split, self._batch_sharding)

    def _step(self, state: State, frozen: Params, schedule: Schedule, batch: Batch) -> tuple[State, dict[str, Array]]:
        frozen = dict(frozen)
        masks = frozen.pop(MASKS, {})

        def losses(params: Params, rows: Batch) -> dict[str, Array]:
            merged = unflatten_dict(flatten_dict(frozen) | flatten_dict(params))
            return self._losses(sharding.gathered(merged, self._mesh), rows)

        metrics: dict[str, Array] = {}
        if self._scales_loss:
            loss, gradients, metrics["loss_scale"] = with_loss_scaling(losses, state.params, batch)
        else:
            loss, gradients = loss_and_gradients(losses, state.params, batch)
        gradients = _masked(gradients, masks)
        norm = _norm(gradients)
        clip_norm = self._options.clip_norm
        if clip_norm is not None:
            # XLA fuses this factor into the update. `optax.clip_by_global_norm` would take an extra pass over memory.
            factor = clip_norm / jnp.maximum(norm, clip_norm)
            gradients = jax.tree.map(functools.partial(jnp.multiply, factor), gradients)
        updates, optimizer = make_optimizer(self._options, schedule).update(gradients, state.optimizer, state.params)
        done = optax.tree_utils.tree_get_all_with_path(state.optimizer, "count")[0][1]
        updates = _masked(by_depth(self._options, updates, done / schedule.steps), masks)  # against weight decay
        metrics |= {"loss": loss, "gradient_norm": norm}
        segments = batch.get("segments")
        if segments is not None:
            metrics |= {"pieces": jnp.sum(segments > 0), "sequences": jnp.sum(segments.max(axis=-1))}
        return State(optax.apply_updates(state.params, updates), optimizer), metrics
