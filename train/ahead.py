"""Builds the batches of the coming steps in worker processes, for a host whose devices outrun one core."""

import collections
import signal
from collections.abc import Collection, Generator, Sequence
from concurrent.futures import Future

import loky

from glossax.devices import hardware
from glossax.text import packing
from glossax.text.packing import Arrays
from glossax.train.batches import FinishRow, Mixture, Unfinished

# One core builds a smaller batch in about 20 ms, while the devices run the step before it.
_PIECES_WORTH_WORKERS = 32_768
_MOST_WORKERS = 12


def worker_count(pieces: int) -> int:
    """Returns how many workers suit a host that trains on so many pieces in a step. Half the cores stay free."""
    if not hardware.is_accelerator() or pieces < _PIECES_WORTH_WORKERS:
        return 0
    return min(loky.cpu_count() // 2, _MOST_WORKERS)


def batches(
    mixture: Mixture, done: int, steps: int, row_count: int, own: Collection[int] | None, workers: int
) -> Generator[Arrays, None, None]:
    """Yields the batch of each step after `done`, up to `steps`. The batches do not depend on `workers`.

    This process reads the rows, so only it needs the corpus. Threads would not help, since masking holds the GIL.
    """
    coming = ((step, (step - 1) / steps) for step in range(done + 1, steps + 1))
    if not workers:
        yield from (mixture.at(step, row_count, progress, own) for step, progress in coming)
        return

    pool = loky.ProcessPoolExecutor(
        workers,
        timeout=300,  # seconds after which an idle worker exits, even if its parent was killed
        initializer=_start_worker,
        initargs=([part.finish_row for part in mixture.parts],),
        env={"JAX_PLATFORMS": "cpu", "OPENBLAS_NUM_THREADS": "1"},
    )
    pending: collections.deque[tuple[Future[Arrays], Sequence[int]]] = collections.deque()

    def oldest() -> Arrays:
        rows, places = pending.popleft()
        return packing.pad(rows.result(), row_count, places)

    try:
        for step, progress in coming:
            part, own_step = mixture.turn(step)
            read = mixture.parts[part].read(own_step, progress, own)
            pending.append((pool.submit(_finish, part, read), read.places))
            if len(pending) > workers + 1:
                yield oldest()
        while pending:
            yield oldest()
    finally:
        pool.shutdown(kill_workers=True)


_finishers: list[FinishRow] = []  # in a worker


def _start_worker(finishers: Sequence[FinishRow]) -> None:
    # Ctrl-C and a scheduler's SIGTERM reach every process. The parent still needs its batches until it has saved.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    _finishers.extend(finishers)


def _finish(part: int, read: Unfinished) -> Arrays:
    return read.finished(_finishers[part])
