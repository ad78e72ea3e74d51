"""Real models from the hub, against transformers."""

import json

import jax
import numpy as np
import pytest
import torch
import transformers

from glossax.models import huggingface
from glossax.models.backbone import word_table
from glossax.models.editing import surgery
from glossax.models.encoder import Encoder
from glossax.tasks.pretraining.mlm import MlmHead
from glossax.text import conllu, packing
from glossax.text.corpus import documents
from glossax.text.subwords import resizing
from glossax.workflows import model_sources
from tests.samples import awkward, real_data

MBERT, XLMR = "google-bert/bert-base-multilingual-cased", "FacebookAI/xlm-roberta-base"
MODERNBERT = "answerdotai/ModernBERT-base"
TEXTS = ["Le chat dort sur le canapé.", "Ci wàllu xay Kajoor moo doonoon seetub Senegaal, 渔民 в 2020."]


@pytest.mark.parametrize("name", [MBERT, XLMR, MODERNBERT])
def test_hidden_states_and_logits_match(name):
    model = model_sources.find_model(name).load()
    texts = [TEXTS[0] * (10 if name == MODERNBERT else 1), TEXTS[1]]  # past the reach of its local attention
    ids = transformers.AutoTokenizer.from_pretrained(name)(texts).input_ids
    tokenizer = model.tokenizer
    assert ids == [[tokenizer.cls_id, *pieces.ids, tokenizer.sep_id] for pieces in tokenizer.encode_text(texts)]
    ids[0][2] = tokenizer.mask_id

    peer = transformers.AutoModelForMaskedLM.from_pretrained(name)
    with torch.no_grad():
        outputs = [peer(torch.tensor([one]), output_hidden_states=True) for one in ids]

    @jax.jit
    def forward(params, batch):
        states = Encoder(model.config).apply({"params": params["encoder"]}, batch)
        head = MlmHead(model.config)
        return states, head.apply({"params": params["head"]}, states[-1][0], word_table(params["encoder"]))[None]

    row = packing.fill_row([{"ids": np.array(one)} for one in ids], sum(map(len, ids)))
    states, logits = forward(model.params, packing.stack_rows([row], 1))
    assert len(states) == len(outputs[0].hidden_states)
    largest = 100
    for layer, state in enumerate(states):
        expected = torch.cat([output.hidden_states[layer] for output in outputs], 1)
        # ModernBERT norms only its first and last states. The others reach 22,000, where torch's own float32 is 0.4
        # from its float64.
        largest = max(largest, float(expected.abs().max()))
        scale = largest / 20 if name == MODERNBERT and 0 < layer < len(states) - 1 else 1
        np.testing.assert_allclose(state, expected, atol=1e-3 * scale, rtol=0)
    np.testing.assert_allclose(logits, torch.cat([output.logits for output in outputs], 1), atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", [MBERT, XLMR, MODERNBERT])
def test_an_extended_and_trimmed_model_gives_the_same_ids_and_states_in_transformers(name, tmp_path):
    new_text = "Xamxamu ᱥᱟᱱᱛᱟᱲᱤ làkk"
    model = model_sources.find_model(name).load()
    model = surgery.without_layers(model, range(3, 100))
    units = resizing.count_units([new_text] * 5, model.tokenizer)
    extended = surgery.with_vocabulary(model, resizing.extend(model.tokenizer, units, 50), 0)
    assert len(extended.tokenizer.encode_text([new_text])[0].ids) <= 4
    units = resizing.count_units([new_text, *TEXTS], extended.tokenizer)
    trimmed = surgery.with_vocabulary(extended, resizing.trim(extended.tokenizer, units), 0)
    assert trimmed.config.vocab_size < 1000

    states = []
    for folder, one in ((tmp_path / "extended", extended), (tmp_path / "trimmed", trimmed)):
        huggingface.save(one, folder)
        peer, report = transformers.AutoModelForMaskedLM.from_pretrained(folder, output_loading_info=True)
        assert not report["missing_keys"]
        inputs = transformers.AutoTokenizer.from_pretrained(folder)(
            [new_text, *TEXTS], padding=True, return_tensors="pt"
        )
        for ids, pieces in zip(inputs.input_ids, one.tokenizer.encode_text([new_text, *TEXTS]), strict=True):
            assert ids[ids != one.tokenizer.pad_id].tolist() == [
                one.tokenizer.cls_id,
                *pieces.ids,
                one.tokenizer.sep_id,
            ]
        states.append(peer(**inputs, output_hidden_states=True).hidden_states[-1].detach())
    np.testing.assert_allclose(*states, atol=1e-4)


@pytest.mark.parametrize(("name", "vanished", "sentence", "word"), [(MBERT, 10, 1233, 712), (XLMR, 9, 911, 561)])
def test_awkward_words_get_their_pieces(name, vanished, sentence, word, capsys):
    tokenizer = model_sources.find_tokenizer(name)

    def encode(number):
        return tokenizer.encode_words([sentence.words for sentence in conllu.read(awkward(number))])

    assert [len(set(pieces.word_starts)) for pieces in encode("01")] == [11, 3, 1]
    assert f"no pieces for {vanished} words" in capsys.readouterr().err

    long = encode("07")
    assert (len(long[1].ids), np.diff(long[2].word_starts).max()) == (sentence, word)

    raw = tokenizer.encode_text([text for _, text in documents.read_paragraphs([awkward("15")])])
    control = [tokenizer.cls_id, tokenizer.sep_id, tokenizer.pad_id, tokenizer.mask_id]
    assert not any(np.isin(pieces.ids, control).any() for pieces in (*encode("02"), *raw))
    assert len(raw[1].word_starts) > len(raw[1].ids) * 0.9  # Chinese


@pytest.mark.parametrize(
    ("name", "options"), [("FacebookAI/roberta-base", {"add_prefix_space": True}), ("dslim/bert-base-NER", {})]
)
def test_byte_level_and_vocab_txt_tokenizers_match(name, options):
    words = ["Unhappily", "the", "café", "closed", "."]
    peer = transformers.AutoTokenizer.from_pretrained(name, **options)
    (pieces,) = model_sources.find_tokenizer(name).encode_words([words])
    assert pieces.ids.tolist() == peer(words, is_split_into_words=True, add_special_tokens=False).input_ids


# From an independent PyTorch program.
@pytest.mark.parametrize(
    ("language", "limit", "expected"),
    [
        ("fi", 100, ".7380 .6656 .7123 .7436 .7801 .8003 .8249 .8325 .8183 .7961 .7291 .6548 .6952"),
        ("ru", 1000, ".5012 .5330 .5908 .6508 .6990 .7338 .7660 .7604 .7559 .7339 .7019 .6656 .6425"),
    ],
)
def test_cka_of_multilingual_bert_on_pud(language, limit, expected, cli):
    source, target = (real_data(f"ud/pud/{code}_pud-ud-test.conllu") for code in ("en", language))
    out = cli(
        "similarity", f"--model={MBERT}", f"--source={source}", f"--target={target}", f"--limit={limit}", "--json"
    ).out
    assert json.loads(out) == {str(target): pytest.approx(list(map(float, expected.split())), abs=0.002)}


def test_inspect_shows_a_whole_line_lost_to_one_unknown_piece(cli):
    found = json.loads(cli("inspect", f"--input={awkward('15')}", f"--model={MBERT}", "--json").out)["model"]
    assert (found["worst_words"][0]["characters"], found["worst_words"][0]["pieces"]) == (1680, 1)


@pytest.mark.parametrize(("treebank", "rate"), [("wo_wtb", 0.1), ("mt_mudt", 2.1), ("ug_udt", 38.4)])
def test_unknown_rates_of_multilingual_bert(treebank, rate, cli):
    path = real_data(f"ud/{treebank}/{treebank}-ud-train.conllu")
    found = json.loads(cli("inspect", f"--input={path}", f"--model={MBERT}", "--json").out)["model"]
    assert found["unknown_rate"] == pytest.approx(rate, abs=0.05)
