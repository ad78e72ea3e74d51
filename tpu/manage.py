"""Shows the status and logs of a TPU slice, and deletes it."""

from collections.abc import Iterator

from glossax.messages import UserError, note, plural
from glossax.tpu import gcloud
from glossax.tpu.bundle import SCRIPT
from glossax.tpu.gcloud import KIND_LABEL, NODE, QUEUE, RUN_LABEL, Slice


def run_state(target: Slice) -> tuple[str, str]:
    """Returns the latest run's folder and state, from worker 0. The state is `running`, `absent` or an exit status."""
    ask = f"if [ -e {SCRIPT} ]; then bash {SCRIPT} state; else echo absent; fi"
    *_, workdir, state = ["", "absent", *target.ssh(["bash", "-c", ask], worker="0").splitlines()]
    return workdir, state


def status(target: Slice) -> Iterator[str]:
    node, queue = target.describe(NODE), target.describe(QUEUE)
    if not (node or queue or target.dry_run):
        yield f"there is no slice {target.name} in {target.zone}"
    if queue:
        yield f"queued resource: {queue['state']['state']}"
    if node:
        workers = plural(len(node.get("networkEndpoints", ())), "worker")
        maker = "glossax" if RUN_LABEL in gcloud.labels(node, queue) else "something other than glossax"
        yield f"slice: {node['state']}, {node.get('acceleratorType')}, {workers}, created by {maker}"
        if node["state"] == "READY":
            _, state = run_state(target)
            yield f"run: ended with status {state}" if state.isdecimal() else f"run: {state}"


def logs(target: Slice, worker: int, lines: int) -> str:
    if not target.describe(NODE) and not target.dry_run:
        raise UserError(
            f"there is no slice {target.name}; a run that has ended left its logs in its folder, under logs/"
        )
    return target.ssh(["tail", "-n", str(lines), "glossax.log"], str(worker))


def delete(target: Slice) -> None:
    """Deletes the slice, but only if glossax created it.

    Such a slice never holds the only copy of a run, because its run folder must be in a bucket.
    """
    node, queue = target.describe(NODE), target.describe(QUEUE)
    labels = gcloud.labels(node, queue)
    if not (node or queue or target.dry_run):
        note(f"there is no slice {target.name} in {target.zone}")
    elif RUN_LABEL not in labels and not target.dry_run:
        raise UserError(f"glossax did not create {target.name}, and it may hold the only copy of a run; use gcloud")
    else:
        target.delete(labels.get(KIND_LABEL, NODE))
