"""What glossax trains, in the hands of transformers."""

import numpy as np
import pytest
import torch
import transformers

import glossax
from glossax.text import conllu
from glossax.text.corpus import documents
from glossax.text.subwords import vocabulary
from tests.samples import SAMPLE, awkward, load_uncalibrated

SENTENCES = [sentence.words for sentence in conllu.read(SAMPLE / "dev.conllu")]


@pytest.mark.parametrize("algorithm", ["bpe", "unigram"])
def test_a_new_tokenizer_gives_the_same_ids_in_transformers(algorithm, pretrained, tmp_path):
    lines = [text for _, text in documents.read_paragraphs([SAMPLE / "raw.txt", awkward("15")])]
    options = vocabulary.VocabularyOptions(size=600, algorithm=algorithm, coverage=1.0, sample_lines=1000)
    tokenizer = vocabulary.train_tokenizer(lines, options, 0)
    tokenizer.save(tmp_path)
    (tmp_path / "config.json").write_bytes((pretrained / "model/config.json").read_bytes())

    peer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    lines = [line for line in lines if "</s>" not in line]  # which transformers takes for a control piece
    assert peer(lines).input_ids == [[0, *pieces.ids, 2] for pieces in tokenizer.encode_text(lines)]
    assert peer("the <mask> boat").input_ids == [0, *peer("the").input_ids[1:-1], 4, *peer("boat").input_ids[1:]]


def test_a_pretrained_model_gives_the_same_states_in_transformers(pretrained):
    peer, report = transformers.AutoModelForMaskedLM.from_pretrained(pretrained / "model", output_loading_info=True)
    assert not any(report.values())
    inputs = transformers.AutoTokenizer.from_pretrained(pretrained / "model")(
        SENTENCES[0], is_split_into_words=True, return_tensors="pt"
    )
    firsts = [inputs.word_to_tokens(word).start for word in range(len(SENTENCES[0]))]
    expected = peer(**inputs, output_hidden_states=True).hidden_states[-1][0, firsts].detach()
    np.testing.assert_allclose(glossax.load(pretrained).embed(SENTENCES[:1], [2], "first")[0], expected, atol=1e-4)


def test_an_exported_tagger_gives_the_same_tags_in_transformers(finetuned, tmp_path, cli):
    cli("export", f"--model={finetuned}", f"--output={tmp_path}")
    peer, report = transformers.AutoModelForTokenClassification.from_pretrained(tmp_path, output_loading_info=True)
    assert not report["missing_keys"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    for words, predicted in zip(SENTENCES, glossax.load(finetuned).predict(SENTENCES), strict=True):
        inputs = tokenizer(words, is_split_into_words=True, return_tensors="pt")
        with torch.no_grad():
            best = peer(**inputs).logits[0].argmax(-1).tolist()
        tags = [peer.config.id2label[best[inputs.word_to_tokens(word).start]] for word in range(len(words))]
        assert tags == [word["upos"] for word in predicted]


@pytest.mark.parametrize("preset", ["classify", "nli"])
def test_an_exported_classifier_gives_the_same_probabilities_in_transformers(preset, trained):
    folder = trained(preset) / "model"
    peer, report = transformers.AutoModelForSequenceClassification.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    texts = ("The boat is good .", "The boat is not here .")[: 1 + (preset == "nli")]
    shares = peer(**transformers.AutoTokenizer.from_pretrained(folder)(*texts, return_tensors="pt")).logits.softmax(-1)
    assert load_uncalibrated(folder).predict([texts], confidence=True) == [
        {"label": peer.config.id2label[shares.argmax().item()], "confidence": pytest.approx(shares.max().item(), 1e-4)}
    ]


def test_an_exported_qa_head_gives_the_same_span_and_probability_in_transformers(trained):
    folder = trained("qa") / "model"
    peer, report = transformers.AutoModelForQuestionAnswering.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    pair = ("Who ?", "We met Tom there .")
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(*pair, return_tensors="pt")
    places = [0, *(place for place, text in enumerate(inputs.sequence_ids()) if text == 1)]
    starts, ends = (logits[0, places].softmax(-1) for logits in peer(**inputs).values())
    (found,) = load_uncalibrated(folder).predict([pair], confidence=True)
    assert found["end"] == inputs.token_to_chars(places[ends.argmax()]).end
    assert found["confidence"] == pytest.approx((starts.max() * ends.max()).item(), rel=1e-3)


def test_an_exported_entity_head_gives_the_same_tags_in_transformers(trained):
    folder = trained("ner") / "model"
    peer, report = transformers.AutoModelForTokenClassification.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    words = ["Tom", "Reed", "sails", "to", "Oban", "."]
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(words, is_split_into_words=True, return_tensors="pt")
    best = peer(**inputs).logits[0].argmax(-1).tolist()
    tags = [peer.config.id2label[best[inputs.word_to_tokens(word).start]] for word in range(len(words))]
    assert tags == [word["tag"] for word in glossax.load(folder).predict([words])[0]]
