"""The package as it is built. The build fetches setuptools, so this needs the network."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.samples import ROOT

LINKED = ("configs", "models", "tasks", "tpu", "train")


@pytest.fixture
def checkout(tmp_path):
    for name in ("src", *LINKED):
        ignore = shutil.ignore_patterns("__pycache__", "*.egg-info")
        shutil.copytree(ROOT / name, tmp_path / name, symlinks=True, ignore=ignore)
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


def build(checkout):
    command = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir=dist", "."]
    return subprocess.run(command, cwd=checkout, capture_output=True, text=True)


def test_a_wheel_has_every_file_of_the_package(checkout):
    expected = {path.relative_to(checkout / "src") for path in (checkout / "src").rglob("*") if path.is_file()}
    for name in LINKED:
        expected |= {"glossax" / path.relative_to(checkout) for path in (checkout / name).rglob("*") if path.is_file()}
    done = build(checkout)
    assert done.returncode == 0, done.stderr
    (wheel,) = checkout.glob("dist/*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == set(map(str, expected))


def test_a_checkout_without_links_fails_to_build(checkout):
    (link := checkout / "src/glossax/train").unlink()
    link.write_text("../../train")  # as git writes it where links are turned off
    done = build(checkout)
    assert done.returncode != 0
    assert "should be a symbolic link" in done.stdout + done.stderr
