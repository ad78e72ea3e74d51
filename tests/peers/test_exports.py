"""What glossax trains, in the hands of transformers and the official UD scorer."""

import json

import numpy as np
import pytest
import torch
import transformers
from udtools import udeval

import glossax
from glossax.text import conllu, plain, vocabulary
from tests.samples import SAMPLE, awkward, real_data

SENTENCES = [sentence.words for sentence in conllu.read(SAMPLE / "dev.conllu")]


@pytest.mark.parametrize("algorithm", ["bpe", "unigram"])
def test_a_new_tokenizer_gives_the_same_ids_in_transformers(algorithm, pretrained, tmp_path):
    lines = [text for _, text in plain.read_paragraphs([SAMPLE / "raw.txt", awkward("15")])]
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


@pytest.mark.parametrize("name", ["sample", "04", "08b", "ud/fr_sequoia/fr_sequoia-ud-test.conllu"])
def test_scores_equal_the_official_scorers(name, finetuned, tmp_path, cli):
    gold = SAMPLE / "dev.conllu" if name == "sample" else real_data(name) if "/" in name else awkward(name)
    cli("predict", f"--model={finetuned}", f"--input={gold}", f"--output={(system := tmp_path / 'system.conllu')}")
    official = udeval.evaluate(udeval.load_conllu_file(str(gold)), udeval.load_conllu_file(str(system)))
    ours = json.loads(cli("score", "--task=ud", f"--gold={gold}", f"--system={system}", "--json").out)
    assert ours == pytest.approx({name.lower(): 100 * official[name].f1 for name in ("UPOS", "UAS", "LAS")})
