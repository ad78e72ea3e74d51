"""Reads each step's metrics while the next one runs, so that the devices never wait for the host."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import jax
from jax import Array

from glossax.train.log import Log
from glossax.train.step import Schedule


class _Pending(NamedTuple):
    step: int
    metrics: dict[str, Array]


@dataclasses.dataclass(kw_only=True)
class Meter:
    log: Log
    log_every: int
    schedule: Schedule
    steps_per_epoch: int
    state_bytes: int
    peak_speed: float | None  # the pieces a second that the devices' peak FLOP/s would give, if that is known

    def __post_init__(self) -> None:
        self._pending: _Pending | None = None
        self._steps, self._pieces, self._seconds = 0, 0, 0.0  # since the last logged step
        self.restart_clock()

    def restart_clock(self) -> None:
        self._clock = time.perf_counter()

    def submit(self, step: int, metrics: dict[str, Array]) -> None:
        if self._pending:
            self._record(self._pending.step, self._read(self._pending), {})
        self._pending = _Pending(step, metrics)

    @contextlib.contextmanager
    def paused(self) -> Iterator[dict[str, float]]:
        """Wait for the latest step, and log it with whatever dev scores are put in the yielded dict."""
        assert self._pending
        pending, self._pending = self._pending, None
        values = self._read(pending)
        dev: dict[str, float] = {}
        yield dev
        self._record(pending.step, values, dev)

    def _read(self, pending: _Pending) -> dict[str, float]:
        values = {name: value.item() for name, value in jax.device_get(pending.metrics).items()}
        for name, value in reversed(values.items()):
            if not math.isfinite(value):
                raise FloatingPointError(f"non-finite {name.replace('_', ' ')} ({value}) at step {pending.step}")
        self._steps += 1
        self._pieces += values.pop("pieces")
        self._seconds += time.perf_counter() - self._clock
        self.restart_clock()

        speed, schedule = self._pieces / self._seconds, self.schedule
        values |= {
            "learning_rate": (schedule.encoder_peak or schedule.head_peak) * schedule.share(pending.step - 1),
            "epoch": pending.step / self.steps_per_epoch,
            "tokens_per_second": speed,
            "steps_per_second": self._steps / self._seconds,
            "state_bytes_per_device": self.state_bytes,
        }
        if self.peak_speed:
            values["mfu"] = 100 * speed / self.peak_speed
        self.log.advance(pending.step, values)
        return values

    def _record(self, step: int, values: dict[str, float], dev: dict[str, float]) -> None:
        if dev or step == self.schedule.steps or step % self.log_every == 0:
            self.log.write(step, values, dev or None)
            self._steps, self._pieces, self._seconds = 0, 0, 0.0
