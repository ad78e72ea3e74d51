"""The same data in each format of a task gives the same examples, and predictions written into it read back."""

import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glossax.tasks.registry import TASKS
from glossax.tasks.task import Request
from glossax.text.corpus import documents
from glossax.text.formats import catalogue
from glossax.text.formats.squad import Answer
from tests.formats import writers

PLAIN_WORDS = st.text("abcéñжی𐐨", min_size=2, max_size=6) | st.sampled_from(["None", "nan", "1984", "word", "O"])
WORDS = PLAIN_WORDS | st.sampled_from(['"', ",", ";", ".", "#", "#tide", "it's", '9"', "=A1", "3,5", "🙂", "東京"])
TEXTS = st.lists(WORDS, min_size=1, max_size=5).map(lambda words: f"The {' '.join(words)} sank")


def several(items):
    return st.lists(items, min_size=2, max_size=5)


def entity_sentences(words):
    """Each begins with an entity of two words, so that every file shows its scheme."""
    parts = st.tuples(st.lists(words, min_size=1, max_size=3), st.sampled_from([None, None, "PER", "LOC"]))
    return several(st.lists(parts, max_size=3).map(lambda rest: [(["Port", "Ellen"], "LOC"), (["has"], None), *rest]))


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


def predicted(task, path, annotate):
    """Yields the file with other annotation, as `predict` writes it by default and into a file of the input's type."""
    examples = list(map(annotate, task.read_input(path, Request())))
    (as_text := path.with_name(f"text-{task.output_name(path.name)}")).write_text("".join(task.write(examples)))
    yield as_text
    if catalogue.asks_for_rows(path):
        catalogue.save(iter(examples), own := path.with_name(f"own-{path.name}"))
        yield own


def check_entities(path, sentences):
    task = TASKS["ner"]
    expected = [(writers.words_of(one), writers.tags_of(one)) for one in sentences]
    assert [(list(one.words), list(one.tags)) for one in task.read(path)] == expected

    def guess(words):
        return ["O", "B-PER", *["I-PER"] * (len(words) - 2)]

    for output in predicted(task, path, lambda one: dataclasses.replace(one, tags=guess(one.words))):
        found = [(list(one.words), list(one.tags)) for one in task.read_system(output)]
        assert found == [(words, guess(words)) for words, _ in expected]


@pytest.mark.parametrize("name", writers.ENTITIES_IN_WORDS)
@given(sentences=entity_sentences(WORDS))
def test_entities_on_words(name, sentences, saved):
    check_entities(saved(name, writers.ENTITIES_IN_WORDS[name](sentences)), sentences)


@pytest.mark.parametrize("name", writers.ENTITIES_IN_TEXT)
@given(sentences=entity_sentences(PLAIN_WORDS))
def test_entities_as_spans_of_text(name, sentences, saved):
    check_entities(saved(name, writers.ENTITIES_IN_TEXT[name](sentences)), sentences)


@pytest.mark.parametrize("name", ["iob2.txt", "ids.tsv", "windows.csv", "sheet.xlsx", "misc.conllu", "lists.parquet"])
@given(sentences=entity_sentences(WORDS))
def test_any_tags_on_words(name, sentences, saved):
    task, path = TASKS["tag"], saved(name, writers.ENTITIES_IN_WORDS[name](sentences))
    assert [list(one.tags) for one in task.read(path)] == list(map(writers.tags_of, sentences))

    def glosses(words):
        return [("go-3.SG", "NEG", "ship")[index % 3] for index in range(len(words))]

    for output in predicted(task, path, lambda one: dataclasses.replace(one, tags=glosses(one.words))):
        assert [list(one.tags) for one in task.read_system(output)] == [glosses(writers.words_of(s)) for s in sentences]


def check_labels(task, path, records, names):
    texts = [[one[name] for name in names] for one in records]
    assert [list(one.texts) for one in task.read(path)] == texts
    assert [one.label for one in task.read(path)] == [str(one["label"]) for one in records]
    for output in predicted(task, path, lambda one: dataclasses.replace(one, label="=late")):
        assert [(list(one.texts), one.label) for one in task.read_system(output)] == [(own, "=late") for own in texts]


def labelled(*names):
    def records(labels):
        texts = dict.fromkeys(names, TEXTS)
        return several(st.fixed_dictionaries({"id": st.integers(10, 99), **texts, "label": st.sampled_from(labels)}))

    return st.sampled_from([["good", "bad", "None"], [0, 1], [0.5, 4.25]]).flatmap(records)


@pytest.mark.parametrize("name", writers.TABLES | writers.SINGLE_TEXTS)
@given(records=labelled("text"))
def test_classes_and_scores(name, records, saved):
    path = saved(name, (writers.TABLES | writers.SINGLE_TEXTS)[name](records))
    check_labels(TASKS["classify"], path, records, ["text"])


@pytest.mark.parametrize("name", writers.TABLES)
@given(records=labelled("premise", "hypothesis"))
def test_pairs(name, records, saved):
    check_labels(TASKS["nli"], saved(name, writers.TABLES[name](records)), records, ["premise", "hypothesis"])


@pytest.mark.parametrize("name", writers.RAW_TEXT)
@given(records=labelled("text"))
def test_raw_text(name, records, saved):
    path = saved(name, writers.RAW_TEXT[name](records))
    assert [text for _, text in documents.read_paragraphs([path])] == [one["text"] for one in records]


@pytest.mark.parametrize("name", writers.TREES)
@given(sentences=several(st.lists(WORDS, min_size=1, max_size=5)))
def test_trees(name, sentences, saved):
    trees = [[(word, "NOUN", head, "dep" if head else "root") for head, word in enumerate(one)] for one in sentences]
    task, path = TASKS["ud"], saved(name, writers.TREES[name](trees))

    def content(sentence):
        return list(
            zip(sentence.words, sentence.column("upos"), sentence.heads, sentence.column("deprel"), strict=True)
        )

    assert list(map(content, task.read(path))) == trees
    (output,) = predicted(task, path, lambda one: one.with_columns({"upos": ["X"] * len(one)}))
    assert list(map(content, task.read(output))) == [[(word, "X", *arc) for word, _, *arc in one] for one in trees]


@pytest.mark.parametrize("name", writers.QUESTIONS)
@given(parts=several(st.tuples(TEXTS, TEXTS, WORDS)))
def test_questions(name, parts, saved):
    questions = [(question, f"{before} {answer} .", answer, len(before) + 1) for question, before, answer in parts]
    task, path = TASKS["qa"], saved(name, writers.QUESTIONS[name](questions))
    assert [(one.question, one.context, *one.answers[0]) for one in task.read(path)] == questions
    for output in predicted(task, path, lambda one: dataclasses.replace(one, answers=[Answer("The", 0)])):
        found = [(one.id, one.answers[0].text) for one in task.read_system(output)]
        assert found == [(f"q{number}", "The") for number in range(len(questions))]


@pytest.mark.parametrize("name", writers.POSTS)
@given(posts=several(st.lists(st.tuples(WORDS, st.sampled_from(["you", "going to", "", ","])), max_size=4)))
def test_posts(name, posts, saved):
    posts = [[("u", "you"), *post] for post in posts]
    task, path = TASKS["normalize"], saved(name, writers.POSTS[name](posts))
    assert [list(zip(one.words, one.targets, strict=True)) for one in task.read(path)] == posts
    for output in predicted(task, path, lambda one: dataclasses.replace(one, targets=["a b"] * len(one.words))):
        found = [list(zip(one.words, one.targets, strict=True)) for one in task.read_system(output)]
        assert found == [[(word, "a b") for word, _ in post] for post in posts]
