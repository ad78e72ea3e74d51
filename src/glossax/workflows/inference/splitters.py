"""Finds what splits running text for a model: its segmenter, its rules, or those of another model."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from etils import epy

from glossax.messages import UserError
from glossax.models import huggingface
from glossax.models.model import HeadInfo
from glossax.tasks.segment.segmenter import Segmenter
from glossax.text import wrapping
from glossax.text.splitter import Splitter
from glossax.workflows import model_sources
from glossax.workflows.model_sources import Source

with epy.lazy_imports():
    from glossax.models import jax_engine
    from glossax.models.onnx import engine as onnx_engine


def find(source: Source, tables: Mapping[str, Any], borrowed: str | None = None, lines: str | None = None) -> Splitter:
    """`tables` are those of the head that will predict. `borrowed` is the source of another model to split as."""
    if borrowed:
        source = model_sources.find_to_run(borrowed)
        tables = tables_of(source)
    segmenter = segmenter_of(source)
    if borrowed and not (segmenter or tables):
        raise UserError(f"{borrowed} has not learned to split text; train a model on a treebank, with --config=segment")
    return with_lines(of(segmenter, tables), lines or wrapping.AUTO)


def tables_of(source: Source) -> Mapping[str, Any]:
    """Returns the tables of the model's first head that has rules for splitting."""
    return next((head.tables for head in source.heads.values() if "splitting" in head.tables), {})


def with_lines(splitter: Splitter, lines: str) -> Splitter:
    if lines not in wrapping.LINES:
        raise UserError(f"lines must be {', '.join(wrapping.LINES[:-1])} or {wrapping.LINES[-1]}, not {lines!r}")
    return dataclasses.replace(splitter, lines=lines)


def segmenter_of(source: Source) -> Segmenter | None:
    if source.is_onnx:
        info = huggingface.read_glossax_json(source.folder).get("segmenter")
        return Segmenter(HeadInfo(**info), onnx_engine.for_segmenter(source.folder)) if info else None
    attached = source.segmenter()
    return Segmenter(attached.info, jax_engine.on_one_device(attached.params)) if attached else None


def of(segmenter: Segmenter | None, tables: Mapping[str, Any]) -> Splitter:
    return Splitter(segmenter) if segmenter else Splitter.by_rules(tables.get("splitting", {}))
