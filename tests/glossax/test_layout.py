import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import glossax
from glossax.configs import PRESETS
from glossax.workflows.settings import flatten
from tests.samples import PACKAGE, ROOT


def modules_in(*folders):
    paths = [path for folder in folders for path in (PACKAGE / folder).rglob("[a-z]*.py")]
    assert paths
    return ["glossax." + ".".join(path.relative_to(PACKAGE).with_suffix("").parts) for path in paths]


def test_no_source_folder_is_crowded():
    counts = {Path(folder).name: len(names) for folder, _, names in os.walk(PACKAGE, followlinks=True)}
    assert counts["train"] > 0
    assert [name for name, count in counts.items() if count > 16 and name != "__pycache__"] == ["configs"]


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        (["glossax.cli"], ["jax", "numpy"]),
        (modules_in("storage", "text", "report", "tpu"), ["jax"]),
        (modules_in("workflows"), ["torch", "tensorflow"]),
    ],
)
def test_modules_leave_heavy_libraries_unimported(modules, absent):
    program = f"import sys, {', '.join(modules)}; print(sorted(set({absent}) & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


@pytest.mark.parametrize("preset", PRESETS)
def test_every_key_is_documented(preset):
    pages = "".join((ROOT / "docs" / name).read_text() for name in ("configuration.md", "studies.md", "adapting.md"))
    keys = flatten(glossax.config(preset).to_dict())
    own = {
        re.sub(r"^((vary|tune|pretrain)\.)+", "", re.sub(r"^(sources|targets)\.\w+", r"\1.NAME", key)) for key in keys
    }
    assert own <= set(re.findall(r"`([\w.]+)`", pages))
