"""Continues each text of a file with a decoder, or answers it with an encoder-decoder."""

import dataclasses
import math
import zlib
from collections.abc import Iterator, Sequence

from glossax.messages import UserError, each_warning_once
from glossax.models import generation
from glossax.models.backbone import Backbone
from glossax.models.encoder import PROMPT
from glossax.models.inference import Runner
from glossax.storage import files
from glossax.tasks.task import Request
from glossax.tasks.writing import conditional, text2text
from glossax.tasks.writing.text2text import TextToText
from glossax.text.formats.tables import json_records
from glossax.text.formats.tables.columns import named_columns
from glossax.text.formats.texts.labelled import Labelled
from glossax.text.sources import locate
from glossax.text.subwords.tokenizer import subwords
from glossax.workflows import model_sources
from glossax.workflows.inference import outputs, predict

_MOST_NEW_PIECES, _MOST_BEAMS = 8192, 64


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    max_new_pieces: int = 64
    beams: int = 1
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int = 0
    columns: str | None = None
    precision: str = "auto"

    def __post_init__(self) -> None:
        for name, most in (("max_new_pieces", _MOST_NEW_PIECES), ("beams", _MOST_BEAMS)):
            if not 1 <= getattr(self, name) <= most:
                raise UserError(f"{name} must be from 1 to {most:,}, not {getattr(self, name)}")
        if not (0 <= self.temperature < math.inf and 0 < self.top_p <= 1):
            raise UserError("temperature must be 0 or more, and top_p above 0 and at most 1")
        if self.temperature and self.beams > 1:
            raise UserError("give either a temperature, to draw pieces at random, or beams")
        if self.top_p < 1 and not self.temperature:
            raise UserError("top_p is for drawing pieces at random; give a temperature too, such as 1")


@each_warning_once()
def generate(model: str, input: str, output: str | None, options: Options, prints: bool = True) -> list[str]:
    """Writes a line of JSON for each text. Unless it `prints` or has an `output`, it returns the new texts instead."""

    def check(config: Backbone) -> None:
        if not conditional.writes(config):
            raise UserError(f"{model} is {config.noun}, and generate needs {conditional.WRITER}")

    reader = TextToText(name=text2text.NAME, columns=named_columns(options.columns))
    with locate.input_file(input) as path:
        target = None if output is None else outputs.output_file(output, input, path)
        count = sum(1 for _ in reader.read_input(path, Request()))
        source = model_sources.find_to_run(model, check=check)
        if target:
            outputs.check_not_model(source, target)
        written = _written(
            _runner(source, model, options.precision), reader.read_input(path, Request()), count, options
        )
        if not (prints or target):
            return [text for _, text in written]
        files.write_output((json_records.dumps({"prompt": one, "text": text}) + "\n" for one, text in written), target)
    return []


def _runner(source: model_sources.Source, name: str, precision: str) -> Runner:
    model = source.load()
    if (weights := conditional.own_head(model)) is None:
        raise UserError(f"{name} has no head that scores pieces; fine-tuning for another task leaves that head behind")
    head = next(head for head in model.heads if conditional.own_head(model.only(head)) is not None)
    params = model.params | {"head": {module: own for module, own in weights.items() if module != PROMPT}}
    return predict.default_runner(dataclasses.replace(model.only(head), params=params), precision)


def _written(runner: Runner, examples: Iterator[Labelled], count: int, options: Options) -> Iterator[tuple[str, str]]:
    done = 0
    for chunk in predict.chunks(examples, lambda example: len(example.texts[0]), count):
        # A text's draws depend on its number in the input, so that a text which is repeated gets other continuations.
        seeds = [zlib.crc32(f"{options.seed} {done + index}".encode()) for index in range(len(chunk))]
        yield from zip((one.texts[0] for one in chunk), continuations(runner, chunk, options, seeds), strict=True)
        done += len(chunk)


def continuations(runner: Runner, examples: Sequence[Labelled], options: Options, seeds: Sequence[int]) -> list[str]:
    model, texts = runner.model, [example.texts[0] for example in examples]
    tokenizer, reads_source = subwords(model.tokenizer, "generate"), conditional.has_source(model.config)
    is_answer = reads_source or model.task == text2text.NAME
    if is_answer:
        prompts = TextToText(name=text2text.NAME).on(model.config).prompts(texts, tokenizer)
    else:
        prompts = conditional.prompts_of(texts, tokenizer, reads_source)
    for prompt, example in zip(prompts, examples, strict=True):
        needed = len(prompt) + (0 if reads_source else options.max_new_pieces)
        conditional.check_length(needed, model.config.max_length, example.place, "shorten it, or lower max_new_pieces")

    search = generation.Search(beams=options.beams, temperature=options.temperature, top_p=options.top_p)
    found = generation.generate(runner, prompts, [options.max_new_pieces] * len(prompts), search, seeds)
    if is_answer:
        return list(map(tokenizer.decode, found))
    # Alone, the new pieces could lose the space that they begin with.
    old = (prompt.tolist() for prompt in prompts)
    return [tokenizer.decode(ids + new)[len(tokenizer.decode(ids)) :] for ids, new in zip(old, found, strict=True)]
