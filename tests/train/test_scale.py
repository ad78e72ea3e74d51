"""The programs of the large presets, on simulated devices."""

import os
import re
import subprocess
import sys

import pytest

from tests.samples import ROOT

pytestmark = pytest.mark.slow


def program(devices, *arguments):
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    command = [sys.executable, "-m", "tests.train.scaled", *map(str, arguments)]
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(("preset", "fsdp", "tensor"), [("camembert_base", 1, 1), ("camembert_large", 8, 2)])
def test_the_step_lowers_for_64_tpu_chips(preset, fsdp, tensor):
    text = program(64, preset, "tpu", 0, 0, fsdp, tensor)
    assert "mhlo.num_partitions = 64" in text
    assert "tpu_custom_call" in text
    assert not re.search(r"x512x512x(f32|bf16)", text)  # attention's scores never exist whole


@pytest.mark.parametrize(("fsdp", "tensor"), [(1, 1), (8, 1), (2, 2)])
def test_no_device_holds_more_than_its_own_rows_of_activations_or_logits(fsdp, tensor):
    # No other size has the factor 13. A pass has 104 rows, of 512 places and 88 slots.
    text = program(8, "camembert_base", "cpu", 2, 208, fsdp, tensor)
    sizes = {int(size) for shape in re.findall(r"(?:f32|bf16)\[([\d,]+)\]", text) for size in shape.split(",")}
    assert not sizes & {104, 104 * 512, 104 * 88}
    assert sizes >= {13 * tensor * 512, 13 * tensor * 88}
    moved = "".join(re.findall(r"= (.*) (?:all-gather|all-to-all|collective-permute)\(", text))
    assert bool(moved) == (fsdp > 1)
    assert all(int(size) % 13 for size in re.findall(r"[\[,](\d+)(?=[\d,]*\])", moved))
