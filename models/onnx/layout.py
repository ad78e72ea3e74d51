"""The files of an ONNX export, which lie beside the tokenizer and the JSON files of any model."""

from pathlib import Path

from glossax.messages import UserError
from glossax.models import huggingface
from glossax.models.engine import Graph
from glossax.storage import files

KEY = "glossax_onnx"  # in config.json, for the export's precision and scores
ENCODER, WEIGHTS = "encoder.onnx", "weights.onnx_data"
PATTERNS = ("*.onnx", WEIGHTS)
SEGMENTER = ""  # in place of a head's name, for the segmenter that the model carries


def is_export(folder: Path) -> bool:
    """Only `config.json` is read, which is small and is the first file to be fetched from the hub."""
    config = files.read_json(folder / huggingface.CONFIG) if (folder / huggingface.CONFIG).exists() else {}
    return isinstance(config, dict) and KEY in config


def file_name(head: str, member: int | None, graph: Graph) -> str:
    """Returns a name such as `ud-2-top-relations.onnx`."""
    parts = (head, "" if member is None else str(member + 1), graph.name, "+".join(graph.outputs))
    return "-".join(filter(None, parts)) + ".onnx"


def state_name(layer: int) -> str:
    return f"state_{layer}"


def needs_jax(folder: Path) -> UserError:
    return UserError(
        f"{folder} is an ONNX export, which only predicts and embeds; give the model that it was exported from"
    )
