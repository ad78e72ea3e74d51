"""On an accelerator, word vectors stay there between the encoder and the head. A CPU can do the same."""

import jax
import pytest

import glossax
from glossax.models.jax_engine import JaxEngine
from glossax.text import conllu
from tests.samples import SAMPLE

SENTENCES = [sentence.words[:8] for sentence in conllu.read(SAMPLE / "dev.conllu")]


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["ud", "ud_frozen", "ner_lstm"])
def test_only_logits_come_to_the_host_and_the_predictions_are_the_same(preset, trained, monkeypatch):
    model, fetch, fetched = glossax.load(trained(preset)), JaxEngine.fetch, []

    def predicted(sentences, keeps):
        fetched.clear()
        monkeypatch.setattr(JaxEngine, "keeps_vectors", keeps)
        words = [word for sentence in model.predict(sentences, confidence=True) for word in sentence]
        return jax.tree.leaves([word.pop("confidence") for word in words]), words

    def watched(engine, results):
        fetched.extend(results if isinstance(results, dict) else ["encoder"])
        return fetch(engine, results)

    monkeypatch.setattr(JaxEngine, "fetch", watched)
    monkeypatch.setattr(JaxEngine, "pieces_at_once", 128)  # so that a head's batch draws on several of the encoder's
    predicted(SENTENCES, keeps=True)
    assert fetched and set(fetched) <= {"tags", "heads", "relations", "xpos", "feats", "lemma", "transitions"}

    with_windows = [*SENTENCES[:9], SENTENCES[0] * 6, *SENTENCES[9:]]
    (kept, words), (usual, expected) = (predicted(with_windows, keeps) for keeps in (True, False))
    assert (words, kept) == (expected, pytest.approx(usual, abs=2e-3))
