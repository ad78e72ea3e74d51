"""Lists the training words that a model stores, and removes the private ones before the model is shared.

Tasks leave private words out when they fit their tables. Models that glossax 0.1.0 trained still have them.
"""

import dataclasses

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from glossax.configs.keys.words import FROZEN, UNFROZEN
from glossax.models.arrays import Params
from glossax.models.model import HeadInfo, Model
from glossax.tasks.features import static
from glossax.tasks.features.inventories import FIRST_KNOWN, LETTERS, WORDS
from glossax.tasks.linear import fitting
from glossax.tasks.normalize import normalization
from glossax.tasks.ud import morphology
from glossax.tasks.writing import prompting
from glossax.text import splitting
from glossax.text.inputs.inputs import Inputs
from glossax.text.private import is_private
from glossax.text.subwords import resizing, vocabulary
from glossax.text.subwords.tokenizer import Tokenizer


def for_export(model: Model) -> Model:
    """Returns the model without any e-mail address, URL, handle or long number, or tables that prediction ignores."""
    return with_public_heads(dataclasses.replace(model, tokenizer=_public_tokenizer(model)))


def with_public_heads(model: Model) -> Model:
    if not model.heads:
        return model
    heads, weights = {}, {}
    for name, info in model.heads.items():
        heads[name], weights[name] = _public_head(info, model.only(name).params["head"])
    head = weights if len(weights) > 1 else next(iter(weights.values()))
    return dataclasses.replace(model, heads=heads, params=model.params | {"head": head})


def remaining_words(model: Model) -> list[str]:
    """Returns a description of each kind of training word that the model's files hold in plain text."""
    kinds = []
    if _learned_ids(model):
        kinds.append("frequent words and parts of words, as pieces of the vocabulary")
    for info in [*model.heads.values(), *([model.segmenter.info] if model.segmenter else [])]:
        if "multiword" in info.tables:
            kinds.append("tokens in lower case, and the words of contractions, in the segmenter")
        if "lexicon" in info.tables and any(info.tables["lexicon"].values()):
            kinds.append("annotated words in lower case, with counts of their tags, features and lemmas")
        if "lemma" in info.labels:
            kinds.append("beginnings and endings of words, and whole irregular words, in the rules that make lemmas")
        if _word_table(info):
            kinds.append("words that occurred twice or more, in lower case, for their embeddings")
        if static.TABLE in info.tables:
            kinds.append("the words of the file of word vectors, with those vectors")
        if fitting.TABLE in info.tables:
            kinds.append("words and parts of words, under short hashes, with their weights")
        if LETTERS in info.labels:
            kinds.append("all letters, for their embeddings")
        if info.tables.get("seen"):
            kinds.append("annotated words, with counts of their normal forms")
        if info.tables.get("bigrams"):
            kinds.append("counts of words and of pairs of words, under short hashes in place of the words")
        if "target_words" in info.labels or "subwords" in info.tables:
            kinds.append("frequent words or parts of words, which pretraining predicted")
        if info.tables.get(prompting.SHOTS):
            kinds.append("whole training examples, as the solved ones of its prompt")
        if splitting.has_words(info.tables.get("splitting", {})):
            kinds.append("contractions, and words next to punctuation, in the rules that split running text")
    return list(dict.fromkeys(kinds))


def _public_head(info: HeadInfo, weights: Params) -> tuple[HeadInfo, Params]:
    labels, tables, weights = dict(info.labels), dict(info.tables), dict(weights)
    if "splitting" in tables:
        tables["splitting"] = splitting.without_private(tables["splitting"])

    if "lemma" in labels and "lexicon" in tables:
        kept = morphology.public_scripts(labels["lemma"], tables["lexicon"].get("lemma", {}))
        labels["lemma"] = [labels["lemma"][index] for index in kept]
        weights["lemma"] = {name: np.take(value, kept, axis=-1) for name, value in weights["lemma"].items()}
    if "lexicon" in tables:
        tables["lexicon"] = morphology.public_lexicon(tables["lexicon"], labels)

    if table := _word_table(info):
        kept = [index for index, word in enumerate(labels[WORDS]) if not is_private(word)]
        labels[WORDS] = [labels[WORDS][index] for index in kept]
        rows = [*range(FIRST_KNOWN), *(FIRST_KNOWN + index for index in kept)]
        flat = flatten_dict(weights, sep="/")
        weights = unflatten_dict(flat | {table: np.take(flat[table], rows, axis=-2)}, sep="/")

    if info.task == "normalize":
        tables["seen"] = normalization.public_replacements(tables["seen"])
    elif info.task == "normalize_thesis":
        tables.pop("seen", None)  # it serves only to split recall into seen and unseen words
    return dataclasses.replace(info, labels=labels, tables=tables), weights


def _word_table(info: HeadInfo) -> str | None:
    """Returns the path of the head's word embeddings, if it has any."""
    if WORDS not in info.labels:
        return None
    if info.options.get("lstm"):
        return "lstm/known/embedding"
    return "features/words/known/embedding" if info.options.get("recipe") in (FROZEN, UNFROZEN) else None


def _public_tokenizer(model: Model) -> Inputs:
    if not (isinstance(model.tokenizer, Tokenizer) and (learned := _learned_ids(model))):
        return model.tokenizer
    private = [id_ for id_, text in model.tokenizer.surfaces().items() if id_ in learned and is_private(text)]
    return resizing.retire(model.tokenizer, private) if private else model.tokenizer


def _learned_ids(model: Model) -> range:
    """Returns the ids of the pieces that may have come from the user's text. Pieces that a run adds come last."""
    size = model.tokenizer.size
    if vocabulary.is_learned(model.tokenizer):
        return range(size)
    added = sum(stage["config"].get("vocab.add", 0) for stage in model.history)
    return range(max(size - added, 0), size)
