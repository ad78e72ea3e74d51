"""One optimiser step as a pure function, and its compilation for a mesh."""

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

from glossax.models import placement
from glossax.models.encoder import Batch, Params
from glossax.text.packing import IGNORE, UNDIVIDED, Arrays, is_target
from glossax.train import hardware, sharding
from glossax.train.options import TrainOptions

Losses = Callable[[Params, Batch], dict[str, Array]]


class State(NamedTuple):
    params: Params
    optimizer: Any


def schedule(done: Any, steps: int, warmup: float, min_warmup_steps: int | None = None) -> Any:
    """The share of the peak learning rate after `done` steps: a linear rise, then a linear fall. No step gets 0.

    `min_warmup_steps` only slows the rise, so a run that is shorter than that never reaches the peak.
    """
    rising = max(round(warmup * steps), 1)
    rise, fall = (done + 1) / max(rising, min_warmup_steps or 0), (steps - done) / (steps - rising + 1)
    return min(rise, fall) if isinstance(done, int) else jnp.minimum(rise, fall)


def make_optimizer(options: TrainOptions, steps: int) -> optax.GradientTransformation:
    """AdamW, with a peak rate each for encoder and head. Only the kernels of dense layers decay.

    Muon takes over the encoder's kernels. Its updates are scaled to AdamW's usual size, so that one rate serves both
    (Liu et al. 2025).
    """

    def rate(peak: float) -> optax.Schedule:
        return lambda done: peak * schedule(done, steps, options.warmup, options.min_warmup_steps)

    def adamw(peak: float) -> optax.GradientTransformation:
        return optax.adamw(
            rate(peak),
            b2=options.beta2,
            eps=1e-6,
            weight_decay=options.weight_decay,
            mask=lambda params: jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", params),
        )

    head_peak = options.learning_rate if options.head_learning_rate is None else options.head_learning_rate
    parts = {"encoder": adamw(options.learning_rate), "head": adamw(head_peak)}
    if options.optimizer == "adamw":
        return optax.partition(parts, lambda params: {part: part for part in params})

    def part_of(path: tuple[Any, ...], _: Array) -> str:
        return "muon" if (path[0].key, path[-1].key) == ("encoder", "kernel") else path[0].key

    parts["muon"] = optax.contrib.muon(
        rate(options.learning_rate), weight_decay=options.weight_decay, consistent_rms=0.2
    )
    return optax.partition(parts, functools.partial(jax.tree.map_with_path, part_of))


def loss_and_gradients(losses: Losses, params: Params, batch: Batch) -> tuple[Array, Params]:
    """For a batch [passes, rows, ...]. Each loss is a mean over the targets of the whole batch, not of a pass."""
    counts = {name: jnp.maximum(jnp.sum(batch[name] != IGNORE), 1) for name in batch if is_target(name)}

    @jax.value_and_grad
    def one_pass(params: Params, rows: Batch) -> Array:
        return jnp.sum(jnp.stack([total / counts[name] for name, total in losses(params, rows).items()]))

    if len(next(iter(batch.values()))) == 1:
        return one_pass(params, {name: values[0] for name, values in batch.items()})

    def accumulate(totals: tuple[Array, Params], rows: Batch) -> tuple[tuple[Array, Params], None]:
        return jax.tree.map(jnp.add, totals, one_pass(params, rows)), None

    return jax.lax.scan(accumulate, (jnp.zeros(()), jax.tree.map(jnp.zeros_like, params)), batch)[0]


class Stepper:
    """Makes and advances the training state on a mesh.

    `params` need only have the right shapes. `losses` sees them merged with `frozen`, which get no gradient.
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
    ) -> None:
        self.frozen = sharding.place(frozen or {}, mesh)
        self._losses, self._clip_norm, self._passes, self._mesh = losses, options.clip_norm, passes, mesh
        self._optimizer = make_optimizer(options, steps)
        shapes = jax.eval_shape(lambda params: State(params, self._optimizer.init(params)), params)
        self._shardings = sharding.state_sharding(shapes, mesh)
        self._batch_sharding = NamedSharding(mesh, PartitionSpec(None, placement.ROW_AXES))
        self.abstract_state = jax.tree.map(
            lambda x, where: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=where), shapes, self._shardings
        )

    def initial_state(self, params: Params) -> State:
        params = placement.to_devices(params, self._shardings.params)
        return State(params, jax.jit(self._optimizer.init, out_shardings=self._shardings.optimizer)(params))

    def compile(self, *examples: Arrays) -> Callable[[State, Arrays], tuple[State, dict[str, Array]]]:
        """The step for batches shaped like one of `examples`. It consumes the state that it is given."""
        kinds = {frozenset(example): example for example in examples}
        compiled = {kind: self.lower(example).compile() for kind, example in kinds.items()}
        for program in compiled.values():
            hardware.check_fits(program)
        return lambda state, batch: compiled[frozenset(batch)](state, self.frozen, self._place(batch))

    def lower(self, example: Arrays, platform: str | None = None) -> jax.stages.Lowered:
        step, batch = jax.jit(self._step, donate_argnums=0, out_shardings=(self._shardings, None)), self._place(example)
        with jax.set_mesh(self._mesh):
            traced = step.trace(self.abstract_state, self.frozen, batch)
            return traced.lower(lowering_platforms=(platform,) if platform else None)

    def own_rows(self, count: int) -> set[int]:
        """Those of a batch of `count` that this host's devices take, whether it is divided into passes or not."""
        rows: set[int] = set()
        for numbers in (np.arange(count).reshape(passes, -1) for passes in (1, self._passes)):
            for index in self._batch_sharding.addressable_devices_indices_map(numbers.shape).values():
                rows.update(numbers[index].ravel().tolist())
        return rows

    def _place(self, batch: Arrays) -> Batch:
        passes = 1 if UNDIVIDED in batch else self._passes
        split = {name: np.reshape(rows, (passes, -1, *rows.shape[1:])) for name, rows in batch.items()}
        return placement.to_devices(split, self._batch_sharding)

    def _step(self, state: State, frozen: Params, batch: Batch) -> tuple[State, dict[str, Array]]:
        def losses(params: Params, rows: Batch) -> dict[str, Array]:
            merged = unflatten_dict(flatten_dict(frozen) | flatten_dict(params))
            return self._losses(sharding.gathered(merged, self._mesh), rows)

        loss, gradients = loss_and_gradients(losses, state.params, batch)
        norm = jnp.sqrt(sum(jnp.vdot(gradient, gradient) for gradient in jax.tree.leaves(gradients)))
        if self._clip_norm is not None:
            # One factor fuses into the update. `optax.clip_by_global_norm` costs a pass over memory of its own.
            factor = self._clip_norm / jnp.maximum(norm, self._clip_norm)
            gradients = jax.tree.map(functools.partial(jnp.multiply, factor), gradients)
        updates, optimizer = self._optimizer.update(gradients, state.optimizer, state.params)
        metrics = {"loss": loss, "gradient_norm": norm}
        if (segments := batch.get("segments")) is not None:
            metrics |= {"pieces": jnp.sum(segments > 0), "sequences": jnp.sum(segments.max(axis=-1))}
        return State(optax.apply_updates(state.params, updates), optimizer), metrics
