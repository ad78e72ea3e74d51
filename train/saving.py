"""Keeps a run's best parameters on the devices, and writes them and the checkpoints while training goes on.

A checkpoint is committed only after the best model and the log up to its step are in the run folder. So a resumed run
finds everything that it will not compute again.
"""

import dataclasses
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import jax

from glossax.devices import hardware, hosts, placement
from glossax.models.arrays import Params
from glossax.models.model import Model
from glossax.train.checkpoints import Checkpoints
from glossax.train.folder.run_folder import Best, RunFolder
from glossax.train.step import State


class Saver:
    """All hosts must make the same calls."""

    def __init__(self, run: RunFolder, to_model: Callable[[Params], Model], keep_every: int | None) -> None:
        self._run, self._to_model = run, to_model
        self._checkpoints = Checkpoints(run.steps, keep_every)
        self.best = run.read_best()
        self.last_checkpoint = 0
        self._unwritten: Params | None = None  # the best parameters, if the folder lacks them
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def restore(self, abstract: State) -> State | None:
        self.last_checkpoint, state = self._checkpoints.restore_latest(abstract) or (0, None)
        return state

    def keep(self, params: Params, best: Best) -> None:
        """Takes these parameters as the best so far. It copies them, because the next step overwrites them."""
        self._unwritten = None
        shardings = jax.tree.map(lambda leaf: leaf.sharding, params)
        self._unwritten, self.best = jax.device_put(params, shardings, may_alias=False), best

    def save(self, step: int, state: State) -> None:
        """Writes a checkpoint. On a CPU it also waits, since writing would only compete with training for memory."""
        self.wait()
        writing = self._write_folder()
        if not hardware.is_accelerator():
            writing.result()
        self._checkpoints.save(step, state, before_commit=writing.result)
        self.last_checkpoint = step
        if not hardware.is_accelerator():
            self.wait()

    def save_best(self) -> None:
        """Writes the best model without a checkpoint, and waits for it."""
        self.wait()
        if self._unwritten is not None:
            self._write_folder().result()

    def wait(self) -> None:
        if self._writing:
            self._writing.result()
        self._checkpoints.wait()

    def finish(self) -> None:
        self.wait()
        self._checkpoints.prune(keep_latest=1)

    def close(self) -> None:
        self._thread.shutdown()
        self._checkpoints.close()

    def _write_folder(self) -> Future[None]:
        # The thread takes the model out of this list, so that nothing holds on to it once it is written.
        models, best = [] if self._unwritten is None else [self._to_model(self._unwritten)], self.best
        self._unwritten = None
        if models and hosts.are_several():  # gathering is a collective, which only the main thread may start
            models[0] = dataclasses.replace(models[0], params=placement.to_host(models[0].params))

        def write() -> None:
            if models and best:
                self._run.save_best(models.pop(), best)
            self._run.publish()

        self._writing = self._thread.submit(write)
        return self._writing
