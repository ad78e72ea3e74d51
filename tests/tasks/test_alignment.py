import json

import pytest

from glossax.messages import UserError
from glossax.tasks.registry import TASKS
from glossax.text import conllu, running
from tests.samples import INPUTS, awkward
from tests.text.test_splitting import tokens


def treebank(*sentences):
    return [conllu.Sentence.from_tokens(tokens(text), path="f", line_number=n) for n, text in enumerate(sentences, 1)]


def test_another_tokenisation_is_scored_by_f1(cli):
    gold, system = (INPUTS / f"layouts/12b_{name}.conllu" for name in ("gold", "system"))
    scores = json.loads(cli("score", "--task=ud", f"--gold={gold}", f"--system={system}", "--json").out)
    # Two words align, of three and of five.
    assert scores == pytest.approx(dict.fromkeys(("tokens", "words", "upos", "uas", "las"), 50) | {"sentences": 100})


def test_words_within_multiword_tokens_align_by_their_forms():
    gold, system = treebank("le port du=de+le nord|.", "Oui"), treebank("le port du=de+les nord|. Oui")
    assert TASKS["pos"].score_aligned(gold, system) == pytest.approx({"tokens": 100, "words": 600 / 7, "sentences": 0})


def test_another_text_is_refused_where_it_differs():
    with pytest.raises(UserError, match=r"at f:2 has 'it' where that at f:1 has 'ait'"):
        TASKS["ud"].score_aligned(treebank("We wait"), treebank("We", "wit"))


def test_the_text_of_a_treebank_has_its_spaces_and_paragraphs():
    first, second, third = treebank("l'|eau du=de+le port|.", "Oui|!", "Non")
    assert running.texts([first, second, third.with_comments(["# newpar"])]) == ["l'eau du port. Oui!", "Non"]
    assert running.texts(treebank("渡船|走了|。", "他|来了|。")) == ["渡船走了。 他来了。"]


def test_a_treebank_that_records_no_spaces_gets_them_from_its_text_or_by_guessing():
    def bare(text):
        return conllu.Sentence.from_words(text.split(), path="f", line_number=1)

    assert running.texts([bare("A well - made net .").with_comments(["# text = A well-made net ."])]) == [
        "A well-made net ."
    ]
    assert running.texts([bare("Yes , ( we ) do n't ."), bare("渡船 走了 。")]) == ["Yes, (we) don't. 渡船走了。"]


def test_the_same_words_score_as_before():
    gold = conllu.read(awkward("05"))
    system = [one.with_columns({"upos": ["NOUN"] * len(one)}) for one in gold]
    same = dict.fromkeys(("tokens", "words", "sentences"), 100)
    assert TASKS["ud"].score_aligned(gold, system) == same | TASKS["ud"].score(gold, system)
