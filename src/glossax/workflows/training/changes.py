"""What a run changes in its source model before the first step, and which of the weights it then trains."""

import dataclasses
import json
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from flax.traverse_util import flatten_dict
from jax import Array
from ml_collections import ConfigDict

from glossax.analysis import random_init, tickets
from glossax.configs import PRESETS, keys
from glossax.messages import UserError, note, plural, warn
from glossax.models import huggingface
from glossax.models.backbone import Backbone
from glossax.models.config import LANGUAGE, TASK, EncoderConfig, is_modular, languages_of, transformer
from glossax.models.editing import adapters, pruning, surgery
from glossax.models.editing.pruning import Units
from glossax.models.families import FAMILIES
from glossax.models.model import CAMEMBERT, MLM, NO_ENCODER, SIZES, Model, new_config
from glossax.storage import cache
from glossax.storage.cache import Cache
from glossax.tasks.pretraining.registry import OBJECTIVES, find_objective
from glossax.tasks.registry import find_task, task_names
from glossax.tasks.task import TrainingScope
from glossax.text.inputs import characters, loading, pixels, spellings
from glossax.text.inputs.characters import Characters
from glossax.text.inputs.inputs import Inputs
from glossax.text.inputs.pixels import Pixels
from glossax.text.inputs.spellings import Spellings
from glossax.text.scripts import transliteration
from glossax.text.scripts.transliteration import Transliteration
from glossax.text.sources import locate
from glossax.text.subwords import resizing, vocabulary
from glossax.text.subwords.resizing import Resized
from glossax.text.subwords.tokenizer import Tokenizer, subwords
from glossax.train.trainable import TrainableWeights
from glossax.workflows import model_sources
from glossax.workflows.data import inspection
from glossax.workflows.model_sources import Source
from glossax.workflows.settings import Settings, Values, layer_numbers, names, preset, read_settings, section_of
from glossax.workflows.training import fast

_MASKING = ("ticket.model", "sparse.model")


def checked_settings(config: ConfigDict, command: str) -> Settings:
    """The settings, after every check that needs no file and no model."""
    settings = read_settings(config, command)
    check_keys(settings.values, SIZES[settings.model][0] if settings.model in SIZES else None)
    return settings


def check_keys(values: Values, layers: int | None = None) -> None:
    """Refuse the keys that do not suit the model, or, once that is known, its number of layers."""
    model = values["model"]
    given = [key for key in keys.ALL if values.get(key.name)]
    for key in given:
        # Fine-tuning presets name an architecture, whatever their model.
        if key.needs_new_model and model not in SIZES and values[key.name] != CAMEMBERT:
            raise UserError(f"the key {key.name} is for a new model ({', '.join(SIZES)}); {model} has its own")
        lacks_weights = key.needs_pretrained_model and model in (*SIZES, NO_ENCODER)
        if lacks_weights or (key.needs_encoder and model == NO_ENCODER):
            raise UserError(f"{key.name} is for a pretrained encoder, not for model={model}")
    if values["architecture"] not in (None, *FAMILIES):
        raise UserError(f"architecture must be one of {', '.join(FAMILIES)}, not {values['architecture']}")
    if values.get("adapter.invertible") and not values["adapter.width"]:
        raise UserError("adapter.invertible goes with a language adapter; set adapter.width too")
    ways = [key for key in (*_MASKING, "lora.rank", "adapter.width") if values.get(key)]
    if len(ways) > 1 and ways[0] in _MASKING:
        raise UserError(f"{ways[0]} and {ways[1]} each choose which weights train; give one of them")
    for key in given:
        if key.needs_trainable_encoder and _freezes_encoder(values):
            raise UserError(f"{key.name} is for an encoder that trains, and under this head all of it is frozen")
    if layers is None:
        return

    redrawn, dropped = [part.layer for part in _redrawn(values, layers)], dropped_layers(values, layers)
    if (remaining := layers - len(dropped)) == 0 < layers:
        raise UserError("drop_layers must leave a layer")
    if both := set(redrawn) & set(dropped):
        cause = "drop_layers" if values["drop_layers"] else "fast"
        raise UserError(f"random_init would draw layer {min(both)} afresh, but {cause} removes it")
    _layers(values, "freeze", 0, remaining)
    for key in given:
        if key.picks_hidden_state:
            layer_numbers(str(values[key.name]), key.name, 0, remaining)


def check_row_length(row_length: int, config: Backbone) -> None:
    if row_length > config.max_length:
        raise UserError(f"data.max_length is {row_length}, but the model has only {config.max_length} positions")


def _freezes_encoder(values: Values) -> bool:
    if _pretrains(values):
        return False
    task = find_task(values["task"]).but(options=section_of(values, "head"))
    return task.trains == TrainingScope.HEAD or bool(task.only_trains)


def _pretrains(values: Values) -> bool:
    return PRESETS[values["preset"]] == "pretrain"


def check_backbone(values: Values, config: Backbone) -> None:
    """Refuse a task or a key that the model's family cannot do. It needs no weights."""
    name = values["architecture"] if values["model"] in SIZES else values["model"]
    if _pretrains(values):
        objective = find_objective(values["task"])
        if not objective.suits(config):
            others = " or ".join(other for other, own in OBJECTIVES.items() if own.suits(config))
            others = others.replace(MLM, "mlm_tune")
            raise UserError(
                f"{name} is {config.noun}, and {objective.name} needs {objective.needs}; its preset is {others}"
            )
    else:
        joint = (values[f"joint.{own}.task"] or own for own in names(values, "joint"))
        for task in map(find_task, (values["task"], *(own for own in joint if own in task_names()))):
            if needed := task.refusal(config):
                raise UserError(f"{name} is {config.noun}, and the task {task.name} needs {needed}")

    is_transformer = isinstance(config, EncoderConfig)
    allowed = {
        **dict.fromkeys(("random_init", "drop_layers", "fast", "lora.rank", *_MASKING), is_transformer),
        **dict.fromkeys(("vocab.add", "vocab.trim", "vocab.sampling"), config.has_word_table),
        "adapter.width": is_transformer and not (is_modular(config) and _pretrains(values)),
        "adapter.invertible": values["task"] == MLM,
        "prune": isinstance(config, EncoderConfig) and config.may_prune,
        "language": is_modular(config),
        "vocab.font": config.piece_shape == Pixels.piece_shape,
    }
    for key, is_allowed in allowed.items():
        if values.get(key) not in (None, "") and values[key] is not False and not is_allowed:
            raise UserError(f"the key {key} is not for {name}, {config.noun} of that family")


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


class TokenizerText(NamedTuple):
    """The text that a tokenizer is trained on."""

    lines: Iterable[str]
    cached_at: tuple[Cache, str] | None = None  # the cache for the new tokenizer, and the text's key in it


@dataclasses.dataclass
class Changes:
    """Applies the config's changes. Call `tokenizer` first; `model` then makes the weights agree with its result."""

    settings: Settings
    script: Transliteration | None = None
    languages: Sequence[str] = ()  # of a new modular model
    importance: Units | None = None  # once it is known, `model` prunes
    _resizings: list[Resized] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        if scheme := self.settings.values["transliteration"]:
            self.script = transliteration.find(scheme)

    def tokenizer(self, given: Inputs | None, tokenizer_text: TokenizerText) -> Inputs:
        """The source's tokenizer, or a new one if none is given, with the changes applied."""
        settings, script, text = self.settings, self.script, tokenizer_text.lines
        given = given or self._learn(tokenizer_text)
        if settings.model in SIZES and isinstance(given, Tokenizer):
            given = vocabulary.for_reader(given, FAMILIES[settings.values["architecture"]].reads)
        if script and given.script and given.script.rules != script.rules:
            warn(f"the model was trained on the transliteration {given.script.name}, which {script.name} now replaces")
        tokenizer = given.transliterating(script) if script else given

        add, trim = settings.values["vocab.add"], settings.values["vocab.trim"]
        if add is None and not trim:
            return tokenizer
        tokenizer = subwords(tokenizer, "vocab.add")
        lines = text if trim else vocabulary.sample(text, settings.vocab.sample_lines, settings.seed)
        units = resizing.count_units(lines, tokenizer)
        if add is not None:
            extended = resizing.extend(tokenizer, units, add)
            self._resizings.append(extended)
            unspelled = sum(not ids for ids in extended.origins)
            note(
                f"adding {plural(extended.tokenizer.size - tokenizer.size, 'piece')} to the vocabulary, "
                f"of which {unspelled:,} have characters that it lacked"
            )
            tokenizer = extended.tokenizer
        if trim:
            units.update(resizing.count_units(inspection.texts(trim), tokenizer))
            trimmed = resizing.trim(tokenizer, units)
            self._resizings.append(trimmed)
            note(f"trimming the vocabulary from {tokenizer.size:,} to {plural(trimmed.tokenizer.size, 'piece')}")
            tokenizer = trimmed.tokenizer
        return tokenizer

    def _learn(self, tokenizer_text: TokenizerText) -> Tokenizer:
        options, seed, script = self.settings.vocab, self.settings.seed, self.script
        if tokenizer_text.cached_at is None:
            return vocabulary.train_tokenizer(tokenizer_text.lines, options, seed, script.convert if script else None)
        place, text = tokenizer_text.cached_at
        name = (
            f"tokenizers-2/{cache.key(text, dataclasses.astuple(options), seed, script and script.to_json().decode())}"
        )
        if stored := place.read(name):
            return Tokenizer({file: content.encode() for file, content in json.loads(stored).items()})
        note(f"reading all of the text, to learn a tokenizer from {options.sample_lines:,} of its lines")
        learned = self._learn(TokenizerText(tokenizer_text.lines))
        place.write(name, json.dumps({file: content.decode() for file, content in learned.contents.items()}).encode())
        return learned

    def model(self, model: Model, tokenizer: Inputs, key: Array) -> Model:
        values, layers = self.settings.values, model.config.layers
        if parts := _redrawn(values, layers):
            config = transformer(model.config, "random_init")
            redrawn = random_init.redraw(config, model.params["encoder"], parts, jax.random.fold_in(key, 1))
            model = dataclasses.replace(model, params=model.params | {"encoder": jax.device_get(redrawn)})
        dropped = dropped_layers(values, layers)
        if values.get("fast"):
            note(f"fast: keeping {layers - len(dropped)} of {plural(layers, 'layer')}, at twice the learning rates")
        if dropped:
            if 1 in dropped and not transformer(model.config, "drop_layers").block.norms_first_input:
                raise UserError("drop_layers: the first layer of ModernBERT is unlike the others, and has to stay")
            model = surgery.without_layers(model, dropped)
        for resized in self._resizings:
            model = surgery.with_vocabulary(model, resized, self.settings.seed)
        if width := values["adapter.width"]:
            model = adapters.add(model, _adapter_name(values), width, jax.random.fold_in(key, 2))
        if values.get("adapter.invertible"):
            model = adapters.add_invertible(model, jax.random.fold_in(key, 3))
        if is_modular(model.config):
            model = self._with_languages(model, jax.random.fold_in(key, 4))
        if self.importance:
            model = pruning.pruned(model, self.importance, values["prune"])
        return dataclasses.replace(model, tokenizer=tokenizer)

    def _with_languages(self, model: Model, key: Array) -> Model:
        """Gives a modular model the run's languages. With a new vocabulary, the old ones' modules no longer apply."""
        values, known = self.settings.values, languages_of(model.config)
        language = values["language"] or transformer(model.config, "language").language or ""
        if known and not (values["language"] or (language and (len(known) == 1 or not _pretrains(values)))):
            raise UserError(
                f"{values['model']} has modules for {', '.join(known)}; choose one, or a new one, as language"
            )
        if not known:
            model = adapters.with_languages(model, self.languages or [language or "all"], key)
        elif self._resizings:
            note(f"the vocabulary changes, so the model keeps only the modules of {language}")
            model = adapters.with_languages(
                model if _pretrains(values) else adapters.speaking(model, language), [language], key
            )
        elif _pretrains(values):
            model = adapters.with_languages(model, list(dict.fromkeys([*known, language])), key)
        return adapters.speaking(model, language) if language else model


def for_training(config: Backbone, settings: Settings, dtype: str) -> Backbone:
    """Returns the configuration with the run's dropout, precision and rematerialisation."""
    options = settings.train
    if settings.values.get("fast"):
        options = fast.without_attention_dropout(options)
    config = config.with_dropout(options.dropout, options.attention_dropout)
    return dataclasses.replace(config, dtype=dtype, remat=options.remat)


def choose_trainable(values: Values, model: Model, head_only: bool, rows: np.ndarray | None) -> TrainableWeights:
    """Which weights train. With an adapter or LoRA, the encoder is frozen, except for a word table with new pieces."""
    paths = flatten_dict({"encoder": model.params["encoder"]}, sep="/")
    numbers = _layers(values, "freeze", 0, model.config.layers)
    modules = {f"layer_{number}" if number else "embeddings" for number in numbers}
    if 0 in numbers:
        modules |= {"relative", "relative_norm"}
    if model.config.layers in numbers:
        modules.add("final_norm")
    free = [] if head_only else [path for path in paths if path.split("/")[1] not in modules]

    rank, lora_kernels = values["lora.rank"] or 0, []
    if rank:
        lora_kernels = [path for path in free if tickets.is_kernel(path)]
    if is_modular(model.config) and values["model"] not in SIZES:
        if _pretrains(values):
            return _for_one_language(values, model, rows)
        parts = {LANGUAGE} if values["vocab.add"] is not None else {LANGUAGE, "embeddings"}
        free = [path for path in free if parts.isdisjoint(path.split("/"))]
    if rank or values["adapter.width"]:
        trained_modules = []
        if values["adapter.width"]:
            trained_modules.append(_adapter_name(values))
        if values["vocab.add"] is not None:
            trained_modules.append("words")
        free = [path for path in free if path.split("/")[2] in trained_modules]
    if values["vocab.add"] is not None and surgery.BY_PIECE[0] not in free:
        warn("the embeddings are frozen, so the new pieces keep their first values")
    return TrainableWeights(
        frozen=frozenset(paths) - set(free), rows=rows, lora_rank=rank, lora_kernels=frozenset(lora_kernels)
    )


def only(model: Model, is_trained: Callable[[str], bool], rows: np.ndarray | None = None) -> TrainableWeights:
    """Trains only the parameters, the head's included, whose paths are accepted."""
    return TrainableWeights(frozen=frozenset(filterfalse(is_trained, flatten_dict(model.params, sep="/"))), rows=rows)


def _for_one_language(values: Values, model: Model, rows: np.ndarray | None) -> TrainableWeights:
    own = f"/{LANGUAGE}/{transformer(model.config, 'language').language}/"
    new_pieces = surgery.BY_PIECE if values["vocab.add"] is not None else ()
    return only(model, lambda path: own in path or path in new_pieces, rows)


def _adapter_name(values: Values) -> str:
    return LANGUAGE if _pretrains(values) else TASK


def _redrawn(values: Values, layers: int) -> list[random_init.Part]:
    parts = []
    for text in re.split("[+,]", values["random_init"]) if values["random_init"] else ():
        place, _, name = (own.strip() for own in text.lower().partition(":"))
        numbers = [0] if place == "embeddings" else layer_numbers(place, "random_init", 1, layers)
        parts += [random_init.Part(number, name) for number in numbers]
    return parts


def dropped_layers(values: Values, layers: int) -> list[int]:
    if values["drop_layers"] or not values.get("fast"):
        return _layers(values, "drop_layers", 1, layers)
    if not (half := fast.upper_half(layers)):
        raise UserError(
            f"fast halves a model of {fast.DEEP} layers or more, and this one has {layers}; "
            "leave it out, or choose the layers with drop_layers"
        )
    return layer_numbers(half, "fast", 1, layers)


def _layers(values: Values, key: str, lowest: int, highest: int) -> list[int]:
    return layer_numbers(values[key], key, lowest, highest) if values[key] else []
