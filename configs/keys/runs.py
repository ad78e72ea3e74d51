"""The keys of every run, apart from those of the training loop."""

from glossax.configs.keys.key import (
    NOT_NEGATIVE,
    POSITIVE,
    Affects,
    Key,
    Kind,
    between,
)

MBERT = "google-bert/bert-base-multilingual-cased"
XLMR = "FacebookAI/xlm-roberta-base"

_CHOOSING = "[chooses](#what-a-run-chooses)"

RUN = (
    Key("preset", str, None, "Set by the preset.", affects=Affects.NOTHING, none_unsets=True),
    Key("task", str, None, "Set by the preset."),
    Key(
        "model",
        str,
        MBERT,
        "A model source.",
        kind=Kind.MODEL,
        affects=Affects.INITIAL_MODEL,
        if_unset="[chosen](recipes.md#the-encoder)",
    ),
    Key(
        "tokenizer",
        str,
        None,
        "For a new model: a source to take the tokenizer from. Otherwise one is trained on `data.train`.",
        kind=Kind.MODEL,
        affects=Affects.INITIAL_MODEL,
        needs_new_model=True,
    ),
    Key(
        "architecture",
        str,
        None,
        "The [family](families.md) of a new model. Unset, it follows from the size and the objective.",
        affects=Affects.INITIAL_MODEL,
        needs_new_model=True,
    ),
    Key(
        "seed",
        int,
        0,
        "Decides new weights, data order, samples, masking and dropout.",
        check=between(0, 2**32 - 1),
        shared_with_tuning=True,
    ),
    Key("data.train", str, None, "A data source. Required.", kind=Kind.SPLIT),
    Key(
        "data.dev",
        str,
        None,
        "Chooses the best model. Unset, part of `data.train` is [held out](runs.md#dev-data-and-shared-examples). "
        "`none` trains on everything and keeps the last model.",
        kind=Kind.SPLIT,
    ),
    Key("data.test", str, None, "Scored once, with the best model.", kind=Kind.SPLIT),
    Key(
        "data.group_copies",
        bool,
        True,
        "Keep copies of a text on one side when data is held out or cut into folds. False also leaves a folder's dev, "
        "test and README files in the text for pretraining, as release 0.1.0 did.",
    ),
    Key("data.max_length", int, 128, "Pieces in a row, or words if the encoder is frozen.", check=between(8, 8192)),
    Key("auto.batch_size", int, 4, f"The fewest rows in a step of a run that {_CHOOSING} them.", check=POSITIVE),
    Key("auto.epochs", float, 10.0, f"The epochs of a run that {_CHOOSING} its length.", check=POSITIVE),
    Key("auto.min_steps", int, 100, f"The fewest steps of a run that {_CHOOSING} its length.", check=NOT_NEGATIVE),
    Key(
        "auto.learning_rate",
        float,
        1.2e-4,
        f"The rate that a run {_CHOOSING} for 12 layers of width 768.",
        check=NOT_NEGATIVE,
    ),
    Key(
        "mesh.fsdp",
        int,
        1,
        "Devices that share the parameters and the optimiser's state.",
        check=POSITIVE,
        affects=Affects.NOTHING,
        shared_with_tuning=True,
    ),
    Key(
        "mesh.tensor",
        int,
        1,
        "Devices that share each layer's products. The remaining devices are data-parallel.",
        check=POSITIVE,
        affects=Affects.NOTHING,
        shared_with_tuning=True,
    ),
)
