"""The model card of an export: a README in the hub's format (https://huggingface.co/docs/hub/model-cards)."""

import dataclasses
import hashlib
import re
import shlex
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from glossax.messages import plural
from glossax.report.pages import bias_page

NAME = "README.md"

_RECIPE = (
    *("train.epochs", "train.steps", "train.batch_size", "data.max_length", "train.optimizer"),
    *("train.learning_rate", "train.head_learning_rate", "train.warmup", "masking.rate", "seed"),
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Facts:
    name: str
    family: str
    layers: int
    width: int
    pieces: int
    parameters: int
    tasks: Sequence[str]  # the tasks that `glossax predict` can run with this model
    pipeline: str | None  # the transformers pipeline that can run it, if any
    foreign: Sequence[str]  # the parts of the model that transformers will not apply
    words: Sequence[str]  # descriptions of the training data's words that the model stores as plain text
    hub_id: str | None  # set if the model is exported straight from the Hugging Face hub
    history: Sequence[dict[str, Any]]
    onnx: dict[str, Any] | None = None  # the precision and the scores of an ONNX export
    added: Sequence[str] = ()  # the names of the differences that were added to the encoder
    bias: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)  # the measures, by list


def write(facts: Facts, folder: Path) -> None:
    body = ("\n\n".join(_paragraphs(facts)) + "\n\n").encode(errors="backslashreplace")
    (folder / NAME).write_bytes(body + _seal(body))


def is_edited(folder: Path) -> bool:
    """Returns whether the folder has a README that `write` did not produce, or that has been edited since."""
    if not (folder / NAME).exists():
        return False
    text = (folder / NAME).read_bytes()
    body = text[: -len(_seal(b""))]
    return text != body + _seal(body)


def _seal(body: bytes) -> bytes:
    return f"<!-- As glossax wrote it: {hashlib.sha256(body).hexdigest()[:16]} -->\n".encode()


def _paragraphs(facts: Facts) -> Iterator[str]:
    from_hub = [stage["config"]["model"] for stage in facts.history if stage["model_revision"]]
    base = facts.hub_id or next(reversed(from_hub), None)
    metadata = {
        "library_name": "onnx" if facts.onnx else "transformers",
        "pipeline_tag": facts.pipeline,
        "base_model": base and base.partition("@")[0],
        "tags": ["glossax"],
    }
    yield f"---\n{yaml.safe_dump({key: value for key, value in metadata.items() if value}, sort_keys=False)}---"
    yield f"# {_text(facts.name)}"
    yield (
        f"A {_text(facts.family)} model with {plural(facts.layers, 'layer')} of width {facts.width:,}, "
        f"a vocabulary of {facts.pieces:,} pieces, and {facts.parameters:,} parameters."
    )

    yield "## Use"
    source = shlex.quote(f"--model=./{facts.name}")
    uses = [f"glossax predict {source} --task={task} --input=FILE" for task in dict.fromkeys(facts.tasks)]
    if facts.pipeline == "text-generation" and not uses:
        uses = [f"glossax generate {source} --input=FILE"]
    yield _code("\n".join(uses) or f"glossax embed {source} --input=FILE --output=vectors.npz")
    if facts.onnx:
        yield from _onnx(facts.onnx)
    if facts.pipeline:
        yield f"transformers loads it as a model for {facts.pipeline}."
    if facts.foreign:
        yield f"transformers does not apply its {', '.join(map(_text, facts.foreign))}."

    if facts.added:
        yield (
            f"Its encoder has these differences added: {', '.join(map(_text, facts.added))}. The scores of its "
            "training, below, are from before that."
        )
    if facts.bias:
        yield "### Social bias"
        for table in bias_page.tables({facts.name: facts.bias}):
            yield _table(table.columns, [["" if cell is None else str(cell) for cell in row] for row in table.rows])
            yield table.caption
        yield from map(_text, bias_page.omissions({facts.name: facts.bias}))
        yield bias_page.LIMITS

    if facts.history or facts.words:
        yield from _words(facts.words)
    if not facts.history:
        origin = f"{_text(facts.hub_id)} on the Hugging Face hub" if facts.hub_id else "a Hugging Face folder"
        yield f"## Origin\n\nIt is converted from {origin}. glossax has not trained it, and knows no data or scores."
    for number, stage in enumerate(facts.history, start=1):
        yield from _stage(number, stage)


def _onnx(onnx: dict[str, Any]) -> Iterator[str]:
    yield f"It is an ONNX export in {onnx['precision']}, which glossax runs without JAX."
    rows = [
        (head, own["metric"], f"{own['examples']:,}", f"{own['jax']:.2f}", f"{own['onnx']:.2f}")
        for head, own in onnx["scores"].items()
    ]
    if rows:
        yield _table(("Head", "Score", "Dev examples", "Before export", "As exported"), rows)


def _words(kinds: Sequence[str]) -> Iterator[str]:
    yield "### Words from the training data"
    if kinds:
        yield "Besides its labels, the model's files hold these in plain text, and they may include people's names:"
        yield "\n".join(f"- {_text(kind)}" for kind in kinds)
        yield "E-mail addresses, URLs, handles and numbers of five digits or more are left out of them."
    else:
        yield "Besides its labels, glossax has stored no words of the training data in the model's files."
    yield "As with any trained model, the weights may still reveal something of the data."


def _stage(number: int, stage: dict[str, Any]) -> Iterator[str]:
    config = stage["config"]
    kind = {"pretrain": "Pretraining", "distill": "Distillation"}.get(stage["command"], "Fine-tuning")
    yield f"## {number}. {kind}"
    if stage.get("swapped_in"):
        yield "This run made the language adapter, which was swapped in later. The scores above are from before that."
    flags = [shlex.quote(f"--config.{key}={config[key]}") for key in stage["changed"]]
    yield _code(" \\\n    ".join([f"glossax {stage['command']} --config={stage['preset']} --workdir=RUN", *flags]))

    yield "### Data"
    rows = [(key, config[key], f"{own['files']:,}", own["checksum"][:16]) for key, own in stage["data"].items()]
    yield _table(("Key", "Name", "Files", "Checksum"), rows)

    yield "### Recipe"
    recipe = {"model": config["model"], "model revision": stage["model_revision"]}
    recipe |= {key: config.get(key) for key in _RECIPE} | {"precision": stage["precision"], "glossax": stage["version"]}
    yield _table(("Setting", "Value"), [(key, str(value)) for key, value in recipe.items() if value is not None])

    yield "### Scores"
    weights = "The weights are from an unfinished run."
    if stage.get("step") is not None:
        weights = f"The weights are those of step {stage['step']:,}."
    scores = stage.get("scores")
    if not scores:
        yield f"{weights} They have not been scored."
        return
    is_held_out = sum(name.endswith("dev") for name in scores) > sum(key.endswith(".dev") for key in stage["data"])
    if is_held_out:
        weights += " Dev data that is not listed above was held out of the training data."
    yield weights
    names = dict.fromkeys(name for own in scores.values() for name in own)
    yield _table(
        ("Score", *scores),
        [(name, *(f"{own[name]:.2f}" if name in own else "" for own in scores.values())) for name in names],
    )


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    first, *others = (f"| {' | '.join(map(_text, row))} |" for row in (header, *rows))
    return "\n".join([first, "|---" * len(header) + "|", *others])


def _code(text: str) -> str:
    """Returns `text` as an indented Markdown code block. A fenced block could be ended by a fence in the text."""
    return textwrap.indent(text, "    ")


def _text(text: str) -> str:
    """Returns `text` escaped for Markdown. An underscore inside a word is not markup, so it is left unescaped."""
    return re.sub(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
