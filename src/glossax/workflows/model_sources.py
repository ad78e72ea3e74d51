"""Model sources: a size, a hub id, a Hugging Face folder, a run folder, or `RUN@STEP`."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from etils import epy

from glossax.devices import hosts
from glossax.messages import UserError, warn
from glossax.models import huggingface
from glossax.models.backbone import Backbone
from glossax.models.config import languages_of
from glossax.models.model import SIZES, Attached, HeadInfo, Model
from glossax.models.onnx import layout
from glossax.storage import buckets, files, run_layout
from glossax.storage.buckets import Store
from glossax.tasks.segment import segmentation
from glossax.text.inputs import loading
from glossax.text.inputs.inputs import Inputs
from glossax.train.folder.mirror import Mirror
from glossax.train.folder.run_folder import RunFolder

with epy.lazy_imports():
    from glossax.models import hub
    from glossax.models.editing import adapters


@dataclasses.dataclass(frozen=True)
class Source:
    """A model that has been found, and not yet loaded."""

    folder: Path  # in Hugging Face format
    revision: str | None = None  # the commit, if it came from the hub
    checkpoint: tuple[RunFolder, int] | None = None
    adapter: str | None = None  # the source of a language adapter to swap in, or a language of a modular model

    @property
    def heads(self) -> dict[str, HeadInfo]:
        return huggingface.read_heads(self.folder)

    @property
    def is_onnx(self) -> bool:
        return layout.is_export(self.folder)

    @property
    def adapts_by_name(self) -> bool:
        """Whether `adapter` is a language of a modular model. So is any name that can be no model source."""
        known, name = languages_of(huggingface.load_config(self.folder)), self.adapter or ""
        return name in known or bool(known and "/" not in name and not files.local_path(name).exists())

    def check_not_onnx(self) -> None:
        if self.is_onnx:
            raise layout.needs_jax(self.folder)

    def segmenter(self) -> Attached | None:
        """Returns the segmenter that the model carries, or that it is."""
        self.check_not_onnx()
        for name, head in self.heads.items():
            if head.task == segmentation.NAME:
                return self.load().attached(name)
        return self.carried_segmenter()

    def carried_segmenter(self) -> Attached | None:
        run = self.checkpoint[0] if self.checkpoint else None
        return huggingface.load_segmenter(run.model if run and run.is_compact else self.folder)

    def load(self) -> Model:
        self.check_not_onnx()
        model = self.checkpoint[0].model_at(self.checkpoint[1]) if self.checkpoint else huggingface.load(self.folder)
        if self.adapter and self.adapts_by_name:
            return adapters.speaking(model, self.adapter)
        if self.adapter:
            return adapters.swap_language(model, find_model(self.adapter).load(), self.adapter)
        return model


Check = Callable[[Backbone], None]  # raises UserError for a model that will not do, before its weights are fetched


def find_model(name: str, adapter: str | None = None, check: Check = lambda config: None) -> Source:
    """Returns a model whose weights JAX can load."""
    source = _find(name, adapter, check, lambda: None)
    source.check_not_onnx()
    return source


def find_to_run(name: str, adapter: str | None = None, check: Check = lambda config: None) -> Source:
    """As `find_model`, but it may be an ONNX export. A missing device is reported before any weights are fetched."""
    source = _find(name, adapter, check, hosts.start)
    if not source.is_onnx:
        hosts.start()
    elif adapter:
        raise UserError(f"{name} is an ONNX export, whose adapter is fixed; give --adapter when you export it")
    return source


def _find(name: str, adapter: str | None, check: Check, before_download: Callable[[], None]) -> Source:
    if name in SIZES:
        raise UserError(f"{name} is a size, so a model with no training; for a folder of that name, write ./{name}")
    source = find_folder(name)
    if source is None:
        folder = hub.download(name, check=check, before_weights=before_download)
        source = Source(folder, revision=folder.name)
    check(huggingface.load_config(source.folder))
    if not (source.is_onnx or source.checkpoint):
        huggingface.check_weights(source.folder)
    return dataclasses.replace(source, adapter=adapter)


def find_tokenizer(name: str) -> Inputs:
    return loading.load(_without_weights(name))


def find_config(name: str) -> Backbone:
    return huggingface.load_config(_without_weights(name))


def _without_weights(name: str) -> Path:
    """Returns a model's folder. From the hub, the weights are not fetched."""
    source = find_folder(name)
    return source.folder if source else hub.download(name, weights=False)


def _find_remote(name: str) -> Source:
    folder, _, step = name.rpartition("@")
    if folder and step.isdecimal():
        mirror = Mirror(folder)
        (run := RunFolder(mirror.path, mirror)).check_step(int(step))
        return Source(run.initial, checkpoint=(run, int(step)))
    names = (store := Store(name)).listing()
    if f"{run_layout.MODEL}/{run_layout.BEST}" in names:
        if run_layout.RESULTS not in names:
            warn(f"the run {name} has not finished; using its best model so far")
        return Source(files.fetch(f"{store.url}/{run_layout.MODEL}"))
    if not any(file.endswith((".safetensors", "tokenizer.json")) and "/" not in file for file in names):
        raise UserError(f"{name} holds neither a model nor a run that has one yet")
    return Source(files.fetch(name))


def find_folder(name: str) -> Source | None:
    if buckets.is_remote(name):
        return _find_remote(name)
    path = files.local_path(name)
    if path.is_file():
        raise UserError(f"{name} is a file; give the folder that holds the model")
    if path.is_dir():
        run = RunFolder(path)
        if run.read_record() is None and not run.is_adaptation:
            return Source(path)
        if run.has_finished and not run.has_model:
            raise UserError(f"the weights of the run {name} were not kept; a study keeps them with keep_weights=true")
        if not run.has_model:
            raise UserError(f"the run {name} has no model yet; run its command again to finish it")
        if not run.has_finished:
            warn(f"the run {name} has not finished; using its best model so far")
        return Source(run.model)

    folder, _, step = name.rpartition("@")
    run = RunFolder(files.local_path(folder))
    if not folder or not run.path.is_dir():
        return None
    if not step.isdecimal() or run.read_record() is None:
        raise UserError(f"{name}: after a folder, @ names a step, and the folder must be a run")
    run.check_step(int(step))
    return Source(run.initial, checkpoint=(run, int(step)))
