"""The package as it is built. The build fetches setuptools, so this needs the network."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile

import pytest

from tests.samples import ROOT

LINKED = ("configs", "models", "tasks", "tpu", "train")


@pytest.fixture
def checkout(tmp_path):
    for name in ("src", "runtime", *LINKED):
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


def test_the_small_distribution_predicts_with_no_jax_installed(checkout, untrained_export):
    venv.create(place := checkout / "small", with_pip=False)
    install = ["install", "--no-compile", f"--constraint={ROOT / 'requirements.txt'}", "./runtime[serve]"]
    subprocess.run([sys.executable, "-m", "pip", f"--python={place}", *install], cwd=checkout, check=True)
    assert [*place.glob("lib/*/site-packages/jax*"), *place.glob("lib/*/site-packages/flax*")] == []

    def run(*command):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.run(
            [place / "bin/glossax", *command], input="We go.", env=environment, capture_output=True, text=True
        )

    done = run("predict", f"--model={untrained_export}", "--input=-", "--raw")
    assert (done.returncode, done.stdout.count("\t")) == (0, 27), done.stderr
    assert (
        "GLOSSAX_TOKEN" in run("serve", f"--model={untrained_export}", "--host=0.0.0.0").stderr
    )  # so its imports work
    done = run("finetune", "--config=ud", "--workdir=unused")
    assert (done.returncode, "install glossax instead" in done.stderr) == (2, True), done.stderr
