"""Pretrain, adapt, fine-tune and use text encoders for any language.

Each function imports its implementation on first use, so `import glossax` and `glossax --help` do not wait for JAX.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from glossax.messages import UserError

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from glossax.workflows.inference.loaded import LoadedModel

__all__ = ["UserError", "adapt", "config", "finetune", "load", "pretrain", "study"]


def config(preset: str) -> ConfigDict:
    """Return a fresh copy of a preset, such as `ud` or `mlm_tune`, to change and pass to `finetune` or `pretrain`."""
    from glossax.workflows import settings

    return settings.preset(preset)


def pretrain(config: ConfigDict, workdir: str | os.PathLike[str]) -> dict[str, Any]:
    """Run or resume `glossax pretrain`, and return the contents of `results.json`."""
    from glossax.workflows.settings import read_settings
    from glossax.workflows.training import pretrain

    return pretrain.pretrain(read_settings(config, "pretrain"), workdir)


def finetune(config: ConfigDict, workdir: str | os.PathLike[str]) -> dict[str, Any]:
    """Run or resume `glossax finetune`, and return the contents of `results.json`."""
    from glossax.workflows.settings import read_settings
    from glossax.workflows.training import finetune

    return finetune.finetune(read_settings(config, "finetune"), workdir)


def adapt(config: ConfigDict, workdir: str | os.PathLike[str]) -> dict[str, Any]:
    """Run or resume `glossax adapt`, and return the contents of `results.json`."""
    from glossax.studies.adapt import search

    return search.adapt(config, workdir)


def study(config: ConfigDict, workdir: str | os.PathLike[str]) -> dict[str, Any]:
    """Run, resume or extend `glossax study`, and return the contents of `results.json`."""
    from glossax.studies.cells import study

    return study.study(config, workdir)


def load(source: str | os.PathLike[str], adapter: str | os.PathLike[str] | None = None) -> LoadedModel:
    """Return a model that is ready to `predict` and `embed`.

    `source` is a hub id, a Hugging Face folder, a run folder or `RUN@STEP`. `adapter` is another such source, whose
    language adapter replaces the model's own.
    """
    from glossax.workflows.inference.loaded import LoadedModel

    return LoadedModel(source, adapter)
