"""With GLOSSAX_GCLOUD naming a real gcloud, the launcher's tests use it against a fake API. They then refuse to run
anywhere but in a network namespace with nothing besides loopback:

GLOSSAX_GCLOUD=$(which gcloud) unshare -rn sh -c 'ip link set lo up && pytest tests/tpu'
"""

import contextlib
import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent

REAL = """#!/bin/sh
[ "$1 $2" != "storage cp" ] || exec {stand_in} "$@"
api=http://127.0.0.1:{port}/${{FAKE_WORKER:-launcher}}
exec env -i PATH="$PATH" USER=user HOME={home} FAKE_CLOUD="$FAKE_CLOUD" GLOSSAX_GRACE_SECONDS=1 \\
    CLOUDSDK_AUTH_DISABLE_CREDENTIALS=true CLOUDSDK_CORE_CHECK_GCE_METADATA=false \\
    CLOUDSDK_CORE_DISABLE_USAGE_REPORTING=true CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK=true \\
    CLOUDSDK_CORE_PROJECT=p CLOUDSDK_COMPUTE_ZONE=zone-a CLOUDSDK_API_ENDPOINT_OVERRIDES_TPU=$api/ \\
    CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE=$api/compute/v1/ CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE=$api/storage/v1/ \\
    {gcloud} "$@"
"""


def stand_in(name):
    return shlex.join([sys.executable, "-IS", str(HERE / "cloud.py"), name])


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Puts the stand-ins first on the path."""
    (folder := tmp_path / "bin").mkdir()
    for name in ("gcloud", "ssh", "scp", "ssh-add", "ssh-keygen", "uv", "sudo", "python-on-worker"):
        (folder / name).write_text(f'#!/bin/sh\nexec {stand_in(name)} "$@"\n')
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("FAKE_CLOUD", str(tmp_path))
    with contextlib.ExitStack() as stack:
        if gcloud := os.environ.get("GLOSSAX_GCLOUD"):
            stack.enter_context(real_gcloud(gcloud, tmp_path))
        yield


@contextlib.contextmanager
def real_gcloud(gcloud, root):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "the real gcloud needs a network namespace"
    (keys := root / "home" / ".ssh").mkdir(parents=True)
    for name in ("google_compute_engine", "google_compute_engine.pub"):
        (keys / name).write_text("ssh-rsa AAAA test\n")
    with (
        (root / "api.log").open("w") as log,
        subprocess.Popen([sys.executable, HERE / "api.py"], stdout=subprocess.PIPE, stderr=log) as server,
    ):
        port = int(server.stdout.readline())
        script = REAL.format(stand_in=stand_in("gcloud"), port=port, home=keys.parent, gcloud=shlex.quote(gcloud))
        (root / "bin" / "gcloud").write_text(script)
        try:
            yield
        finally:
            server.kill()
