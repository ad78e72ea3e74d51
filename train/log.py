"""A run's progress: `metrics.jsonl`, TensorBoard events and the progress bar."""

import importlib
import json
import math
import sys
import time
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from tqdm import tqdm

from glossax.messages import format_scores, note, progress_bar
from glossax.storage import files
from glossax.train.folder.run_folder import RunFolder

# Where there is no terminal to draw a bar on, a line is printed this often.
_SECONDS_BETWEEN_LINES = 30


class Log:
    def __init__(self, run: RunFolder, *, done: int, steps: int) -> None:
        """Continues the log from step `done`. Later lines, from an interrupted attempt, are dropped."""
        lines = run.metrics.read_text().splitlines(keepends=True) if run.metrics.exists() else []
        with files.replacing(run.metrics) as draft:
            draft.write_text(
                "".join(line for line in lines if line.endswith("\n") and json.loads(line)["step"] <= done)
            )
        self._file = run.metrics.open("a", buffering=1)
        self._events = _tensorboard().SummaryWriter(str(run.tensorboard), purge_step=done + 1)
        self._bar = progress_bar(
            total=steps,
            initial=done,
            smoothing=0,
            dynamic_ncols=True,
            bar_format="{percentage:3.0f}%|{bar}| step {n}/{total}, {remaining} left{postfix}",
        )
        self._first, self._steps = done, steps
        self._started, self._last_line = time.monotonic(), -math.inf

    def advance(self, step: int, values: Mapping[str, float]) -> None:
        status = f"loss {values['loss']:.3f}, {values['tokens_per_second']:,.0f} pieces/s"
        if "mfu" in values:
            status += f", MFU {values['mfu']:.1f}%"
        self._bar.set_postfix_str(status, refresh=False)
        self._bar.update()

        now = time.monotonic()
        if self._bar.disable and now - self._last_line >= _SECONDS_BETWEEN_LINES:
            left = (now - self._started) / (step - self._first) * (self._steps - step)
            note(f"step {step}/{self._steps}, {tqdm.format_interval(left)} left, {status}")
            self._last_line = now

    def write(self, step: int, values: Mapping[str, float], dev: Mapping[str, float] | None) -> None:
        line: dict[str, Any] = {"step": step, **values}
        for name, value in values.items():
            self._events.add_scalar(f"train/{name}", value, step)
        if dev is not None:
            line["dev"] = dev
            for name, value in dev.items():
                self._events.add_scalar(f"dev/{name}", value, step)
            note(f"step {step}, epoch {values['epoch']:.2f}, dev: {format_scores(dev)}")
        self._file.write(json.dumps(line) + "\n")

    def flush(self) -> None:
        self._events.flush()

    def close(self) -> None:
        self._bar.close()
        self._events.close()
        self._file.close()


def _tensorboard() -> ModuleType:
    """Imports tensorboardX with torch hidden, since it would spend seconds importing torch for one annotation."""
    modules: dict[str, Any] = sys.modules
    # A None in `sys.modules` makes `import torch` fail, in every thread, until it is removed below.
    is_hidden = modules.setdefault("torch", None) is None
    try:
        return importlib.import_module("tensorboardX")
    finally:
        if is_hidden:
            del modules["torch"]
