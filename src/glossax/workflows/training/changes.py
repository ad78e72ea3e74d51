"""What a run changes in its source model before the first step, and which of the weights it then trains."""

import dataclasses
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from flax.traverse_util import flatten_dict
from jax import Array
from ml_collections import ConfigDict

from glossax.analysis import random_init
from glossax.configs import keys
from glossax.messages import UserError, note, plural, warn
from glossax.models import huggingface
from glossax.models.config import EncoderConfig
from glossax.models.editing import adapters, pruning, surgery
from glossax.models.editing.pruning import Units
from glossax.models.model import CAMEMBERT, NO_ENCODER, SIZES, Model
from glossax.models.portable import MLM
from glossax.storage import cache
from glossax.storage.cache import Cache
from glossax.tasks.registry import find_task
from glossax.tasks.task import TrainingScope
from glossax.text.scripts import transliteration
from glossax.text.scripts.transliteration import Transliteration
from glossax.text.subwords import resizing, vocabulary
from glossax.text.subwords.resizing import Resized
from glossax.text.subwords.tokenizer import Tokenizer
from glossax.train.trainable import TrainableWeights
from glossax.workflows import model_sources
from glossax.workflows.data import inspection
from glossax.workflows.model_sources import Source
from glossax.workflows.settings import Settings, Values, layer_numbers, preset, read_settings, section_of
from glossax.workflows.training import fast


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
    for key in given:
        if key.needs_trainable_encoder and _freezes_encoder(values):
            raise UserError(f"{key.name} is for an encoder that trains, and under this head all of it is frozen")
    if layers is None:
        return

    redrawn, dropped = _layers(values, "random_init", 1, layers), _dropped(values, layers)
    if (remaining := layers - len(dropped)) == 0 < layers:
        raise UserError("drop_layers must leave a layer")
    if both := set(redrawn) & set(dropped):
        cause = "drop_layers" if values["drop_layers"] else "fast"
        raise UserError(f"random_init would draw layer {min(both)} afresh, but {cause} removes it")
    _layers(values, "freeze", 0, remaining)
    for key in given:
        if key.picks_hidden_state:
            layer_numbers(str(values[key.name]), key.name, 0, remaining)


def check_row_length(row_length: int, config: EncoderConfig) -> None:
    if row_length > config.max_length:
        raise UserError(f"data.max_length is {row_length}, but the model has only {config.max_length} positions")


def _freezes_encoder(values: Values) -> bool:
    if values["task"] == MLM:
        return False
    return find_task(values["task"]).but(options=section_of(values, "head")).trains == TrainingScope.HEAD


class Start(NamedTuple):
    source: Source | None  # none for a new model
    tokenizer: Tokenizer | None  # none if one has to be learned


def find_start(settings: Settings) -> Start:
    if settings.model == NO_ENCODER:
        return Start(None, Tokenizer.from_pieces([]))
    if (size := settings.model) in SIZES:
        if Path(size, huggingface.CONFIG).is_file() and size != preset(settings.values["preset"]).model:
            raise UserError(
                f"model={size} is both a size, for random weights, and a folder here. "
                f"For the folder, write ./{size}; for the size, rename the folder or run from another place"
            )
        return Start(None, model_sources.find_tokenizer(settings.tokenizer) if settings.tokenizer else None)
    source = model_sources.find_model(settings.model)
    return Start(source, Tokenizer.load(source.folder))


class TokenizerText(NamedTuple):
    """The text that a tokenizer is trained on."""

    lines: Iterable[str]
    cached_at: tuple[Cache, str] | None = None  # the cache for the new tokenizer, and the text's key in it


@dataclasses.dataclass
class Changes:
    """Applies the config's changes. Call `tokenizer` first; `model` then makes the weights agree with its result."""

    settings: Settings
    script: Transliteration | None = None
    importance: Units | None = None  # once it is known, `model` prunes
    _resizings: list[Resized] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        if scheme := self.settings.values["transliteration"]:
            self.script = transliteration.find(scheme)

    def tokenizer(self, given: Tokenizer | None, tokenizer_text: TokenizerText) -> Tokenizer:
        """The source's tokenizer, or a new one if none is given, with the changes applied."""
        settings, script, text = self.settings, self.script, tokenizer_text.lines
        given = given or self._learn(tokenizer_text)
        if script and given.script and given.script.rules != script.rules:
            warn(f"the model was trained on the transliteration {given.script.name}, which {script.name} now replaces")
        tokenizer = given.transliterating(script) if script else given

        add, trim = settings.values["vocab.add"], settings.values["vocab.trim"]
        if add is None and not trim:
            return tokenizer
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

    def model(self, model: Model, tokenizer: Tokenizer, key: Array) -> Model:
        values, layers = self.settings.values, model.config.layers
        redrawn = random_init.redraw(
            model.config, model.params["encoder"], _layers(values, "random_init", 1, layers), jax.random.fold_in(key, 1)
        )
        model = dataclasses.replace(model, params=model.params | {"encoder": jax.device_get(redrawn)})
        dropped = _dropped(values, layers)
        if values.get("fast"):
            note(f"fast: keeping {layers - len(dropped)} of {plural(layers, 'layer')}, at twice the learning rates")
        if dropped:
            if model.config.modern and 1 in dropped:
                raise UserError("drop_layers: the first layer of ModernBERT is unlike the others, and has to stay")
            model = surgery.without_layers(model, dropped)
        for resized in self._resizings:
            model = surgery.with_vocabulary(model, resized, self.settings.seed)
        if width := values["adapter.width"]:
            model = adapters.add(model, _adapter_name(values), width, jax.random.fold_in(key, 2))
        if self.importance:
            model = pruning.pruned(model, self.importance, values["prune"])
        return dataclasses.replace(model, tokenizer=tokenizer)


def for_training(config: EncoderConfig, settings: Settings, dtype: str) -> EncoderConfig:
    """Returns the configuration with the run's dropout, precision and rematerialisation."""
    options = settings.train
    if settings.values.get("fast"):
        options = fast.without_attention_dropout(options)
    if options.dropout is not None:
        config = dataclasses.replace(config, dropout=options.dropout, attention_dropout=options.dropout)
        if config.modern:
            modern = dataclasses.replace(config.modern, embedding_dropout=options.dropout)
            config = dataclasses.replace(config, modern=modern)
    if options.attention_dropout is not None:
        config = dataclasses.replace(config, attention_dropout=options.attention_dropout)
    return dataclasses.replace(config, dtype=dtype, remat=options.remat)


def choose_trainable(values: Values, model: Model, head_only: bool, rows: np.ndarray | None) -> TrainableWeights:
    """Which weights train. With an adapter or LoRA, the encoder is frozen, except for a word table with new pieces."""
    paths = flatten_dict({"encoder": model.params["encoder"]}, sep="/")
    numbers = _layers(values, "freeze", 0, model.config.layers)
    modules = {f"layer_{number}" if number else "embeddings" for number in numbers}
    if model.config.layers in numbers:
        modules.add("final_norm")
    free = [] if head_only else [path for path in paths if path.split("/")[1] not in modules]

    rank, lora_kernels = values["lora.rank"] or 0, []
    if rank:
        lora_kernels = [path for path in free if re.search(r"(attention/\w+|mlp_\w+)/kernel$", path)]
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


def _adapter_name(values: Values) -> str:
    return adapters.LANGUAGE if values["task"] == MLM else adapters.TASK


def _dropped(values: Values, layers: int) -> list[int]:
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
