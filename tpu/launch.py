"""Starts a run on a TPU slice, watches it, and resumes it after preemptions."""

import contextlib
import dataclasses
import hashlib
import re
import shlex
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

from glossax.messages import UserError, note, warn
from glossax.storage import buckets, run_layout
from glossax.tpu import bundle, gcloud, manage
from glossax.tpu.bundle import HOME, SCRIPT
from glossax.tpu.gcloud import KIND_LABEL, NODE, QUEUE, RUN_LABEL, GcloudError, Slice

POLL_SECONDS = 60.0

_LOST = ("PREEMPTED", "TERMINATED")
_INTERRUPTED = ("130", "143")
_MOST_FAILED_CALLS = 30  # watching stops after this many consecutive gcloud failures, as when a laptop is offline

# The slice's startup script. It deletes the slice after an hour with no run, even if the launcher has died.
_GUARD = """#!/bin/bash
guard() {{
    idle=0
    while sleep 60; do
        idle=$((idle + 1))
        if [ -e /tmp/glossax-run.lock ] && ! flock --nonblock 9 9</tmp/glossax-run.lock; then idle=0; fi
        [ $idle -lt 60 ] || {deletion}
    done
}}
export -f guard
setsid nohup bash -c guard </dev/null >/dev/null 2>&1 &
"""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    accelerator: str | None  # None to use an existing slice
    runtime: str | None = None
    spot: bool = False
    queued: bool = False
    watch: bool = True


def launch(target: Slice, request: Request, arguments: Sequence[str]) -> None:
    if request.accelerator:
        known = [
            runtime for start, runtime in gcloud.RUNTIMES.items() if re.fullmatch(rf"{start}\d+", request.accelerator)
        ]
        if not (known or request.runtime):
            kinds = ", ".join(f"{start}N" for start in gcloud.RUNTIMES)
            raise UserError(
                f"--type={request.accelerator} is none of {kinds}; for another kind, give its --runtime too"
            )
        request = dataclasses.replace(request, runtime=request.runtime or known[0])
    elif request.spot or request.queued or request.runtime:
        raise UserError("--spot, --queued and --runtime are for a new slice, which needs a --type")
    command = bundle.check(arguments, is_new_machine=bool(request.accelerator))
    if request.accelerator and known:
        bundle.check_fit(arguments, request.accelerator)
    _Launch(target, request, command).run()


class _Launch:
    def __init__(self, target: Slice, request: Request, command: bundle.Command) -> None:
        self._slice, self._request, self._command = target, request, command
        self._mark = hashlib.sha256(command.workdir.encode()).hexdigest()[:20]
        self._kind: str | None = None  # NODE or QUEUE, once the slice is known to be this run's and safe to delete

    def run(self) -> None:
        if self._read(run_layout.RESULTS):
            note(f"{self._command.workdir} has already finished")
            return
        self._bring_up()
        if self._slice.dry_run or not self._request.watch:
            return
        note("watching for preemptions; Ctrl-C leaves the run going, and the same command watches it again")
        try:
            self._watch()
        except KeyboardInterrupt:
            raise KeyboardInterrupt("the run goes on; `glossax tpu delete` would end it") from None

    def _bring_up(self) -> None:
        """Creates or replaces the slice as needed, and makes sure that the run is going on it."""
        name, node, queue = self._slice.name, self._slice.describe(NODE), self._slice.describe(QUEUE)
        labels = gcloud.labels(node, queue)
        if labels.get(RUN_LABEL, self._mark) != self._mark:
            raise UserError(f"{name} was made for a run in another --workdir; choose another --name")
        self._kind = labels.get(KIND_LABEL) if RUN_LABEL in labels else None

        is_lost = (node or {}).get("state") in (*_LOST, "DELETING") or _queue_state(queue) in (
            "FAILED",
            "SUSPENDED",
            "SUSPENDING",
        )
        if is_lost and not self._kind:
            raise UserError(f"{name} has been preempted or stopped. glossax did not create it, so will not replace it")
        if (is_lost or not (node or queue)) and not self._request.accelerator and not self._slice.dry_run:
            raise UserError(f"there is no working slice {name} in {self._slice.zone}; to create one, give its --type")
        workdir, state = manage.run_state(self._slice) if node and node["state"] == "READY" else ("", "absent")
        if state == "running":
            if workdir != self._command.workdir:
                raise UserError(f"{name} is busy with the run in {workdir}")
            note(f"a run is already going on {name}")
            return

        with self._deleted_on_failure():
            if is_lost:
                self._slice.delete(self._kind or NODE)
            if (is_lost or not (node or queue)) and self._request.accelerator:
                self._create()
            if self._wait_until_ready():
                self._start()

    def _create(self) -> None:
        request, kind = self._request, QUEUE if self._request.queued else NODE
        with tempfile.TemporaryDirectory(prefix="glossax-") as scratch:
            startup = Path(scratch) / "guard.sh"
            startup.write_text(_GUARD.format(deletion=shlex.join(self._slice.deletion(kind))))
            labels = {RUN_LABEL: self._mark, KIND_LABEL: kind}
            while True:
                note(f"creating {self._slice.name}, a {request.accelerator} in {self._slice.zone}")
                try:
                    self._kind = kind
                    return self._slice.create(
                        kind, request.accelerator or "", request.runtime or "", request.spot, labels, startup
                    )
                except GcloudError as error:
                    if re.search("quota", error.output, re.IGNORECASE):
                        raise OSError(
                            f"the project has no quota left for this slice in {self._slice.zone}. {error}"
                        ) from None
                    if not re.search("capacity|RESOURCE_EXHAUSTED", error.output, re.IGNORECASE):
                        raise
                note("the zone has no capacity now; trying again")
                time.sleep(5 * POLL_SECONDS)

    def _wait_until_ready(self) -> bool:
        """Waits until the slice is ready. Returns False if it is preempted first."""
        while not self._slice.dry_run:
            state = (self._slice.describe(NODE) or {}).get("state")
            if state == "READY" or state in _LOST:
                return state == "READY"
            if state in ("STOPPED", "DELETING"):
                raise OSError(f"{self._slice.name} is {state}")
            if state is None and (queued := _queue_state(self._slice.describe(QUEUE))) in (None, "FAILED", "SUSPENDED"):
                if queued == "SUSPENDED":
                    return False
                raise OSError(f"the request for {self._slice.name} has failed or has been deleted")
            time.sleep(POLL_SECONDS / 2)
        return True

    def _start(self) -> None:
        target, kind = self._slice, self._kind
        settings = {
            "arguments": self._command.arguments,
            "workdir": [self._command.workdir],
            "attempt": [time.strftime("%Y%m%d-%H%M%S-", time.gmtime()) + uuid.uuid4().hex[:6]],
            "python": [f"{sys.version_info.major}.{sys.version_info.minor}"],
            "deletion": target.deletion(kind) if kind else [],
            "trial_deletion": target.deletion(kind, f"glossax-no-such-{uuid.uuid4().hex}") if kind else [],
        }
        note(f"installing on each worker of {target.name}")
        try:
            with tempfile.TemporaryDirectory(prefix="glossax-") as scratch:
                archive = Path(scratch) / f"{HOME}.tar.gz"
                bundle.write(archive, self._command, settings)
                target.copy(archive)
            unpack = f"if [ -e {SCRIPT} ]; then bash {SCRIPT} stop; fi; rm -rf {HOME} && tar -xzmf {archive.name}"
            target.ssh(["bash", "-c", f"{unpack} && bash {SCRIPT} install"])
            target.ssh(["bash", SCRIPT, "lead"], worker="0")
            target.ssh(["bash", SCRIPT, "start"])
        except GcloudError:
            if not (kind and self._request.watch and self._is_lost()):
                raise
            return  # the slice was preempted, and `_watch` will replace it
        note(f"started; see `glossax tpu logs --name={target.name} --zone={target.zone} --project={target.project}`")

    def _watch(self) -> None:
        failures = 0
        while True:
            time.sleep(POLL_SECONDS)
            try:
                status, needs_start = self._look()
            except GcloudError as error:
                failures += 1
                if failures == _MOST_FAILED_CALLS:
                    raise OSError(f"giving up watching; the run may well go on. {error}") from None
                continue
            failures = 0
            if status is not None:
                return self._end(status)
            if needs_start:
                note("the run was preempted or interrupted; resuming it")
                self._bring_up()

    def _look(self) -> tuple[str | None, bool]:
        """Returns the run's exit status (None if it has not ended), and whether the run must be restarted."""
        node = self._slice.describe(NODE)
        if node and node["state"] == "READY":
            _, state = manage.run_state(self._slice)
            is_broken_off = state in ("absent", *_INTERRUPTED)
            return None if is_broken_off or state == "running" else state, is_broken_off
        if self._is_lost():
            return None, True
        if node:
            return None, False  # the slice is being repaired or deleted
        words = (self._read("logs/status") or "").split()
        if words and words[-1].isdecimal():
            return words[-1], False
        raise OSError(f"{self._slice.name} was deleted before the run ended; the same command resumes it")

    def _end(self, status: str) -> None:
        if status != "0":
            with contextlib.suppress(GcloudError, UserError):
                note(self._read("logs/last.log")[-3000:] or manage.logs(self._slice, worker=0, lines=30))
        self._clean_up()  # in case worker 0 could not delete the slice
        if status != "0":
            raise ChildProcessError(f"the run failed with status {status}; the same command resumes it")
        note(f"finished: {self._command.workdir}")

    def _is_lost(self) -> bool:
        node = self._slice.describe(NODE)
        if node and node["state"] in _LOST:
            return True
        return self._kind == QUEUE and _queue_state(self._slice.describe(QUEUE)) in ("SUSPENDING", "SUSPENDED")

    def _read(self, name: str) -> str:
        workdir = self._command.workdir
        return (buckets.is_remote(workdir) and self._slice.read_object(f"{workdir}/{name}")) or ""

    @contextlib.contextmanager
    def _deleted_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._clean_up()
            raise

    def _clean_up(self) -> None:
        """Deletes the slice if it was created for this run.

        The run label is read again first, since creation may have failed because someone else took the name.
        """
        if not self._kind:
            return
        try:
            found = self._slice.describe(self._kind)
            if found and "DELETING" in str(found["state"]):
                return
            if gcloud.labels(*((found, None) if self._kind == NODE else (None, found))).get(RUN_LABEL) == self._mark:
                note(f"deleting {self._slice.name}")
                self._slice.delete(self._kind)
        except GcloudError as error:
            warn(f"{self._slice.name} may still exist, and cost money; check with `glossax tpu status`. {error}")


def _queue_state(queue: dict[str, dict[str, str]] | None) -> str | None:
    return queue["state"]["state"] if queue else None
