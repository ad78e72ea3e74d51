"""What a run changes in its source model and tokenizer before the first step."""

import dataclasses
import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax
from jax import Array

from glossax.analysis import random_init
from glossax.messages import UserError, note, plural, warn
from glossax.models.backbone import Backbone
from glossax.models.config import is_modular, languages_of, transformer
from glossax.models.editing import adapters, pruning, surgery
from glossax.models.editing.pruning import Units
from glossax.models.families import FAMILIES
from glossax.models.model import SIZES, Model
from glossax.storage import cache
from glossax.storage.cache import Cache
from glossax.text.inputs.inputs import Inputs
from glossax.text.scripts import transliteration
from glossax.text.scripts.transliteration import Transliteration
from glossax.text.subwords import resizing, vocabulary
from glossax.text.subwords.resizing import Resized
from glossax.text.subwords.tokenizer import Tokenizer, subwords
from glossax.workflows.data import inspection
from glossax.workflows.settings import Settings
from glossax.workflows.training import fast
from glossax.workflows.training.start import parts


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
        if afresh := parts.redrawn(values, layers):
            config = transformer(model.config, "random_init")
            redrawn = random_init.redraw(config, model.params["encoder"], afresh, jax.random.fold_in(key, 1))
            model = dataclasses.replace(model, params=model.params | {"encoder": jax.device_get(redrawn)})
        dropped = parts.dropped_layers(values, layers)
        if values.get("fast"):
            note(f"fast: keeping {layers - len(dropped)} of {plural(layers, 'layer')}, at twice the learning rates")
        if dropped:
            if 1 in dropped and not transformer(model.config, "drop_layers").block.norms_first_input:
                raise UserError("drop_layers: the first layer of ModernBERT is unlike the others, and has to stay")
            model = surgery.without_layers(model, dropped)
        for resized in self._resizings:
            model = surgery.with_vocabulary(model, resized, self.settings.seed)
        if width := values["adapter.width"]:
            model = adapters.add(model, parts.adapter_name(values), width, jax.random.fold_in(key, 2))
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
        if known and not (values["language"] or (language and (len(known) == 1 or not parts.pretrains(values)))):
            raise UserError(
                f"{values['model']} has modules for {', '.join(known)}; choose one, or a new one, as language"
            )
        if not known:
            model = adapters.with_languages(model, self.languages or [language or "all"], key)
        elif self._resizings:
            note(f"the vocabulary changes, so the model keeps only the modules of {language}")
            model = adapters.with_languages(
                model if parts.pretrains(values) else adapters.speaking(model, language), [language], key
            )
        elif parts.pretrains(values):
            model = adapters.with_languages(model, list(dict.fromkeys([*known, language])), key)
        return adapters.speaking(model, language) if language else model


def for_training(config: Backbone, settings: Settings, dtype: str) -> Backbone:
    """Returns the configuration with the run's dropout, precision and rematerialisation."""
    options = settings.train
    if settings.values.get("fast"):
        options = fast.without_attention_dropout(options)
    config = config.with_dropout(options.dropout, options.attention_dropout)
    return dataclasses.replace(config, dtype=dtype, remat=options.remat)
