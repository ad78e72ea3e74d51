import dataclasses
import itertools
import json

import jax
import numpy as np
import pytest

from glossax.models import huggingface
from glossax.models.model import NO_ENCODER, new_model
from glossax.tasks import privacy
from glossax.tasks.registry import TASKS
from glossax.tasks.task import Request
from glossax.text import conllu, private
from glossax.text.conllu import Sentence
from glossax.text.formats.lexnorm import Post
from glossax.text.formats.texts.labelled import Labelled
from glossax.text.formats.words.tagged import Tagged
from glossax.text.packing import IGNORE
from glossax.text.splitting import Token
from glossax.text.subwords import resizing, vocabulary
from glossax.text.subwords.tokenizer import Tokenizer
from glossax.workflows.inference.predict import default_runner
from tests.samples import SAMPLE

# Each private word, and a lemma or normal form for it that would spread it over the two ends of a script.
SECRETS = {
    "zoe.quill@mailbox.org": "mail",
    "@zoequill": "@user",
    "https://quill.example/zoe": "example",
    "555-0142-7788": "0142",
    "٠٧٩١٢٣٤٥٦٧": "number",
}
TELLING = ("zoe", "quill", "555", "7788", "٠٧٩١")
WORDS = ["Boats", "went", "to", *SECRETS, "Oban", "."]
LEMMAS = ["boat", "go", "to", *SECRETS.values(), "Oban", "."]


def sentence():
    tokens = [Token(word, [word], word not in SECRETS) for word in WORDS]
    tokens = [one for token in tokens for one in ([token] if token.space_after else [token, Token(",", [","])])]
    lemmas = [dict(zip(WORDS, LEMMAS, strict=True)).get(token.form, ",") for token in tokens]
    columns = {"lemma": lemmas, "upos": ["X"] * len(tokens), "xpos": ["x"] * len(tokens)}
    columns |= {"head": list(map(str, range(len(tokens)))), "deprel": ["dep"] * len(tokens)}
    return Sentence.from_tokens(tokens, path="", line_number=1).with_columns(columns)


def fitted(name, tokenizer, **options):
    if name == "ner":
        example = Tagged(words=sentence().words, path="", tags=["B-X"] * len(sentence()))
    elif name == "ud":
        example = sentence()
    else:
        example = Post(words=[*WORDS, "her"], targets=[*LEMMAS, "zoe.quill@mailbox.org"], path="")
    task = TASKS[name].but(options=options)
    return task.but(labels=task.learn_labels([example] * 2)).fit([example] * 2, tokenizer)


def model_of(tasks, tokenizer):
    model = new_model(NO_ENCODER, tokenizer, 32, jax.random.key(0))
    heads = {name: jax.device_get(task.init_head(model.config, jax.random.key(1))) for name, task in tasks.items()}
    infos = {name: task.info for name, task in tasks.items()}
    return huggingface.with_heads(model, infos, heads if len(heads) > 1 else heads.popitem()[1])


def found_in(value):
    text = json.dumps(value, ensure_ascii=False)
    return [part for part in TELLING if part in text]


@pytest.fixture
def unfiltered(monkeypatch):
    """Calls a function with nothing taken for private, which is how glossax 0.1.0 fitted tables and vocabularies."""

    def call(function, *arguments, **keywords):
        with monkeypatch.context() as patch:
            patch.setattr(private, "_QUICK_FILTER", private.regex.compile("(?!)"))
            return function(*arguments, **keywords)

    return call


@pytest.mark.parametrize("name", ["ud", "ner", "normalize", "normalize_thesis"])
def test_a_new_head_holds_nothing_private(name, tokenizer):
    info = fitted(name, tokenizer, morphology=True, lstm=True).info
    assert not found_in(vars(info))
    assert "boats" in info.labels["words"]


def test_an_ensemble_says_that_it_holds_words_and_loses_none_of_its_weights_in_an_export(tokenizer):
    network = {"recipe": "frozen", "features": "letters+words", "pooling": "mean", "width": 4, "members": 2}
    model = model_of({"ud": fitted("ud", tokenizer, morphology=True, **network)}, tokenizer)
    assert not found_in(vars(model.heads["ud"]))
    assert any("twice or more" in kind for kind in privacy.remaining_words(model))
    np.testing.assert_equal(privacy.for_export(model).params["head"], model.params["head"])


def test_tables_do_not_keep_the_order_of_the_text(tokenizer):
    lexicon, seen = fitted("ud", tokenizer, morphology=True).tables["lexicon"], fitted("normalize", tokenizer).tables
    assert [key.split("\t")[0] for key in lexicon["xpos"]] == [",", ".", "boats", "oban", "to", "went"]
    assert list(seen["seen"]) == [".", "Boats", "Oban", "to", "went"]


def test_a_splitter_keeps_only_the_words_that_it_needs(tokenizer):
    assert "oban" not in json.dumps(fitted("ner", tokenizer).tables)


def test_an_older_model_loses_its_private_words_and_predicts_the_same(tokenizer, unfiltered, tmp_path):
    tasks = {
        name: unfiltered(fitted, name, tokenizer, morphology=True, lstm=name == "ud") for name in ("ud", "normalize")
    }
    tasks["ud"].tables["splitting"]["cuts"] |= {"1 @zoequill ,": True, "1 555 -01": False, "1 oban .": True}
    old = model_of(tasks, tokenizer)
    assert found_in([vars(info) for info in old.heads.values()]) == list(TELLING)

    huggingface.save(privacy.for_export(old), tmp_path / "model")
    new = huggingface.load(tmp_path / "model")
    assert not found_in([vars(info) for info in new.heads.values()])
    assert new.heads["ud"].tables["splitting"]["cuts"]["1 oban ."]
    assert new.heads["normalize"].tables["seen"]["went"] == {"go": 2}

    def predicted(model):
        task = tasks["ud"].but(labels=model.heads["ud"].labels, tables=model.heads["ud"].tables)
        given = task.from_python("Boats went to Leith , sailors went too .", 1, request := Request(confidence=True))
        return task.predict(default_runner(model.only("ud")), [given], request)

    assert predicted(new) == predicted(old)


def test_a_table_that_only_scores_use_is_not_exported(tokenizer):
    model = model_of({"own": fitted("normalize_thesis", tokenizer)}, tokenizer)
    assert "went" not in json.dumps(privacy.for_export(model).heads["own"].tables)


def test_each_kind_of_remaining_words_is_named(tokenizer):
    def kinds(task, tokenizer):
        model = new_model(NO_ENCODER, tokenizer, 32, jax.random.key(0))
        return " / ".join(privacy.remaining_words(dataclasses.replace(model, heads={"own": task.info})))

    given = Tokenizer.from_pieces(["a"])
    assert kinds(fitted("ner", given), given) == ""
    assert "vocabulary" in kinds(fitted("ner", tokenizer), tokenizer)
    assert "normal forms" in kinds(fitted("normalize", given), given)
    named = kinds(fitted("ud", given, morphology=True, lstm=True), given)
    assert all(
        part in named for part in ("counts of their tags", "rules that make lemmas", "twice or more", "all letters")
    )


LINES = (SAMPLE / "raw.txt").read_text().splitlines()[:50]
LINES += [f"call {' or '.join(order)} today" for order in itertools.permutations(SECRETS)]
LINES += [f"{opening}٠٧٩١٢٣٤٥٦٧{closing}" for opening, closing in ("()", "[]", "ab", "cd")] * 50


def learned(algorithm):
    options = vocabulary.VocabularyOptions(size=600, algorithm=algorithm, coverage=1.0, sample_lines=1000)
    return vocabulary.train_tokenizer(LINES, options, seed=0)


def extended(tokenizer):
    return resizing.extend(tokenizer, resizing.count_units(LINES, tokenizer), 500).tokenizer


@pytest.mark.parametrize("kind", ["bpe", "unigram", "extended"])
def test_a_frequent_number_or_handle_becomes_no_piece(kind):
    new = extended(Tokenizer.from_pieces([])) if kind == "extended" else learned(kind)
    assert not found_in(new.names())
    assert any(len(name) > 3 and name.isalpha() for name in new.names())
    assert new.unk_id not in new.encode_text(LINES[-1:])[0].ids


@pytest.mark.parametrize("kind", ["bpe", "unigram", "extended"])
def test_an_older_vocabulary_loses_its_private_pieces_and_keeps_its_ids(kind, unfiltered):
    old = unfiltered(extended, Tokenizer.from_pieces(["10000"])) if kind == "extended" else unfiltered(learned, kind)
    history = ({"config": {"vocab.add": old.size - 6}},) if kind == "extended" else ()
    model = dataclasses.replace(new_model(NO_ENCODER, old, 32, jax.random.key(0)), history=history)
    new = privacy.for_export(model).tokenizer

    assert "٠٧٩١٢٣٤٥٦٧" in old.to_json() and "٠٧٩١٢" not in b"".join(new.contents.values()).decode()
    assert ("10000" in new.names()) == (kind == "extended")
    for before, after in zip(old.encode_text(LINES[:50]), new.encode_text(LINES[:50]), strict=True):
        assert before.ids.tolist() == after.ids.tolist()
    assert new.unk_id not in new.encode_text(LINES[-1:])[0].ids


def test_a_gold_label_that_the_head_lacks_adds_no_loss(tokenizer):
    task = fitted("ud", tokenizer, morphology=True)
    columns = {"lemma": ["zzz"], "upos": ["NEW"], "xpos": ["new"], "head": ["0"], "deprel": ["new"]}
    other = conllu.Sentence.from_words(["word"], path="", line_number=1).with_columns(columns)
    (segment,) = task.encode([other], tokenizer, 32)
    assert all(np.all(segment[f"gold_{name}"] == IGNORE) for name in ("lemma", "tags", "xpos", "relations"))

    row = Labelled(texts=["word"], label="new", place="")
    (segment,) = TASKS["classify"].but(labels={"classes": ["a", "b"]}).encode([row], tokenizer, 32)
    assert np.all(segment["gold_classes"] == IGNORE)
