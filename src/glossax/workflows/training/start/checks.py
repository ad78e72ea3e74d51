"""Refuses the keys and tasks that do not suit a run's model, before any weights are loaded."""

from ml_collections import ConfigDict

from glossax.configs import keys
from glossax.messages import UserError
from glossax.models.backbone import Backbone
from glossax.models.config import EncoderConfig, is_modular
from glossax.models.families import FAMILIES
from glossax.models.model import CAMEMBERT, MLM, NO_ENCODER, SIZES
from glossax.tasks.pretraining.registry import OBJECTIVES, find_objective
from glossax.tasks.registry import find_task, task_names
from glossax.tasks.task import TrainingScope
from glossax.text.inputs.pixels import Pixels
from glossax.workflows.settings import Settings, Values, layer_numbers, names, read_settings, section_of
from glossax.workflows.training.start import parts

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

    redrawn, dropped = [part.layer for part in parts.redrawn(values, layers)], parts.dropped_layers(values, layers)
    if (remaining := layers - len(dropped)) == 0 < layers:
        raise UserError("drop_layers must leave a layer")
    if both := set(redrawn) & set(dropped):
        cause = "drop_layers" if values["drop_layers"] else "fast"
        raise UserError(f"random_init would draw layer {min(both)} afresh, but {cause} removes it")
    parts.layers_named(values, "freeze", 0, remaining)
    for key in given:
        if key.picks_hidden_state:
            layer_numbers(str(values[key.name]), key.name, 0, remaining)


def check_row_length(row_length: int, config: Backbone) -> None:
    if row_length > config.max_length:
        raise UserError(f"data.max_length is {row_length}, but the model has only {config.max_length} positions")


def _freezes_encoder(values: Values) -> bool:
    if parts.pretrains(values):
        return False
    task = find_task(values["task"]).but(options=section_of(values, "head"))
    return task.trains == TrainingScope.HEAD or bool(task.only_trains)


def check_backbone(values: Values, config: Backbone) -> None:
    """Refuse a task or a key that the model's family cannot do. It needs no weights."""
    name = values["architecture"] if values["model"] in SIZES else values["model"]
    if parts.pretrains(values):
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
        "adapter.width": is_transformer and not (is_modular(config) and parts.pretrains(values)),
        "adapter.invertible": values["task"] == MLM,
        "prune": isinstance(config, EncoderConfig) and config.may_prune,
        "language": is_modular(config),
        "vocab.font": config.piece_shape == Pixels.piece_shape,
    }
    for key, is_allowed in allowed.items():
        if values.get(key) not in (None, "") and values[key] is not False and not is_allowed:
            raise UserError(f"the key {key} is not for {name}, {config.noun} of that family")
