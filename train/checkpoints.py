"""Orbax checkpoints of the training state."""

import shutil
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from glossax.models.encoder import Params
from glossax.text.messages import UserError
from glossax.train.step import State


class Checkpoints:
    """Keeps the latest two checkpoints, and those at multiples of `keep_every`. Each is whole or absent."""

    def __init__(self, folder: Path, keep_every: int | None) -> None:
        self._keep_every = keep_every
        options = ocp.CheckpointManagerOptions(enable_async_checkpointing=False, cleanup_tmp_directories=True)
        # Floats barely compress, and trying takes longer than writing them.
        handlers = {name: ocp.PyTreeCheckpointHandler(use_compression=False) for name in State._fields}
        self._manager = ocp.CheckpointManager(folder.absolute(), options=options, item_handlers=handlers)
        _remove_deleted(folder)

    def latest_step(self) -> int:
        return self._manager.latest_step() or 0

    def save(self, step: int, state: State) -> None:
        items = {name: ocp.args.PyTreeSave(value) for name, value in state._asdict().items()}
        self._manager.save(step, args=ocp.args.Composite(**items), force=True)
        self.prune(keep_latest=2)

    def restore(self, step: int, abstract: State) -> State:
        folder = Path(self._manager.directory) / str(step)
        return State(*(_restore(folder / name, item) for name, item in abstract._asdict().items()))

    def prune(self, keep_latest: int) -> None:
        folder = Path(self._manager.directory)
        for step in kept_steps(folder)[:-keep_latest]:
            if not (self._keep_every and step % self._keep_every == 0):
                # Renamed first, so that a kill cannot leave half a checkpoint under a step's name.
                (folder / str(step)).rename(folder / f"deleted-{step}")
        _remove_deleted(folder)

    def close(self) -> None:
        self._manager.close()


def kept_steps(folder: Path) -> list[int]:
    return sorted(ocp.utils.checkpoint_steps(folder.absolute())) if folder.exists() else []


def read_params(folder: Path, step: int, like: Params) -> Params:
    """A checkpoint's parameters on the host, whatever mesh wrote them."""
    where = jax.sharding.SingleDeviceSharding(jax.local_devices()[0])
    abstract = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=where), like)
    return jax.device_get(_restore(folder.absolute() / str(step) / "params", abstract))


def _restore(path: Path, abstract: Any) -> Any:
    arguments = ocp.args.PyTreeRestore(abstract, ocp.checkpoint_utils.construct_restore_args(abstract))
    try:
        with ocp.Checkpointer(ocp.PyTreeCheckpointHandler()) as checkpointer:
            return checkpointer.restore(path, args=arguments)
    except Exception as error:  # orbax and tensorstore raise many kinds, plain Exception among them
        raise UserError(
            f"the checkpoint {path.parent} cannot be read ({str(error).strip().splitlines()[0][:200]}); "
            "move it away to go back to the one before"
        ) from error


def _remove_deleted(folder: Path) -> None:
    for path in folder.glob("deleted-*"):
        shutil.rmtree(path)
