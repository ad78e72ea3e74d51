"""Chooses the recipe of a word task, and the keys that follow from it, by the config, the data and the device."""

from collections.abc import Sequence
from typing import NamedTuple

from glossax.configs import keys
from glossax.configs.keys.words import FROZEN, LINEAR, PLAIN, UNFROZEN
from glossax.devices import hardware
from glossax.messages import UserError, note, plural
from glossax.models import huggingface
from glossax.models.backbone import Backbone
from glossax.models.model import NO_ENCODER, SIZES, HeadInfo
from glossax.tasks.features import given_tags, layers, static
from glossax.tasks.features.joined import feature_names
from glossax.tasks.words import WordTask
from glossax.workflows.settings import Values, preset_values
from glossax.workflows.training.datasets import Dataset, joined
from glossax.workflows.training.start import finding

KEY = "head.recipe"

VALUES: dict[str, Values] = {
    PLAIN: {
        "auto.min_steps": 100,
        "data.max_length": 128,
        "auto.batch_size": 4,
        "train.head_dropout": 0.2,
        "train.head_learning_rate": 1.5e-3,
        "train.weight_decay": 0.01,
    },
    FROZEN: {
        "auto.epochs": 100.0,
        "auto.min_steps": 400,
        "data.max_length": 64,
        "auto.batch_size": 8,
        "train.head_dropout": 0.36,
        "train.head_learning_rate": 8e-3,
        "train.weight_decay": 0.3,
        "train.learning_rate": 0.0,
    },
    UNFROZEN: {
        "auto.epochs": 20.0,
        "auto.min_steps": 400,
        "data.max_length": 128,
        "auto.batch_size": 4,
        "train.head_dropout": 0.33,
        "train.head_learning_rate": 2e-3,
        "train.weight_decay": 0.01,
    },
}

# What `frozen` and `unfrozen` put between the encoder and the task's own layers.
NETWORK: Values = {
    "head.features": "layers+letters+words",
    "head.pooling": "mean",
    "head.width": 512,
    "head.members": 1,
}

# The words that all members of an ensemble read in training, by the precision that a CPU computes in.
CPU_WORDS = {"float32": 3_700_000, "bfloat16": 7_400_000}
_ACCELERATOR_WORDS = 100_000_000
MOST_MEMBERS = 5
_FEWEST_EPOCHS = 20
_MEMBER_EPOCHS = 60  # a further member gains more than epochs beyond these

# With more words in an epoch, the weight decay is lower, so that the weights last as many epochs.
_WORDS_AT_FULL_DECAY = 25_000

# A model that trains on gets this share of the usual epochs, and at least so many. It is to keep what it knows.
_SHARE_TO_TRAIN_ON, _FEWEST_TO_TRAIN_ON = 0.3, 10
_TO_TRAIN_ON: Values = {"train.head_learning_rate": 3e-3, "train.weight_decay": 0.01}

# A run holds the frozen encoder's vectors twice, beside the model, and has to fit in 8 GB.
_MOST_VECTOR_BYTES = 1.5e9

_LINEAR_TASKS = ("pos", "ner", "tag")

# Keys that set how the encoder trains, besides those that are declared to need a trainable one.
_ENCODER_KEYS = ("train.learning_rate", "train.dropout", "train.attention_dropout", "train.remat")


class Facts(NamedTuple):
    """What the choice depends on, besides the config."""

    words: int  # in an epoch
    vector_bytes: int  # of the frozen encoder's vectors for the training and dev data
    head_count: int
    has_decoder: bool
    earlier: HeadInfo | None  # the source model's head for this task, if the run continues it
    is_known: bool  # whether that head has learned data like this

    @classmethod
    def of(cls, values: Values, sets: Sequence[Dataset]) -> "Facts":
        task, model = sets[0].declared.reader, values["model"]
        assert isinstance(task, WordTask)
        word_bytes, earlier = 0, None
        if model not in (*SIZES, NO_ENCODER):
            source = finding.find_source(values)
            config = huggingface.load_config(source.folder)
            word_bytes = _word_bytes(config) if config.layers else 0
            if values["grow_head"]:
                earlier = next((head for head in source.heads.values() if head.task == task.name), None)

        def words(data: Dataset, examples: Sequence[object]) -> int:
            return sum(len(data.declared.reader.text(example).split()) for example in examples)

        return cls(
            words=round(sum(data.declared.weight * words(data, data.train) for data in sets)),
            vector_bytes=word_bytes * sum(words(data, data.train + joined(data.dev)) for data in sets),
            head_count=len({data.declared.head for data in sets}),
            has_decoder=task.has_decoder,
            earlier=earlier,
            is_known=earlier is not None and task.is_known_to(earlier, sets[0].train),
        )


def most_frozen_words(encoder: Backbone) -> int:
    """How many words a run can hold the vectors of."""
    return int(_MOST_VECTOR_BYTES / _word_bytes(encoder))


def members_for(epochs: float) -> int:
    """The size of the ensemble that makes the most of so many epochs for all its members together."""
    return min(max(int(epochs // _MEMBER_EPOCHS), 1), MOST_MEMBERS)


def words_read(values: Values, facts: Facts, epoch_words: int) -> float:
    """How many words all members of a frozen run read in training, if an epoch has so many."""
    chosen = _ensemble(values, VALUES[FROZEN] | NETWORK, facts._replace(words=epoch_words), _FEWEST_EPOCHS)
    epochs = values["train.epochs"] or values["auto.epochs"] or chosen["auto.epochs"]
    return float(epoch_words * epochs * (values["head.members"] or chosen["head.members"]))


def _word_bytes(encoder: Backbone) -> int:
    return 2 * len(layers.groups(encoder.layers)) * encoder.width


def needs_no_encoder(values: Values) -> bool:
    """Whether the config asks for a head that would not read one."""
    features = values.get("head.features")
    return values.get(KEY) == LINEAR or bool(features and layers.NAME not in feature_names(features))


def choose(values: Values, facts: Facts, fewest_epochs: int = _FEWEST_EPOCHS) -> Values:
    """Returns the recipe, and its values for the keys that are unset. Says what it chose."""
    recipe, reason = (values[KEY], "") if values[KEY] else _recipe(values, facts)
    _check(values, recipe, facts)
    chosen = {KEY: recipe, **VALUES[PLAIN if recipe == LINEAR else recipe]}
    if recipe in (PLAIN, LINEAR):
        chosen["auto.epochs"] = values["auto.plain_epochs"]
        if reason:
            note(f"recipe: {PLAIN}, since {reason}")
    else:
        chosen |= NETWORK | _earlier_network(facts)
        usual = chosen["head.features"]
        if values.get("data.vectors") and static.NAME not in feature_names(usual):
            usual += f"+{static.NAME}"
        names = feature_names(values["head.features"] or usual)
        _check_features(values, recipe, names, facts)
        if recipe == FROZEN:
            chosen |= _ensemble(values, chosen, facts, fewest_epochs)
            decay = chosen["train.weight_decay"] * min(_WORDS_AT_FULL_DECAY / facts.words, 1)
            chosen |= _TO_TRAIN_ON if facts.is_known else {"train.weight_decay": float(f"{decay:.2g}")}
        if facts.is_known and _earlier_network(facts):
            chosen["auto.epochs"] = float(max(round(_SHARE_TO_TRAIN_ON * chosen["auto.epochs"]), _FEWEST_TO_TRAIN_ON))
        chosen["head.features"] = usual
        members = plural(values["head.members"] or chosen["head.members"], "BiLSTM")
        read = [name for name in names if name != layers.NAME or values["model"] != NO_ENCODER]
        note(f"recipe: {recipe}, with {members} over the word features {', '.join(read)}")
    return {key: value for key, value in chosen.items() if values[key] is None}


def _recipe(values: Values, facts: Facts) -> tuple[str, str]:
    """Returns the recipe, and for `plain` the reason why."""
    if values.get("head.lstm"):
        return PLAIN, ""
    with_encoder = UNFROZEN if _given_network_keys(values) or _earlier_network(facts) else PLAIN
    if given := _given_encoder_keys(values):
        return with_encoder, f"{given[0]} is for an encoder that trains"
    if values["model"] in SIZES or values["random_init"] or values["vocab.add"] is not None:
        return with_encoder, "the encoder has new weights to learn"
    if facts.head_count > 1:
        return with_encoder, "several heads share the encoder"
    if facts.earlier and not facts.earlier.options.get("lstm") and not _given_network_keys(values):
        return facts.earlier.options.get("recipe") or PLAIN, "the model's own head has that recipe"
    if facts.vector_bytes > _MOST_VECTOR_BYTES:
        return with_encoder, "the frozen encoder's vectors for so much data would not fit in memory"
    return FROZEN, ""


def _check(values: Values, recipe: str, facts: Facts) -> None:
    given = [key for key in _given_network_keys(values) if key != "data.vectors" or not values.get("head.lstm")]
    if recipe in (PLAIN, LINEAR) and given:
        raise UserError(f"{given[0]} is for the recipes {FROZEN} and {UNFROZEN}, but {KEY} is {recipe}")
    if recipe == LINEAR:
        if values["task"] not in _LINEAR_TASKS:
            raise UserError(f"the recipe {LINEAR} is for the tasks {', '.join(_LINEAR_TASKS)}")
        if values["model"] != NO_ENCODER:
            raise UserError(f"the recipe {LINEAR} starts from no model; leave out model, and give it all the data")
        if given := [key for key in ("head.crf", "head.lstm") if values.get(key)] + _given_encoder_keys(values):
            raise UserError(f"{given[0]} is for a network, and the recipe {LINEAR} has none")
    if recipe != PLAIN and values.get("head.lstm"):
        raise UserError(f"head.lstm is the thesis's BiLSTM, and the recipe {recipe} has its own; give only one")
    if recipe == FROZEN and (given := _given_encoder_keys(values)):
        raise UserError(f"{given[0]} is for an encoder that trains, and the recipe {FROZEN} freezes it")
    if (values["head.members"] or 1) > 1 and not facts.has_decoder:
        raise UserError(f"head.members must be 1, since the task {values['task']} does not implement decode")


def _check_features(values: Values, recipe: str, names: Sequence[str], facts: Facts) -> None:
    has_vectors = values.get("data.vectors") or (facts.earlier and static.TABLE in facts.earlier.tables)
    if static.NAME in names and not has_vectors:
        raise UserError(f"the word feature {static.NAME} needs data.vectors")
    if values.get("data.vectors") and static.NAME not in names:
        raise UserError(f"data.vectors would go unused; add {static.NAME} to head.features")
    if given_tags.NAME in names and (len(names) > 1 or values["task"] != "parse" or recipe != FROZEN):
        raise UserError(
            f"the word feature {given_tags.NAME} is for `parse` with the recipe {FROZEN}, and joins no other"
        )


def _given_encoder_keys(values: Values) -> list[str]:
    declared = [key.name for key in keys.ALL if key.needs_trainable_encoder]
    return [name for name in (*declared, *_ENCODER_KEYS) if values.get(name)]


def _given_network_keys(values: Values) -> list[str]:
    usual = preset_values(values["preset"])
    names = ["data.vectors", *(key.name for key in keys.WORDS if key.name.startswith("head.") and key.name != KEY)]
    return [name for name in names if name in values and values[name] != usual[name]]


def _earlier_network(facts: Facts) -> Values:
    """The keys that give a head the same network as the one that it continues, if that joins word features."""
    options = facts.earlier.options if facts.earlier else {}
    if options.get("recipe") not in (FROZEN, UNFROZEN):
        return {}
    return {key: options[key.removeprefix("head.")] for key in NETWORK}


def _ensemble(values: Values, chosen: Values, facts: Facts, fewest_epochs: int) -> Values:
    """Divides the device's budget between members and epochs."""
    width = values["head.width"] or chosen["head.width"]
    budget = _ACCELERATOR_WORDS if hardware.is_accelerator() else CPU_WORDS[hardware.training_dtype(width)]
    passes = budget // facts.words
    members = members_for(passes) if facts.has_decoder else 1
    members = _earlier_network(facts).get("head.members", members)
    epochs = min(max(passes // (values["head.members"] or members), fewest_epochs), chosen["auto.epochs"])
    return {"auto.epochs": float(epochs), "head.members": members}
