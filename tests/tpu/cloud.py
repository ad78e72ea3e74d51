"""A made-up cloud in a folder, and stand-ins for the programs that would reach the real one: `cloud.py PROGRAM ARGS`.

A worker is a home folder, in which the launcher's own script really runs.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(os.environ.get("FAKE_CLOUD", "."))
WORKERS = 2


class Refusal(Exception):
    pass


def path_of(kind, name):
    return ROOT / f"{kind}-{name}.json"


def put(kind, name, value):
    (draft := ROOT / f"draft-{os.getpid()}").write_text(json.dumps(value))
    draft.replace(path_of(kind, name))


def describe(kind, name):
    try:
        return json.loads(path_of(kind, name).read_text())
    except FileNotFoundError:
        raise Refusal("NOT_FOUND", "no such resource") from None


def create(kind, name, labels):
    faults = sorted(ROOT.glob("refuse-*"))
    if faults:
        message = faults[0].read_text()
        faults[0].unlink()
        raise Refusal("RESOURCE_EXHAUSTED", message)
    record("create", kind)
    for worker in range(WORKERS):
        shutil.rmtree(home(worker), ignore_errors=True)
        home(worker).mkdir()
    endpoints = [
        {"ipAddress": f"127.0.0.{n + 1}", "accessConfig": {"externalIp": f"127.0.0.{n + 1}"}} for n in range(WORKERS)
    ]
    put("tpu-vm", name, {"state": "READY", "labels": labels, "acceleratorType": "v6e-8", "networkEndpoints": endpoints})
    if kind == "queued-resources":
        put(kind, name, {"state": {"state": "ACTIVE"}, "tpu": {"nodeSpec": [{"node": {"labels": labels}}]}})


def delete(kind, name, caller):
    if caller != "launcher" and (ROOT / "no-permission").exists():
        raise Refusal("PERMISSION_DENIED", "tpu.nodes.delete")
    describe(kind, name)
    record("delete", kind, caller)
    for each in {kind, "tpu-vm"}:
        path_of(each, name).unlink(missing_ok=True)


def record(*words):
    with (ROOT / "events").open("a") as file:
        file.write(" ".join(words) + "\n")


def home(worker):
    return ROOT / f"worker-{worker}"


def on_worker(worker, command):
    own = {"HOME": str(home(worker)), "TMPDIR": str(home(worker)), "FAKE_WORKER": str(worker)}
    return subprocess.run(["bash", "-c", command], cwd=home(worker), env=os.environ | own).returncode


def ssh_add(*words):
    """The agent's socket is a file of its public keys."""
    if not (agent := os.environ.get("SSH_AUTH_SOCK")) or not Path(agent).is_file():
        return 2
    print(Path(agent).read_text())


def check_agent():
    """As gcloud does before it copies to several workers."""
    agent = subprocess.run(["ssh-add", "-L"], capture_output=True, text=True)
    has_key = "GCLOUD-KEY" in agent.stdout
    if agent.returncode == 0 and not has_key:
        raise Refusal("SSH Key is not present in the SSH agent")
    if (ROOT / "passphrase").exists() and not has_key:
        raise Refusal("Permission denied (publickey)")


def gcloud(*words):
    flags = dict(word[2:].partition("=")[::2] for word in words if word.startswith("--"))
    words = [word for word in words if not word.startswith("--")]
    if words[0] == "storage":
        return storage(*words[1:])
    _, _, kind, verb, name, *rest = words
    workers = range(WORKERS) if flags.get("worker") == "all" else [flags.get("worker")]
    if verb == "describe":
        print(json.dumps(describe(kind, name)))
    elif verb == "create":
        create(kind, name, dict(label.split("=") for label in flags["labels"].split(",")))
    elif verb == "delete":
        delete(kind, name, os.environ.get("FAKE_WORKER", "launcher"))
    elif verb == "scp":
        check_agent()
        for worker in workers:
            shutil.copy(name, home(worker) / rest[0].partition(":")[2])
    elif describe(kind, name)["state"] != "READY":
        raise Refusal("FAILED_PRECONDITION", "not ready")
    else:
        return max(on_worker(worker, flags["command"]) for worker in workers)


def ssh(*words):
    """As the real gcloud calls it. The last part of an address numbers the workers from 1."""
    address, *command = words[words.index("--") - 1 :]
    return on_worker(int(address[-1]) - 1, " ".join(command[1:]))


def scp(*words):
    address, _, name = words[-1].partition(":")
    shutil.copy(words[-2], home(int(address[-1]) - 1) / name)


def storage(verb, source, target=None):
    def place(url):
        return ROOT / "objects" / url.partition("://")[2]

    if verb == "cp":
        place(target).parent.mkdir(parents=True, exist_ok=True)
        place(target).write_text(sys.stdin.read() if source == "-" else Path(source).read_text())
    elif place(source).exists():
        sys.stdout.write(place(source).read_text())
    else:
        raise Refusal("ERROR", "The following URLs matched no objects or files")


def uv(verb, *words):
    if verb == "venv":
        (python := Path(words[-1]) / "bin" / "python").parent.mkdir(parents=True)
        shutil.copy(ROOT / "bin" / "python-on-worker", python)


def python_on_worker(*words):
    """In place of a run. It takes its fate from a list, with an entry for each start."""
    worker, fates = os.environ["FAKE_WORKER"], (ROOT / "fates").read_text().split()
    with (starts := ROOT / f"starts-{worker}").open("a") as file:
        file.write(json.dumps(words) + "\n")
    fate = fates[starts.read_text().count("\n") - 1]
    print(f"worker {worker} meets the fate {fate}")
    while fate == "wait" and not (ROOT / "go").exists():
        time.sleep(0.05)
    if fate == "preempted" and worker == str(WORKERS - 1):
        node = next(ROOT.glob("tpu-vm-*.json")).stem.removeprefix("tpu-vm-")
        if path_of("queued-resources", node).exists():
            put("queued-resources", node, describe("queued-resources", node) | {"state": {"state": "SUSPENDED"}})
            path_of("tpu-vm", node).unlink()
        else:
            put("tpu-vm", node, describe("tpu-vm", node) | {"state": "PREEMPTED"})
    while fate == "preempted" and worker == "0" and "READY" in "".join(map(Path.read_text, ROOT.glob("tpu-vm-*"))):
        time.sleep(0.05)
    return {"preempted": 130, "interrupted": 130, "fail": 1}.get(fate, 0)


if __name__ == "__main__":
    try:
        programs = {
            "gcloud": gcloud,
            "ssh": ssh,
            "scp": scp,
            "ssh-add": ssh_add,
            "uv": uv,
            "python-on-worker": python_on_worker,
        }
        sys.exit(programs.get(sys.argv[1], print)(*sys.argv[2:]))
    except Refusal as refusal:
        sys.exit("ERROR: " + ": ".join(refusal.args))
