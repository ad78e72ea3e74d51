"""Finds what splits running text for a model: its segmenter, its rules, or those of another model."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from glossax.messages import UserError
from glossax.models.model import Attached
from glossax.tasks.segment.segmenter import Segmenter
from glossax.text import wrapping
from glossax.text.splitter import Splitter
from glossax.workflows import model_sources
from glossax.workflows.model_sources import Source


def find(source: Source, tables: Mapping[str, Any], borrowed: str | None = None, lines: str | None = None) -> Splitter:
    """`tables` are those of the head that will predict. `borrowed` is the source of another model to split as."""
    if borrowed:
        source = model_sources.find_model(borrowed)
        tables = next((head.tables for head in source.heads.values() if "splitting" in head.tables), {})
    segmenter = source.segmenter()
    if borrowed and not (segmenter or tables):
        raise UserError(f"{borrowed} has not learned to split text; train a model on a treebank, with --config=segment")
    return with_lines(of(segmenter, tables), lines or wrapping.AUTO)


def with_lines(splitter: Splitter, lines: str) -> Splitter:
    if lines not in wrapping.LINES:
        raise UserError(f"lines must be {', '.join(wrapping.LINES[:-1])} or {wrapping.LINES[-1]}, not {lines!r}")
    return dataclasses.replace(splitter, lines=lines)


def of(segmenter: Attached | None, tables: Mapping[str, Any]) -> Splitter:
    return Splitter(Segmenter(*segmenter)) if segmenter else Splitter.by_rules(tables.get("splitting", {}))
