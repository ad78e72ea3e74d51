"""The training loop.

A step depends only on the state, the seed and its own number. So a run that goes back to its last checkpoint repeats
the lost steps, and everything they wrote (log lines, the best model) is written again. On a GPU the repeat differs by
rounding.
"""

import contextlib
import dataclasses
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
from jax import Array
from jax.sharding import Mesh

from glossax.configs.keys.training import TrainOptions
from glossax.devices import allocator, hardware, hosts, sharding
from glossax.messages import format_scores, note, plural
from glossax.models.arrays import Params
from glossax.models.model import Model
from glossax.tasks.task import Metric
from glossax.text import packing
from glossax.train.batches import Mixture
from glossax.train.checkpoints import Checkpoints
from glossax.train.folder.run_folder import Best, RunFolder
from glossax.train.log import Log
from glossax.train.step import Losses, Schedule, State, Stepper

# An evaluation is followed by a checkpoint only if the last one is this old. At base size a checkpoint takes seconds,
# which on an accelerator is as long as an epoch of a small data set.
_SECONDS_WORTH_SAVING = 60


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job:
    """What the loop needs in order to train a model, whatever the task."""

    losses: Losses
    batches: Mixture
    take_params: Callable[[], Params]  # returns the initial parameters; called once, so that they can be freed
    frozen: Params  # the parameters that `losses` needs but that are not trained
    to_model: Callable[[Params], Model]
    evaluate: Callable[[Model], dict[str, float]] | None  # returns dev scores
    metric: Metric
    flops_per_piece: float
    rows_per_pass: int  # how many rows fit on one device at once
    on_best: Callable[[], None] = lambda: None
    may_keep_start: bool = False  # whether the initial model competes to be the best
    later_wins_ties: bool = False  # a small dev set is often perfect long before the model has finished learning


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    steps: int
    eval_every: int
    passes: int  # how many micro-batches are accumulated into a step
    row_count: int  # rows in a step, including empty ones added so that they divide among passes and devices


def make_plan(job: Job, options: TrainOptions, mesh: Mesh) -> Plan:
    per_epoch = job.batches.steps_per_epoch
    steps = options.steps or max(round((options.epochs or 0) * per_epoch), 1)
    # By default, evaluate after the fewest whole epochs that make 10 steps, and at least every 2,000 steps.
    eval_every = options.eval_every or min(packing.round_up(10, per_epoch), 2000)
    shards = sharding.row_shards(mesh)
    passes = options.accumulation or math.ceil(options.batch_size / (job.rows_per_pass * shards))
    return Plan(
        steps=steps,
        eval_every=eval_every,
        passes=passes,
        row_count=packing.round_up(options.batch_size, passes * shards),
    )


def train(job: Job, options: TrainOptions, run: RunFolder, mesh: Mesh) -> None:
    """Train from the run's latest checkpoint to its end, leaving the best model in it.

    Raises KeyboardInterrupt after saving if it is interrupted, and FloatingPointError if the training diverges.
    """
    plan = make_plan(job, options, mesh)
    _announce(job, plan, options)

    with contextlib.closing(Checkpoints(run.steps, options.keep_every)) as checkpoints:
        params = job.take_params()
        stepper = Stepper(
            job.losses, params, options, steps=plan.steps, passes=plan.passes, mesh=mesh, frozen=job.frozen
        )
        step, state = checkpoints.restore_latest(stepper.abstract_state) or (0, stepper.initial_state(params))
        saved = step
        if step:
            note(f"resuming from step {step}")
        del params
        own_rows = stepper.own_rows(plan.row_count)
        advance = stepper.compile(*(part.at(1, plan.row_count) for part in job.batches.parts))
        best = run.read_best()
        if best is None and job.evaluate and job.may_keep_start:
            at_start: dict[str, float] = {}
            best = _keep_if_best(job, run, state, 0, None, at_start)
            note(f"step 0, dev: {format_scores(at_start)}")
        memory = allocator.Watcher()
        memory.check()

        with contextlib.closing(Log(run, done=step, steps=plan.steps)) as log, _deferred_interrupt() as interrupt:
            state_bytes = sharding.bytes_per_device((state, stepper.frozen))
            meter = _Meter(job, plan, options, hardware.peak_flops(mesh), state_bytes, log)
            timer = _CheckpointTimer(interrupt, options.checkpoint_minutes, mesh)
            try:
                while step < plan.steps and not _out_of_patience(step, best, plan, options):
                    step += 1
                    batch = job.batches.at(step, plan.row_count, (step - 1) / plan.steps, own_rows)
                    state, metrics = advance(state, batch)
                    meter.submit(step, metrics)
                    memory.check()

                    is_urgent = timer.wants_checkpoint()
                    evaluating = step == plan.steps or _every(plan.eval_every, step)
                    intervals = (plan.steps, options.checkpoint_every, options.keep_every)
                    saving = any(_every(interval, step) for interval in intervals)
                    if not (is_urgent or evaluating or saving):
                        continue

                    # Wait for this step's metrics, so that nothing is saved from a step that has diverged.
                    with meter.paused() as dev:
                        allocator.release()
                        if evaluating:
                            best = _keep_if_best(job, run, state, step, best, dev)
                    if evaluating and not options.checkpoint_every:
                        saving = timer.wants_checkpoint_after_evaluation() or saving
                    if saving or is_urgent or _out_of_patience(step, best, plan, options):
                        log.flush()
                        run.publish()
                        checkpoints.save(step, state)
                        saved = step
                        timer.restart_clock()
                        if hosts.highest(interrupt.is_set()):
                            raise KeyboardInterrupt(f"saved step {step}; the same command resumes the run")
                    allocator.release()
                    meter.restart_clock()
            except FloatingPointError as error:
                raise FloatingPointError(
                    f"training diverged: {error}. {run}@{saved} is the last checkpoint, and was left as it is. "
                    "Try a lower train.learning_rate in a new --workdir"
                ) from None

        if best and best.step == 0:
            note("no step improved on the initial model's dev score, so that model is kept")
        if best and step < plan.steps:
            note(f"stopped early at step {step}: dev {job.metric.name} has not improved since step {best.step}")
        checkpoints.prune(keep_latest=1)


def _every(interval: int | None, step: int) -> bool:
    return interval is not None and step % interval == 0


def _out_of_patience(step: int, best: Best | None, plan: Plan, options: TrainOptions) -> bool:
    if options.patience is None or best is None:
        return False
    return (step - best.step) // plan.eval_every >= options.patience


def _keep_if_best(
    job: Job, run: RunFolder, state: State, step: int, best: Best | None, dev: dict[str, float]
) -> Best | None:
    """Puts the dev scores in `dev`, and saves the model if it is the best so far, or if there is no dev data."""
    model = job.to_model(state.params)
    if job.evaluate:
        dev.update(job.evaluate(model))
    score = dev.get(job.metric.name)
    # When a resumed run repeats the best step, the new model replaces the old whatever its score, to match the log.
    if best is not None and best.step != step and best.score is not None and score is not None:
        gain = job.metric.gain(score, best.score)
        if gain < 0 or (gain == 0 and not job.later_wins_ties):
            return best
    run.save_best(model, Best(step, score))
    job.on_best()
    return Best(step, score)


def _announce(job: Job, plan: Plan, options: TrainOptions) -> None:
    mixture = job.batches
    piece_count = row_count = 0.0  # in one epoch
    for part, turns in zip(mixture.parts, mixture.turns, strict=True):
        repeats = turns / part.steps_per_epoch
        piece_count += repeats * part.rows.piece_count
        row_count += repeats * part.rows.row_count
    pieces, row_length = round(piece_count), mixture.parts[0].rows.row_length
    note(
        f"training on {pieces:,} pieces for {plan.steps / mixture.steps_per_epoch:,.2f} epochs "
        f"({plural(plan.steps, 'step')} of {plural(options.batch_size, 'row')}; "
        f"a row holds {row_length} pieces and is {pieces / (round(row_count) * row_length):.0%} full)"
    )
    if plan.passes > 1:
        note(f"each step is accumulated over {plan.passes} passes")
    empty = plan.row_count - options.batch_size
    if empty:
        note(f"each step has {plural(empty, 'empty row')}; train.batch_size={plan.row_count} would cost no more")


class _Pending(NamedTuple):
    step: int
    metrics: dict[str, Array]


@dataclasses.dataclass
class _Meter:
    """Reads each step's metrics while the next one runs, so that the devices never wait for the host."""

    job: Job
    plan: Plan
    options: TrainOptions
    peak_flops: float | None
    state_bytes: int
    log: Log

    def __post_init__(self) -> None:
        self._schedule = Schedule.of(self.options, self.plan.steps)
        self._pending: _Pending | None = None
        self._pieces, self._seconds = 0, 0.0  # since the last logged step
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
        self._pieces += values.pop("pieces")
        self._seconds += time.perf_counter() - self._clock
        self.restart_clock()

        speed = self._pieces / self._seconds
        peak = self._schedule.encoder_peak or self._schedule.head_peak
        values |= {
            "learning_rate": peak * self._schedule.share(pending.step - 1),
            "epoch": pending.step / self.job.batches.steps_per_epoch,
            "tokens_per_second": speed,
            "state_bytes_per_device": self.state_bytes,
        }
        if self.peak_flops:
            values["mfu"] = 100 * speed * self.job.flops_per_piece / self.peak_flops
        self.log.advance(pending.step, values)
        return values

    def _record(self, step: int, values: dict[str, float], dev: dict[str, float]) -> None:
        if dev or step == self.plan.steps or _every(self.options.log_every, step):
            self.log.write(step, values, dev or None)
            self._pieces, self._seconds = 0, 0.0


class _CheckpointTimer:
    """Asks all hosts for a checkpoint at the same step, when a host is interrupted or the last checkpoint is old."""

    def __init__(self, interrupt: threading.Event, minutes: float | None, mesh: Mesh) -> None:
        self._interrupt, self._delayed_max = interrupt, hosts.DelayedMax(mesh)
        self._seconds = 60 * minutes if minutes and hosts.is_leader() else math.inf
        self.restart_clock()

    def restart_clock(self) -> None:
        self._clock = time.monotonic()

    def wants_checkpoint(self) -> bool:
        is_due = time.monotonic() - self._clock > self._seconds
        if is_due:
            self.restart_clock()
        return bool(self._delayed_max(is_due or self._interrupt.is_set()))

    def wants_checkpoint_after_evaluation(self) -> bool:
        is_worth_it = time.monotonic() - self._clock > _SECONDS_WORTH_SAVING
        return bool(hosts.highest(is_worth_it or self._interrupt.is_set()))


@contextlib.contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Turn Ctrl-C or SIGTERM into an event, so that the step can end and be saved. A second Ctrl-C acts at once.

    SIGTERM often comes twice: from a scheduler to every process, and from a parent that passes it on.
    """
    event = threading.Event()
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if in_main_thread}

    def defer(number: int, _: object) -> None:
        event.set()
        if number == signal.SIGINT:
            signal.signal(number, previous[signal.SIGINT])

    for number in previous:
        signal.signal(number, defer)
    try:
        yield event
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
