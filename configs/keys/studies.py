"""The keys that `study` and `adapt` have besides those of a run."""

from glossax.configs.keys.key import POSITIVE, SHARE, Check, Key, Kind, between, one_of

CROSS_LINGUAL = ("transfer", "random_init", "benchmark")  # the kinds of study that have targets
_KINDS = ("grid", *CROSS_LINGUAL, "checkpoints", "probe", "tickets", "typology")

STUDY = (
    Key(
        "study",
        str,
        None,
        "The kind of study. Set by the preset.",
        check=Check(lambda value: value in _KINDS, "as its preset has it"),
    ),
    Key("seeds", int, 1, "How many seeds, counting from `seed`.", check=POSITIVE),
    Key("keep_weights", bool, False, "Keep each cell's model and checkpoints."),
    Key(
        "data.language",
        str,
        None,
        "The language of `data.train`.",
        if_unset="from the file's name",
        only_for=CROSS_LINGUAL,
    ),
    Key(
        "data.parallel",
        str,
        None,
        "That language's side of a parallel corpus. It turns CKA on.",
        kind=Kind.DATA,
        only_for=CROSS_LINGUAL,
    ),
    Key(
        "limit",
        int,
        None,
        "Use only this many examples of each target or text.",
        check=POSITIVE,
        only_for=(*CROSS_LINGUAL, "typology"),
    ),
    Key(
        "similarity.kernel",
        str,
        "linear",
        "The kernel of CKA; or `rbf`.",
        check=one_of("linear", "rbf"),
        only_for=CROSS_LINGUAL,
    ),
    Key("similarity.limit", int, 1000, "The most sentences that CKA compares.", only_for=CROSS_LINGUAL),
    Key(
        "layers",
        str,
        None,
        "The groups of layers, or the hidden states, with commas between.",
        only_for=("random_init", "probe"),
    ),
    Key(
        "steps",
        str,
        None,
        "Steps to fine-tune from, with commas between.",
        if_unset="0 and every kept step",
        only_for=("checkpoints",),
    ),
    Key("held_out", str, None, "Text to measure perplexity on.", kind=Kind.DATA, only_for=("checkpoints",)),
    Key(
        "suite", str, None, "A [folder of tasks and languages](benchmark.md).", kind=Kind.DATA, only_for=("benchmark",)
    ),
    Key("source", str, "en", "The language to train on.", only_for=("benchmark",)),
    Key("speakers", str, None, "A table of languages' numbers of speakers.", kind=Kind.DATA, only_for=("benchmark",)),
    Key("wals", str, None, "The folder of WALS's CLDF tables.", kind=Kind.DATA, only_for=("benchmark", "typology")),
    Key(
        "texts",
        str,
        None,
        "[Text or a treebank](typology.md) in each language.",
        kind=Kind.DATA,
        only_for=("typology",),
    ),
    Key(
        "features", str, "81A,83A,85A,87A", "The features of WALS to probe.", may_be_unset=True, only_for=("typology",)
    ),
    Key(
        "morphology", str, "Number,Case", "The treebanks' features to probe.", may_be_unset=True, only_for=("typology",)
    ),
    Key("target", str, None, "The texts or languages for which to rank the others as sources.", only_for=("typology",)),
    Key("rounds", int, 5, "How many times to prune.", check=between(1, 100), only_for=("tickets",)),
    Key(
        "share",
        float,
        0.1,
        "The share of the remaining weights that a round removes.",
        check=SHARE,
        only_for=("tickets",),
    ),
)

SOURCES = (
    Key("sources.NAME.task", str, None, "The presets that this set is for.", if_unset="`task`"),
    Key("sources.NAME.train", str, None, "As `data.train`.", kind=Kind.SPLIT),
    Key("sources.NAME.dev", str, None, "As `data.dev`.", kind=Kind.SPLIT),
    Key("sources.NAME.test", str, None, "As `data.test`.", kind=Kind.SPLIT),
    Key("sources.NAME.columns", str, None, "As `data.columns`."),
    Key("sources.NAME.language", str, None, "As `data.language`."),
    Key("sources.NAME.parallel", str, None, "As `data.parallel`.", kind=Kind.DATA),
)

TARGETS = (
    Key("targets.NAME.task", str, None, "The task whose format this set has.", if_unset="any"),
    Key("targets.NAME.test", str, None, "The data to score.", kind=Kind.SPLIT),
    Key("targets.NAME.columns", str, None, "As `data.columns`."),
    Key("targets.NAME.language", str, None, "As `data.language`."),
    Key(
        "targets.NAME.parallel",
        str,
        None,
        "This language's side of the parallel corpus.",
        kind=Kind.DATA,
        if_unset="its test file, if that is parallel",
    ),
    Key(
        "targets.NAME.translated_train",
        str,
        None,
        "`data.train` in this language, for [translate-train](translations.md#translate-train-and-translate-test).",
        kind=Kind.DATA,
    ),
    Key("targets.NAME.translated_test", str, None, "This set in the source's language.", kind=Kind.DATA),
    Key(
        "targets.NAME.lexicon",
        str,
        None,
        "A dictionary into this language, to translate word by word where either is unset.",
        kind=Kind.DATA,
    ),
)

_RAW = Key("data.raw", str, None, "Text in the language.", kind=Kind.DATA)

DISTILL = (
    Key("teacher", str, None, "A fine-tuned model. `task` names its head, if it has several.", kind=Kind.MODEL),
    _RAW,
    Key("data.max_raw_words", int, 300_000, "Take a sample of more raw text than this.", check=POSITIVE),
    Key(
        "temperature",
        float,
        None,
        "How much the teacher's probabilities are softened. With 0, the student learns its decisions alone. "
        "By default it is 2, or 0 for self-training.",
        check=between(0, 100),
    ),
)

ADAPT = (
    _RAW,
    Key("hours", float, 3.0, "The most time that it may take.", check=POSITIVE),
    Key("compare", bool, False, "Also run the full comparison."),
    Key(
        "translations.source",
        str,
        None,
        "Sentences in another language, to [project annotation from](adapting.md#with-no-annotation).",
        kind=Kind.DATA,
    ),
    Key("translations.target", str, None, "Their translations, in as many files.", kind=Kind.DATA),
    Key("translations.model", str, None, "A model that annotates the source.", kind=Kind.MODEL),
    Key("translations.train", str, None, "Annotated data to train such a model on.", kind=Kind.DATA),
)
