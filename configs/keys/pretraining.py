"""The keys of a new tokenizer, and those that only `pretrain` has."""

from glossax.configs.keys.key import (
    NOT_NEGATIVE,
    POSITIVE,
    SHARE,
    Affects,
    Key,
    Kind,
    between,
    one_of,
)

TOKENIZER = (
    Key(
        "vocab.size",
        int,
        4000,
        "Pieces. A text too small for them gives fewer, with a warning.",
        check=POSITIVE,
        affects=Affects.INITIAL_MODEL,
    ),
    Key(
        "vocab.algorithm",
        str,
        "bpe",
        "Or `unigram`, `wordpiece`, `byte_bpe`, or `bytes` for a piece for each byte.",
        check=one_of("bpe", "unigram", "wordpiece", "byte_bpe", "bytes"),
        affects=Affects.INITIAL_MODEL,
    ),
    Key(
        "vocab.byte_fallback",
        bool,
        False,
        "With `bpe` or `unigram`, spell a character that has no piece by its bytes.",
        affects=Affects.INITIAL_MODEL,
    ),
    Key(
        "vocab.font",
        str,
        None,
        "For a new model of pixels: a TrueType or OpenType file. The model stores it.",
        kind=Kind.DATA,
        affects=Affects.INITIAL_MODEL,
        needs_new_model=True,
        if_unset="DejaVu Sans",
    ),
    Key(
        "vocab.coverage",
        float,
        1.0,
        "The share of the text's characters that must have a piece.",
        check=between(0.98, 1),
        affects=Affects.INITIAL_MODEL,
    ),
    Key(
        "vocab.sample_lines",
        int,
        1_000_000,
        "The tokenizer is trained on a random sample of this many lines.",
        check=POSITIVE,
        affects=Affects.INITIAL_MODEL,
    ),
)

PRETRAINING = (
    Key(
        "data.max_bytes",
        int,
        None,
        "Train on a random sample of documents with at most this much text.",
        check=POSITIVE,
    ),
    Key(
        "data.columns",
        str,
        None,
        "The column that has the text, if a file is a table.",
        if_unset="[recognised](formats.md#raw-text)",
    ),
    Key(
        "data.cache",
        str,
        None,
        "A folder or bucket for the [tokenised text](scaling.md#large-corpora).",
        kind=Kind.FOLDER,
        affects=Affects.NOTHING,
        if_unset="the cache",
    ),
    Key(
        "data.exponent",
        float,
        None,
        "Balance [several corpora](methods.md#several-languages), from 0 to 1.",
        check=between(0, 1),
    ),
    Key(
        "masking.rate",
        float,
        0.15,
        "The share of words, or pieces, to predict.",
        check=SHARE,
    ),
    Key("masking.whole_word", bool, True, "False picks single pieces."),
    Key("masking.spans", bool, False, "Pick runs of up to ten words."),
    Key("masking.static", bool, False, "Give a row the same masks in every epoch."),
    Key(
        "adapter.invertible",
        bool,
        False,
        "With `adapter.width`, also train an invertible adapter on the embeddings.",
        affects=Affects.INITIAL_MODEL,
        needs_pretrained_model=True,
    ),
    Key(
        "masking.vocabulary",
        str,
        "all",
        "`text` scores and trains only the pieces that the run's text has. It spares most of a multilingual model's "
        "logits and weights, but its losses are lower than `evaluate`'s, which are over all pieces.",
        check=one_of("all", "text"),
    ),
    Key("parallel.source", str, None, "One side of a parallel text.", kind=Kind.DATA),
    Key("parallel.target", str, None, "Its translation.", kind=Kind.DATA),
    Key(
        "parallel.tlm", float, 1.0, "The weight of masked language modelling on pairs of sentences.", check=NOT_NEGATIVE
    ),
    Key("parallel.alignment", float, 0.0, "The weight of the alignment loss on those pairs.", check=NOT_NEGATIVE),
    Key(
        "parallel.word_alignment",
        float,
        0.0,
        "The weight of the loss that draws their linked words together.",
        check=NOT_NEGATIVE,
    ),
)
