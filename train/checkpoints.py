"""Orbax checkpoints of the training state, in a local folder or a bucket. Each host reads and writes its own shards."""

import os
import re
import secrets
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from glossax.devices import hosts, out_of_memory
from glossax.messages import UserError, note, warn
from glossax.models.arrays import Params
from glossax.storage import buckets
from glossax.train.step import State

Location = str | os.PathLike[str]

_COMMITTED = "commit_success.txt"  # marks a checkpoint in a bucket as complete
PARTS = (_COMMITTED, "_CHECKPOINT_METADATA", *State._fields)  # all that orbax puts in a checkpoint's folder
_STEP = re.compile("[1-9][0-9]*")  # the name of a checkpoint's folder


class _Handler(ocp.PyTreeCheckpointHandler):
    """Holds a checkpoint back from being committed until `before_commit` has returned."""

    def __init__(self) -> None:
        super().__init__(use_compression=False)  # floats barely compress, and trying takes longer than writing them
        self.before_commit: Callable[[], object] = lambda: None

    def finalize(self, directory: epath.Path) -> None:
        self.before_commit()
        super().finalize(directory)


class Checkpoints:
    """Keeps the latest two checkpoints, and those at multiples of `keep_every`. Each is written atomically."""

    def __init__(self, folder: Location, keep_every: int | None) -> None:
        self._folder, self._keep_every = _absolute(folder), keep_every
        # In a bucket, orbax's own cleaning would delete every folder that is not a whole checkpoint, such as `initial`.
        in_bucket = buckets.is_remote(folder)
        options = ocp.CheckpointManagerOptions(cleanup_tmp_directories=not in_bucket)
        self._handler, registry = _Handler(), ocp.handlers.DefaultCheckpointHandlerRegistry()
        for name in State._fields:
            registry.add(name, ocp.args.PyTreeSave, self._handler)
        self._manager = ocp.CheckpointManager(self._folder, options=options, handler_registry=registry)
        self._is_saving = False
        self._delete(self._unfinished_steps() if in_bucket and hosts.is_leader() else [])

    def save(self, step: int, state: State, before_commit: Callable[[], object] = lambda: None) -> None:
        """Copies the state to the host, and returns while a thread writes it. That thread calls `before_commit`."""
        self.wait()
        self._handler.before_commit = before_commit
        items = {name: ocp.args.PyTreeSave(value) for name, value in state._asdict().items()}
        self._manager.save(step, args=ocp.args.Composite(**items), force=True)
        self._is_saving = True

    def wait(self) -> None:
        """Returns once the last checkpoint is committed, or raises its error. All hosts must call this."""
        if self._is_saving:
            self._is_saving = False
            self._manager.wait_until_finished()
            self.prune(keep_latest=2)

    def restore_latest(self, abstract: State) -> tuple[int, State] | None:
        """Returns (step, state) of the latest checkpoint that can be read, and deletes any later ones.

        Returns None if there are no checkpoints. Raises UserError if there are some, but none can be read.
        """
        steps, faults = kept_steps(self._folder), []
        for step in reversed(steps):
            try:
                path = self._folder / str(step)
                state, fault = State(*(_restore(path / name, x) for name, x in abstract._asdict().items())), ""
            except UserError as error:
                fault = str(error)
            if hosts.highest(bool(fault)):
                faults.append(fault or f"another host cannot read the checkpoint {path}")
                continue
            for fault in faults:
                warn(f"{fault}; going back to step {step}")
            self._delete([later for later in steps if later > step])
            self._manager.reload()
            return step, state
        if faults:
            raise UserError(f"{faults[0]}, and there is no earlier one that can. To start again, use a new --workdir")
        return None

    def prune(self, keep_latest: int) -> None:
        older = kept_steps(self._folder)[:-keep_latest] if hosts.is_leader() else []
        self._delete([step for step in older if not (self._keep_every and step % self._keep_every == 0)])

    def close(self) -> None:
        self._manager.close()

    def _unfinished_steps(self) -> list[int]:
        paths = self._folder.iterdir() if self._folder.exists() else ()  # a bucket has no empty folders
        numbered = {int(path.name) for path in paths if _STEP.fullmatch(path.name) and path.is_dir()}
        return sorted(numbered - set(kept_steps(self._folder)))

    def _delete(self, steps: list[int]) -> None:
        """Deletes the checkpoints of these steps.

        Each is first renamed, or in a bucket loses its commit marker. So if the process is killed midway, a
        half-deleted checkpoint cannot be mistaken for a complete one.
        """
        if hosts.is_leader():
            for path in (self._folder / str(step) for step in steps):
                if buckets.is_remote(path):
                    _remove_parts(path)
                else:
                    path.rename(self._folder / f"deleted-{path.name}")
            for path in self._folder.glob("deleted-*"):
                step = path.name.removeprefix("deleted-")
                if _STEP.fullmatch(step) and not _remove_parts(path):
                    # The user's files need a new folder name, since orbax takes any numbered folder for a checkpoint.
                    kept = self._folder / f"from-step-{step}-{secrets.token_hex(4)}"
                    path.rename(kept)
                    note(f"the checkpoint of step {step} is deleted; the other files of its folder are now in {kept}")
        hosts.wait()


def _remove_parts(folder: epath.Path) -> bool:
    """Deletes a checkpoint, but not any files that the user has added to its folder.

    Returns True if the folder is gone, and False if such files remain.
    """
    for part in (folder / name for name in PARTS):
        if part.is_dir():
            part.rmtree()
        else:
            part.unlink(missing_ok=True)
    if folder.exists():
        if any(folder.iterdir()):
            return False
        folder.rmtree()
    return True


def kept_steps(folder: Location) -> list[int]:
    path = _absolute(folder)
    return sorted(ocp.utils.checkpoint_steps(path)) if path.exists() else []


def read_params(folder: Location, step: int, like: Params) -> Params:
    """Returns a checkpoint's parameters as NumPy arrays shaped like `like`, whichever mesh they were saved from."""
    return _restore(_absolute(folder) / str(step) / "params", jax.tree.map(np.asarray, like))


def _restore(path: epath.Path, like: Any) -> Any:
    """Returns one part of a checkpoint, with the shapes and shardings of `like`. Raises UserError if it is damaged.

    This calls orbax's handler directly, because orbax's checkpointer would wait for hosts that may have failed.
    """
    arguments = ocp.args.PyTreeRestore(like, ocp.checkpoint_utils.construct_restore_args(like))
    try:
        return ocp.PyTreeCheckpointHandler().restore(path, args=arguments)
    except Exception as error:  # orbax and tensorstore raise many kinds, plain Exception among them
        if out_of_memory.shortage(error):
            raise  # memory ran out: the checkpoint is not damaged, so do not fall back to an earlier one
        reason = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        raise UserError(f"the checkpoint {path.parent} cannot be read ({reason})") from error


def _absolute(folder: Location) -> epath.Path:
    return epath.Path(folder if buckets.is_remote(folder) else os.path.realpath(folder))
