import random

import numpy as np
import pytest

from glossax.tasks.registry import TASKS
from glossax.tasks.ud import lemmas, morphology
from glossax.text import conllu


def test_a_script_gives_back_its_lemma():
    rng = random.Random(0)
    for _ in range(2000):
        form, lemma = ("".join(rng.choices("abABİß ", k=rng.randint(1, 5))) for _ in range(2))
        script = lemmas.script_for(form, lemma)
        scripts = lemmas.Scripts([str(script)])
        assert scripts.fitting(form).all()
        assert scripts.scripts[0].apply(form) == lemma


def test_a_script_carries_over_to_words_that_end_alike():
    script = lemmas.script_for("Carries", "carry")
    assert script.apply("Ferries") == "ferry"
    assert not script.fits("boats")


@pytest.mark.parametrize("only_best", [False, True])
def test_the_best_script_that_fits_makes_the_lemma(only_best):
    labels = [str(lemmas.script_for(*pair)) for pair in (("carries", "carry"), ("went", "go"), ("cats", "cat"))]
    decoder, forms = morphology.Decoder("lemma", labels, {}), ["ferries", "boats"]
    scores = decoder.scores(np.array([[3.0, 2.0, 1.0]] * 2), forms, ["NOUN"] * 2, only_best)
    assert list(map(decoder.value, scores.argmax(-1), forms)) == ["ferry", "boat"]


@pytest.mark.parametrize("only_best", [False, True])
def test_a_new_word_takes_a_lemma_that_training_had_under_its_tag(only_best):
    labels = [str(lemmas.COPY), *(str(lemmas.script_for(*pair)) for pair in (("rows", "row"), ("Rowed", "Row")))]
    decoder = morphology.Decoder("lemma", labels, {"rowed\tVERB": {labels[2]: 1}}, favours_lemmas=True)
    forms, tags = ["rows", "rows", "news"], ["VERB", "NOUN", "VERB"]
    scores = decoder.scores(np.array([[2.0, 1.0, 0.0]] * 3), forms, tags, only_best)
    assert list(map(decoder.value, scores.argmax(-1), forms)) == ["row", "rows", "news"]


def test_no_features_is_a_value_only_on_a_tagged_word():
    words = conllu.Sentence.from_words(["a", "b", "c", "d"], path="", line_number=1)
    gold = words.with_columns({"upos": ["X", "X", "X", "_"], "feats": ["Case=Nom|Local=1", "_", "_", "_"]})
    system = gold.with_columns({"feats": ["Case=Nom", "_", "Case=Acc", "Case=Acc"]})
    assert TASKS["ud"].score([gold], [system]) == pytest.approx({"upos": 100, "ufeats": 200 / 3})
