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

from jax.sharding import Mesh

from glossax.configs.keys.training import TrainOptions
from glossax.devices import allocator, hardware, hosts, out_of_memory, sharding
from glossax.messages import format_scores, note, plural
from glossax.models.arrays import Params
from glossax.models.model import Model
from glossax.tasks.task import Metric
from glossax.text import packing
from glossax.train import ahead, passes
from glossax.train.batches import Mixture
from glossax.train.folder.run_folder import Best, RunFolder
from glossax.train.log import Log
from glossax.train.meter import Meter
from glossax.train.saving import Saver
from glossax.train.step import Advance, Losses, Schedule, State, Stepper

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
    dtype: str  # of the products in `losses`
    rows_per_pass: int  # an estimate of how many rows fit on one device at once
    has_corpus: bool = False  # whether its batches come from a corpus, and so may be built in other processes
    on_best: Callable[[], None] = lambda: None
    may_keep_start: bool = False  # whether the initial model competes to be the best
    later_wins_ties: bool = False  # a small dev set is often perfect long before the model has finished learning


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    steps: int
    eval_every: int


def make_plan(job: Job, options: TrainOptions) -> Plan:
    per_epoch = job.batches.steps_per_epoch
    steps = options.steps or max(round((options.epochs or 0) * per_epoch), 1)
    # By default, evaluate after the fewest whole epochs that make 10 steps, and at least every 2,000 steps.
    return Plan(steps=steps, eval_every=options.eval_every or min(packing.round_up(10, per_epoch), 2000))


def train(job: Job, options: TrainOptions, run: RunFolder, mesh: Mesh) -> None:
    """Train from the run's latest checkpoint to its end, leaving the best model in it.

    Raises KeyboardInterrupt after saving if it is interrupted, and FloatingPointError if the training diverges.
    """
    plan = make_plan(job, options)
    _announce(job, plan, options)

    with contextlib.ExitStack() as stack:
        saver = stack.enter_context(contextlib.closing(Saver(run, job.to_model, options.keep_every)))
        params = job.take_params()
        stepper = Stepper(
            job.losses, params, options, steps=plan.steps, passes=1, mesh=mesh, frozen=job.frozen, dtype=job.dtype
        )
        state = saver.restore(stepper.abstract_state) or stepper.initial_state(params)
        del params
        if step := saver.last_checkpoint:
            note(f"resuming from step {step}")
        advance, row_count, own_rows = _compile(job, options, stepper, mesh)
        if saver.best is None and job.evaluate and job.may_keep_start:
            note(f"step 0, dev: {format_scores(_evaluate(job, saver, state, 0))}")
        stack.enter_context(allocator.watching())

        pieces = len(own_rows) * job.batches.parts[0].rows.row_length
        workers = ahead.worker_count(pieces) if job.has_corpus else 0
        batches = ahead.batches(job.batches, step, plan.steps, row_count, own_rows, workers)
        stack.callback(batches.close)
        log = stack.enter_context(contextlib.closing(Log(run, done=step, steps=plan.steps)))
        interrupt = stack.enter_context(_deferred_interrupt())
        timer = _CheckpointTimer(interrupt, options.checkpoint_minutes, mesh)
        meter = Meter(
            log=log,
            log_every=options.log_every,
            schedule=Schedule.of(options, plan.steps),
            steps_per_epoch=job.batches.steps_per_epoch,
            state_bytes=sharding.bytes_per_device((state, stepper.frozen)),
            peak_speed=peak / job.flops_per_piece if (peak := hardware.peak_flops(mesh)) else None,
        )
        try:
            while step < plan.steps and not _out_of_patience(step, saver.best, plan, options):
                step += 1
                state, metrics = advance(state, next(batches))
                meter.submit(step, metrics)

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
                        dev.update(_evaluate(job, saver, state, step))
                if evaluating and not options.checkpoint_every:
                    saving = timer.wants_checkpoint_after_evaluation() or saving
                if saving or is_urgent or _out_of_patience(step, saver.best, plan, options):
                    log.flush()
                    saver.save(step, state)
                    timer.restart_clock()
                    if hosts.highest(interrupt.is_set()):
                        saver.wait()
                        raise KeyboardInterrupt(f"saved step {step}; the same command resumes the run")
                allocator.release()
                meter.restart_clock()
        except FloatingPointError as error:
            saver.save_best()
            remedy = "train.precision=float32 or a lower" if job.dtype == "float16" else "a lower"
            rate = "train.learning_rate" if options.learning_rate else "train.head_learning_rate"
            raise FloatingPointError(
                f"training diverged: {error}. {run}@{saver.last_checkpoint} is the last checkpoint, and was left as "
                f"it is. Try {remedy} {rate} in a new --workdir"
            ) from None
        saver.finish()

    if (best := saver.best) and best.step == 0:
        note("no step improved on the initial model's dev score, so that model is kept")
    if best and step < plan.steps:
        note(f"stopped early at step {step}: dev {job.metric.name} has not improved since step {best.step}")


def _compile(job: Job, options: TrainOptions, stepper: Stepper, mesh: Mesh) -> tuple[Advance, int, set[int]]:
    """Compiles the step with the largest passes that fit. Also returns a batch's size, and this host's rows of it."""
    splits = list(passes.splits(options, job.rows_per_pass, sharding.row_shards(mesh)))
    for split in splits:
        stepper = stepper.with_passes(split.passes)
        try:
            advance = stepper.compile(*(part.at(1, split.row_count, own=()) for part in job.batches.parts))
            break
        except Exception as error:  # a TPU's compiler has its own error for a step that does not fit
            if split == splits[-1] or not out_of_memory.shortage(error):
                raise
    if split.passes > 1:
        note(f"each step is accumulated over {split.passes} passes")
    if empty := split.row_count - options.batch_size:
        note(f"each step has {plural(empty, 'empty row')}; train.batch_size={split.row_count} would cost no more")
    return advance, split.row_count, stepper.own_rows(split.row_count)


def _every(interval: int | None, step: int) -> bool:
    return interval is not None and step % interval == 0


def _out_of_patience(step: int, best: Best | None, plan: Plan, options: TrainOptions) -> bool:
    if options.patience is None or best is None:
        return False
    return (step - best.step) // plan.eval_every >= options.patience


def _evaluate(job: Job, saver: Saver, state: State, step: int) -> dict[str, float]:
    """Returns the dev scores. Keeps the parameters if they are the best so far, or if there is no dev data."""
    dev = job.evaluate(job.to_model(state.params)) if job.evaluate else {}
    best, score = saver.best, dev.get(job.metric.name)
    # When a resumed run repeats the best step, the new model replaces the old whatever its score, to match the log.
    if best is not None and best.step != step and best.score is not None and score is not None:
        gain = job.metric.gain(score, best.score)
        if gain < 0 or (gain == 0 and not job.later_wins_ties):
            return dev
    saver.keep(state.params, Best(step, score))
    job.on_best()
    return dev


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
