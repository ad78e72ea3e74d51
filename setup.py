"""Refuses to build a package that lacks its linked folders. `pyproject.toml` has all of the configuration."""

from pathlib import Path

import setuptools

for name in ("configs", "models", "tasks", "tpu", "train"):
    if not Path("src", "glossax", name).is_dir():
        raise SystemExit(
            f"src/glossax/{name} should be a symbolic link to the folder {name}. "
            "Check the repository out again with `git clone --config core.symlinks=true`"
        )

setuptools.setup()
