"""One thread runs all the models. It takes the requests that are waiting together, as a batch."""

import asyncio
import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

# Maps items to a result for each. Jobs whose work is equal may share a batch.
Work = Callable[[Sequence[Any]], Sequence[Any]]

MOST_WAITING = 256  # requests
_BATCH_CHARACTERS = 20_000  # more would be no faster, and would keep the first request waiting


class OverloadedError(Exception):
    pass


@dataclasses.dataclass(frozen=True, eq=False)
class _Job:
    work: Work
    item: Any
    characters: int
    result: Future[Any] = dataclasses.field(default_factory=Future)


class Batcher:
    def __init__(self, most_characters: int) -> None:
        """It refuses new jobs while those that are waiting have more characters than this."""
        self._most_characters = most_characters
        self._waiting: list[_Job] = []
        self._changed = threading.Condition()
        self._is_open = False

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self._is_open = True
        threading.Thread(target=self._serve, daemon=True).start()
        try:
            yield
        finally:
            with self._changed:
                self._is_open = False
                self._changed.notify()

    async def submit(self, work: Work, item: Any, characters: int) -> Any:
        job = _Job(work, item, characters)
        with self._changed:
            if (
                len(self._waiting) >= MOST_WAITING
                or sum(one.characters for one in self._waiting) > self._most_characters
            ):
                raise OverloadedError
            self._waiting.append(job)
            self._changed.notify()
        return await asyncio.wrap_future(job.result)

    def _serve(self) -> None:
        while jobs := self._next_batch():
            _run([job for job in jobs if job.result.set_running_or_notify_cancel()])

    def _next_batch(self) -> list[_Job]:
        """Returns the oldest job and others like it, or none once the batcher has closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or not self._is_open)
            jobs, characters = self._waiting[:1], 0
            for job in self._waiting[1:]:
                if job.work == jobs[0].work and jobs[0].characters + characters + job.characters <= _BATCH_CHARACTERS:
                    jobs.append(job)
                    characters += job.characters
            self._waiting = [job for job in self._waiting if job not in jobs]
            return jobs


def _run(jobs: Sequence[_Job]) -> None:
    """If a batch fails, its halves run apart, until the error is left with the job that caused it."""
    if not jobs:
        return
    try:
        results = jobs[0].work([job.item for job in jobs])
    except Exception as error:
        if len(jobs) == 1:
            jobs[0].result.set_exception(error)
        else:
            _run(jobs[: len(jobs) // 2])
            _run(jobs[len(jobs) // 2 :])
    else:
        for job, result in zip(jobs, results, strict=True):
            job.result.set_result(result)
