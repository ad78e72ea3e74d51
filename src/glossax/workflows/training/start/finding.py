"""Finds the model that a run names, or makes the inputs and the configuration of a new one."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from glossax.messages import UserError
from glossax.models import huggingface
from glossax.models.backbone import Backbone
from glossax.models.families import FAMILIES
from glossax.models.model import CAMEMBERT, NO_ENCODER, SIZES, new_config
from glossax.text.inputs import characters, loading, pixels, spellings
from glossax.text.inputs.characters import Characters
from glossax.text.inputs.inputs import Inputs
from glossax.text.inputs.pixels import Pixels
from glossax.text.inputs.spellings import Spellings
from glossax.text.sources import locate
from glossax.text.subwords.tokenizer import Tokenizer
from glossax.workflows import model_sources
from glossax.workflows.model_sources import Source
from glossax.workflows.settings import Settings, Values, preset
from glossax.workflows.training.start.checks import check_backbone


class Start(NamedTuple):
    source: Source | None  # none for a new model
    tokenizer: Inputs | None  # none if one has to be learned


def find_start(settings: Settings) -> Start:
    """`settings` have an architecture, if the model is new."""
    if settings.model == NO_ENCODER:
        return Start(None, Tokenizer.from_pieces([]))
    if (size := settings.model) in SIZES:
        if Path(size, huggingface.CONFIG).is_file() and size != preset(settings.values["preset"]).model:
            raise UserError(
                f"model={size} is both a size, for random weights, and a folder here. "
                f"For the folder, write ./{size}; for the size, rename the folder or run from another place"
            )
        check_backbone(settings.values, blank_config(settings))
        return Start(None, _new_inputs(settings))
    source = find_source(settings.values)
    return Start(source, loading.load(source.folder))


def find_source(values: Values) -> Source:
    """The run's pretrained model. One that does not suit the run is refused before its weights are fetched."""
    return model_sources.find_model(values["model"], check=lambda config: check_backbone(values, config))


def blank_config(settings: Settings) -> Backbone:
    """The configuration of a new model, but for its vocabulary."""
    architecture = settings.values["architecture"] or CAMEMBERT
    return new_config(settings.model, Tokenizer.from_pieces([]), settings.row_length, architecture)


def _new_inputs(settings: Settings) -> Inputs | None:
    """The inputs of a new model, unless they are subwords that have yet to be learned."""
    font, reads = settings.values["vocab.font"], FAMILIES[settings.values["architecture"]].reads
    makers: dict[str, Callable[[], Inputs]] = {
        Characters.noun: characters.new,
        Spellings.noun: spellings.new,
        Pixels.noun: lambda: pixels.new(locate.one_file(font) if font else None),
    }
    if not settings.tokenizer:
        return makers[reads]() if reads in makers else None
    given, wanted = model_sources.find_tokenizer(settings.tokenizer), reads if reads in makers else Tokenizer.noun
    if given.noun != wanted:
        raise UserError(
            f"{settings.values['architecture']} reads {wanted}, but {settings.tokenizer} reads {given.noun}"
        )
    return given
