import os
import platform
import subprocess
import sys

import pytest

PROGRAM = """
import ctypes
import jax
import glossax.studies.cells.worker, glossax.workflows.demo
from glossax.devices import allocator

allocator.keep_freed_memory()
jax.numpy.ones((512, 512)).sum().block_until_ready()
ctypes.CDLL(None).malloc_stats()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is steered")
@pytest.mark.slow
def test_a_first_run_on_a_machine_has_one_arena(tmp_path):
    environment = os.environ | {"MPLCONFIGDIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True, check=True)
    assert done.stderr.count("Arena ") == 1
