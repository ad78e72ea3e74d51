"""Exporting a model in Hugging Face format or as ONNX, with a model card."""

import dataclasses
import functools
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
from etils import epy

from glossax.messages import UserError, each_warning_once, note
from glossax.models import huggingface, portable
from glossax.models.config import EncoderConfig
from glossax.models.editing import differences
from glossax.models.model import Attached, Model
from glossax.report.pages import card
from glossax.storage import files, written
from glossax.storage.run_layout import RunLayout
from glossax.tasks import privacy
from glossax.text.formats import bias_lists
from glossax.text.inputs import loading
from glossax.text.sources import locate
from glossax.train.folder.run_folder import MODEL_FILES, RunFolder
from glossax.workflows import model_sources
from glossax.workflows.inference import bias, outputs

with epy.lazy_imports():
    from glossax.workflows.inference import onnx_export

HUGGINGFACE, ONNX, DIFFERENCE = "huggingface", "onnx", "difference"

_MANIFEST = ".glossax-export.json"
_TOKENIZER_CONFIG = "tokenizer_config.json"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    adapter: str | None = None
    segmenter: str | None = None
    add: str | None = None
    bias: str | None = None
    format: str = HUGGINGFACE
    quantize: str | None = None
    dev: str | None = None

    def __post_init__(self) -> None:
        if self.format not in (HUGGINGFACE, ONNX, DIFFERENCE):
            raise UserError(f"format must be {HUGGINGFACE}, {ONNX} or {DIFFERENCE}, not {self.format!r}")
        if self.quantize not in (None, "int8"):
            raise UserError(f"quantize must be int8, not {self.quantize!r}")
        if self.format != ONNX and (self.quantize or self.dev):
            raise UserError(f"--{'quantize' if self.quantize else 'dev'} is for --format={ONNX}")
        if self.format == DIFFERENCE and (self.adapter or self.segmenter or self.add or self.bias):
            raise UserError(f"--format={DIFFERENCE} takes only --model and --output")


@each_warning_once()
def export(model: str, output: str, options: Options) -> Path:
    if options.format == DIFFERENCE:
        return _export_difference(model, output)
    target = files.local_path(output)
    ours = _earlier_export(target)
    source = model_sources.find_model(model, options.adapter)
    outputs.check_not_model(source, target, *(target / name for name in sorted(ours)))
    examples = onnx_export.find_dev(source, model, options.dev) if options.format == ONNX else {}
    borrowed = _borrowed(options.segmenter, target) if options.segmenter else None
    tests = bias_lists.read(options.bias) if options.bias else []
    added = locate.resolve(options.add, ".safetensors") if options.add else []
    loaded = _without_paths(privacy.for_export(source.load()))
    loaded = dataclasses.replace(loaded, segmenter=borrowed or loaded.segmenter)
    loaded = functools.reduce(differences.added, added, loaded)
    facts = _facts(loaded, target.resolve().name, model if source.revision else None)
    facts = dataclasses.replace(facts, added=[path.name for path in added], bias=bias.measure(loaded, model, tests))
    files.remove_drafts(target)
    with files.drafting(target / "export") as draft:
        if options.format == ONNX:
            onnx = onnx_export.save(loaded, model, draft, options.quantize, examples)
            facts = dataclasses.replace(facts, pipeline=None, foreign=[], onnx=onnx)
        else:
            huggingface.save(loaded, draft)
        _check_nothing_in_the_way(target, ours, [path.name for path in draft.iterdir()])
        card.write(facts, draft)
        written.update(target / _MANIFEST, draft, ours, last=huggingface.CONFIG)
    for name in facts.foreign:
        note(f"transformers will not apply the {name}; glossax reads it from the same folder")
    note(f"model card: {target / card.NAME}; add the language and a licence before you publish it")
    return target


def _export_difference(name: str, output: str) -> Path:
    source, target = model_sources.find_model(name), files.output_file(output)
    run = source.checkpoint[0] if source.checkpoint else RunFolder(source.folder.parent)
    if not run.initial.exists():
        raise UserError(f"{name} is no run with its checkpoints, so the model that it started from is unknown")
    if target.exists() and not differences.is_difference(target):
        raise UserError(f"{target} holds something other than an earlier difference; choose another --output")
    tensors = differences.between(run.model_at(0), source.load())
    with files.replacing(target) as draft:
        huggingface.write_tensors(tensors, draft)
    note(f"the difference has {target.stat().st_size / 1e6:,.1f} MB; `glossax export --add` adds it to a model")
    return target


def _borrowed(name: str, target: Path) -> Attached:
    source = model_sources.find_model(name)
    outputs.check_not_model(source, target)
    if (segmenter := source.segmenter()) is None:
        raise UserError(f"{name} has no learned segmenter; train one on a treebank, with --config=segment")
    return segmenter


def _without_paths(model: Model) -> Model:
    """Removes the local paths that transformers records in its configs, since they may contain a user's name."""

    def public(config: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in config.items() if not key.endswith(("name_or_path", "_file"))}

    stored = json.loads(model.tokenizer.contents.get(_TOKENIZER_CONFIG, "{}"))
    if public(stored) != stored:
        changed = {_TOKENIZER_CONFIG: json.dumps(public(stored), indent=2).encode()}
        model = dataclasses.replace(model, tokenizer=model.tokenizer.with_files(changed))
    return dataclasses.replace(model, hf_config=public(model.hf_config))


def _facts(model: Model, name: str, hub_id: str | None) -> card.Facts:
    foreign = [f"{head} head" for head in huggingface.foreign_modules(model)]
    if isinstance(model.config, EncoderConfig):
        foreign += [adapter.replace("_", " ") for adapter, _ in model.config.adapters]
        foreign += ["invertible adapter"] if model.config.invertible else []
    if not model.family.class_name:
        foreign = [f"{model.hf_config['model_type']} model"]
    if model.segmenter:
        foreign.append("segmenter")
    if model.tokenizer.script:
        foreign.append(f"transliteration {model.tokenizer.script.name}")
    heads = list(model.heads.values())
    return card.Facts(
        name=name,
        family=model.hf_config["model_type"],
        layers=model.config.layers,
        width=model.config.width,
        pieces=model.tokenizer.size,
        parameters=sum(leaf.size for leaf in jax.tree.leaves(model.params)),
        tasks=[head.task for head in heads if not head.is_pretraining],
        pipeline=portable.pipeline(heads[0], model.family) if heads else None,
        foreign=foreign,
        words=privacy.remaining_words(model),
        hub_id=hub_id,
        history=model.history,
    )


def _earlier_export(target: Path) -> set[str]:
    """Returns the names of the files that an earlier export wrote in `target`, which the new export may replace.

    Raises UserError if exporting there would overwrite anything else, such as a run or a file that the user has edited.
    """
    files.check_parent(target / huggingface.CONFIG if target.is_dir() else target)
    if not target.exists() or (target.is_dir() and all(map(files.is_draft, target.iterdir()))):
        return set()
    resolved = target.resolve()
    for run in map(RunLayout, (resolved, *resolved.parents[:2])):
        if resolved in (run.path, run.model, run.initial) and run.read_record():
            raise UserError(f"{target} belongs to a run, which exporting would overwrite; choose another --output")

    if (target / _MANIFEST).exists():
        ours = written.listed(target / _MANIFEST)
    elif (target / huggingface.GLOSSAX_JSON).exists():
        names = MODEL_FILES if card.is_edited(target) else (*MODEL_FILES, card.NAME)
        ours = written.written_together(target, names)
    else:
        raise UserError(f"{target} holds something other than an earlier export; choose another --output")

    # Check every name, even if the new model has no such file: a leftover would be loaded as part of the model.
    usual = (card.NAME, huggingface.CONFIG, huggingface.GLOSSAX_JSON, huggingface.WEIGHTS, *loading.FILES)
    _check_nothing_in_the_way(target, ours, usual)
    return ours


def _check_nothing_in_the_way(target: Path, ours: set[str], names: Iterable[str]) -> None:
    for name in names:
        if name not in ours and os.path.lexists(target / name):
            raise UserError(
                f"{target / name} has been edited or added, and is in the export's way; "
                "move it, or choose another --output"
            )
