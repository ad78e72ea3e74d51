"""`predict` splits running text without being asked, and keeps words that are already split."""

import pytest

import glossax
from glossax.tasks.registry import find_task
from glossax.tasks.task import Request
from glossax.text import conllu


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('The boat leaves.\nShe said "go!"\nA title', 'The boat leaves . She said " go ! " A title'),
        ("यह घर है।", "यह घर है ।"),
        ("The boat, which is red, leaves\r\n", "The boat , which is red , leaves"),
        ("Yes, sir.\nNo, thanks.\nWell, goodbye!\n", "Yes , sir . No , thanks . Well , goodbye !"),
        ("Yes, sir .\nNo , thanks .\n", "Yes, sir . No , thanks ."),
        ("The\xa0boat,\xa0a\xa0red\xa0one\nA\xa0net,\xa0a\xa0rope\n", "The boat , a red one A net , a rope"),
        ("The, DET\nboat, NOUN\n., PUNCT\n\nIt, PRON\nleaves, VERB\n", "The boat . It leaves"),
        ("boat\tsubst.\nleaves\tverb.\n", "boat leaves"),
        ("The boat leaves .\nIt has nets , ropes etc.", "The boat leaves . It has nets , ropes etc."),
        ("Dr. Sow has 1,000 nets", "Dr. Sow has 1,000 nets"),
        ("The\nboat\nleaves.\n\nIt\nhas\nnets.\n", "The boat leaves. It has nets."),
    ],
)
def test_running_text_is_split_unasked_and_given_words_are_kept(text, words, untrained_model, tmp_path):
    (path := tmp_path / "news.txt").write_bytes(text.encode())
    glossax.predict(untrained_model, path, output := tmp_path / "news.conllu", task="ud")
    assert [word for one in conllu.read(output) for word in one.words] == words.split()


def test_running_text_gets_the_same_entities_with_and_without_raw(untrained_model, tmp_path, cli):
    (path := tmp_path / "news.txt").write_text("Awa left Dakar. She came back, by boat.")
    command = ("predict", f"--model={untrained_model}", "--task=ner", f"--input={path}")
    unasked = cli(*command)
    assert unasked.out == cli(*command, "--raw").out
    assert "split as running text" in unasked.err


@pytest.mark.parametrize("task", ["ud", "ner", "tag", "normalize"])
def test_short_sentences_with_commas_are_not_taken_for_a_table(task, tmp_path):
    (path := tmp_path / "talk.txt").write_text("Yes, sir.\nNo, thanks.\nWell, goodbye!\n")
    read = find_task(task).but(labels={"tags": ["NOUN", "VERB"]}).read_input(path, Request())
    assert [list(one.words) for one in read] == [["Yes,", "sir."], ["No,", "thanks."], ["Well,", "goodbye!"]]
