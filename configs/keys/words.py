"""The keys of the tasks that annotate words, when their preset lets the run choose a recipe."""

from glossax.configs.keys.key import BELOW_ONE, POSITIVE, Check, Key, between, one_of

PLAIN, FROZEN, UNFROZEN, LINEAR = "plain", "frozen", "unfrozen", "linear"

TREEBANK_TASKS = ("ud", "pos", "parse")

# Such a preset leaves these keys unset, and each recipe has its own values for them.
BY_RECIPE = (
    "auto.batch_size",
    "auto.epochs",
    "auto.min_steps",
    "data.max_length",
    "train.head_dropout",
    "train.head_learning_rate",
    "train.weight_decay",
)

WORDS = (
    Key(
        "head.recipe",
        str,
        None,
        "`frozen` trains a BiLSTM over word features, and `unfrozen` trains the encoder with it. "
        "`plain` fine-tunes the encoder under a linear layer, and `linear` is a CRF on hand-made features. "
        "Those two have no use for the next six keys.",
        check=one_of(FROZEN, UNFROZEN, PLAIN, LINEAR),
        if_unset="[chosen](recipes.md#which-recipe-a-run-takes)",
        none_unsets=True,
    ),
    Key(
        "head.features",
        str,
        None,
        "The [word features](recipes.md#the-frozen-recipe) to join.",
        if_unset="`layers+letters+words`, and `vectors` with `data.vectors`",
    ),
    Key(
        "head.pooling",
        str,
        None,
        "How `layers` makes a word's vector from those of its pieces; or `first`.",
        check=one_of("mean", "first"),
        if_unset="`mean`",
    ),
    Key(
        "head.width",
        int,
        None,
        "The width of the BiLSTM, half of it from each direction.",
        check=Check(lambda value: 2 <= value <= 4096 and value % 2 == 0, "an even number from 2 to 4096"),
        if_unset="512",
    ),
    Key(
        "head.members",
        int,
        None,
        "How many heads train side by side, to predict as an ensemble.",
        check=between(1, 32),
        if_unset="[chosen](recipes.md#length-and-ensemble)",
    ),
    Key("head.smoothing", float, 0.03, "Label smoothing.", check=BELOW_ONE),
    Key(
        "head.exchange",
        float,
        0.3,
        "The share of subtrees that training replaces by similar ones from other sentences, if the encoder is frozen.",
        check=between(0, 1),
        only_for=("ud", "parse"),
    ),
    Key(
        "segmenter.train",
        bool,
        True,
        "Also train a [segmenter](running-text.md) for running text, and store it in the model.",
        only_for=TREEBANK_TASKS,
    ),
    Key(
        "segmenter.steps",
        int,
        None,
        "The length of that training, whatever the length of the run.",
        check=POSITIVE,
        if_unset="by the size of the data",
        only_for=TREEBANK_TASKS,
    ),
    Key("auto.plain_epochs", float, 10.0, "`auto.epochs` under the recipe `plain`.", check=POSITIVE),
)
