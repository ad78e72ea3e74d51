"""What a user's task relies on. `tests/glossax/test_docs.py` trains such tasks from start to end."""

import inspect
import pkgutil

import pytest

from glossax.messages import UserError
from glossax.tasks.task import Request
from glossax.tasks.words import WordTask
from glossax.text.scripts import transliteration
from tests.samples import ROOT

# What the manual's task imports and calls, with the arguments that it gives by position. Lines are only ever added.
PUBLIC = {
    "glossax.configs.common:finetuning": 1,
    "glossax.tasks.comparing:check_same_words": 2,
    "glossax.tasks.comparing:percent": 2,
    "glossax.tasks.task:summed_cross_entropy": 2,
    "glossax.tasks.words:WordTask.cuts": 5,
    "glossax.tasks.words:WordTask.logits": 4,
    "glossax.tasks.words:WordTask.nodes": 3,
    "glossax.tasks.words:WordTask.python_sentence": 4,
    "glossax.tasks.words:WordTask.run_top": 4,
    "glossax.tasks.words:WordTask.splitting_rules": 2,
    "glossax.tasks.words:WordTask.word_fields": 2,
    "glossax.text.conllu:read": 1,
    "glossax.text.conllu:to_text": 1,
    "glossax.text.conllu:Sentence.column": 2,
    "glossax.text.conllu:Sentence.with_columns": 2,
    "glossax.text.plain:read_sentences": 2,
}
PUBLIC_VALUES = (
    "glossax.tasks.words:WordTask.indices",
    "glossax.tasks.words:Cut.segment",
    "glossax.text.packing:IGNORE",
)


def task_in(code):
    names = {"__name__": __name__}
    exec(code, names)
    return names["TASKS"][0]


@pytest.fixture
def first_release():
    return task_in((ROOT / "tests/stored/langid/task.py.txt").read_text())


@pytest.mark.parametrize(("name", "argument_count"), PUBLIC.items())
def test_the_functions_that_a_task_calls_take_the_same_arguments(name, argument_count):
    bound = inspect.signature(pkgutil.resolve_name(name)).bind(*range(argument_count))
    assert len(bound.args) == argument_count


@pytest.mark.parametrize("name", PUBLIC_VALUES)
def test_the_values_that_a_task_reads_are_there(name):
    assert pkgutil.resolve_name(name) is not None


def test_a_word_task_has_python_values_without_defining_them(first_release):
    sentence = WordTask.from_python(first_release, "Dama lekk", 1, Request())
    tagged = sentence.with_columns({"misc": ["Lang=wo", "_"]})
    assert WordTask.to_python(first_release, tagged) == [
        {"form": "Dama", "misc": "Lang=wo"},
        {"form": "lekk", "misc": "_"},
    ]
    assert first_release.to_python(tagged) == ["wo", None]


def test_the_task_of_the_manual_returns_each_words_language():
    task = task_in((ROOT / "docs/extending.md").read_text().partition("```python")[2].partition("```")[0])
    sentence = task.from_python(["Dama"], 1, Request()).with_columns({"misc": ["Lang=wo"]})
    assert task.to_python(sentence) == [{"form": "Dama", "language": "wo"}]


def test_a_task_of_conllu_is_transliterated_and_one_of_another_format_is_refused(first_release, tmp_path, monkeypatch):
    path = tmp_path / "one.conllu"
    path.write_text("1\tдом" + "\t_" * 7 + "\tLang=ru\n\n")
    (table := tmp_path / "table.tsv").write_text("д\td\nо\to\nм\tm\n")
    script = transliteration.find(str(table))
    assert list(first_release.transliterate(path, script)) == ["1\tdom" + "\t_" * 7 + "\tLang=ru\n\n"]

    monkeypatch.setattr(type(first_release), "suffixes", (".xml",))
    with pytest.raises(UserError, match="langid cannot transliterate"):
        first_release.transliterate(path, script)
