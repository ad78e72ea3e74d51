"""Real decoders and encoder-decoders write the same text as in transformers."""

import json

import numpy as np
import pytest
import torch
import transformers
from torchmetrics.functional import text as metrics

import glossax
from glossax.models.layers.lstm import Lstm
from glossax.text.subwords.vocabulary import (
    DECODER,
    ENCODER,
    ENCODER_DECODER,
    VocabularyOptions,
    for_reader,
    train_tokenizer,
)
from tests.samples import SAMPLE

PROMPTS = [
    "The capital of Senegal is",
    "translate English to German: The boat leaves the harbour at noon.",
    "Ñaata la?",
]


@pytest.mark.parametrize(
    "name", ["distilbert/distilgpt2", "google-t5/t5-small", "google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M"]
)
def test_greedy_text_is_the_same(name, tmp_path, cli):
    (path := tmp_path / "prompts.txt").write_text("\n".join(PROMPTS))
    lines = cli("generate", f"--model={name}", f"--input={path}", "--max_new_pieces=12", "--precision=float32").out
    kind = transformers.AutoModelForSeq2SeqLM if "t5" in name else transformers.AutoModelForCausalLM
    peer, tokenizer = kind.from_pretrained(name, dtype=torch.float32), transformers.AutoTokenizer.from_pretrained(name)
    for prompt, line in zip(PROMPTS, lines.splitlines(), strict=True):
        inputs = tokenizer(prompt, return_tensors="pt")
        ids = peer.generate(**inputs, max_new_tokens=12, do_sample=False)[
            0, 0 if "t5" in name else inputs.input_ids.shape[1] :
        ]
        expected = tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        assert json.loads(line) == {"prompt": prompt, "text": expected}


def test_the_error_rates_of_text_to_text_agree_with_torchmetrics():
    answers, guesses = ["ndaw si dem na ca dëkk ba", "waaw", "a b c"], ["ndaw dem naa ca dëkk", "waaw", "x"]
    gold, system = ([{"source": str(n), "target": text} for n, text in enumerate(own)] for own in (answers, guesses))
    scores = glossax.score("text2text", gold, system)
    assert scores["wer"] == pytest.approx(100 * metrics.word_error_rate(guesses, answers).item())
    assert scores["cer"] == pytest.approx(100 * metrics.char_error_rate(guesses, answers).item())


@pytest.mark.parametrize("algorithm", ["wordpiece", "byte_bpe", "bytes", "bpe", "unigram"])
def test_a_new_tokenizer_gives_the_same_ids_in_transformers(algorithm, tmp_path):
    options = VocabularyOptions(size=400, algorithm=algorithm, coverage=1.0, sample_lines=1000, byte_fallback=True)
    tokenizer, text = (
        train_tokenizer((SAMPLE / "raw.txt").read_text().splitlines(), options, 0),
        "The boat's ሰላም, unharboured.",
    )
    (ids,) = (pieces.ids for pieces in tokenizer.encode_text([text]))
    for reader, expected in (
        (ENCODER, tokenizer.bounded(ids)),
        (DECODER, tokenizer.bounded(ids)[:-1]),
        (ENCODER_DECODER, tokenizer.bounded(ids)[1:]),
    ):
        for_reader(tokenizer, reader).save(tmp_path)
        assert transformers.AutoTokenizer.from_pretrained(tmp_path)(text)["input_ids"] == expected.tolist()


def test_the_lstm_is_torchs_with_one_added_to_the_forget_gate():
    torch.manual_seed(0)
    peer, x = torch.nn.LSTM(5, 3), torch.randn(7, 2, 5)

    def ours(weights):  # torch has the update before the read gate
        return torch.cat([weights.detach().chunk(4)[gate] for gate in (0, 1, 3, 2)]).numpy().T

    bias = ours(peer.bias_ih_l0 + peer.bias_hh_l0) - np.repeat([0, 1, 0, 0], 3)
    params = {"input": {"kernel": ours(peer.weight_ih_l0), "bias": bias}, "kernel": ours(peer.weight_hh_l0)}
    np.testing.assert_allclose(
        Lstm(3).apply({"params": params}, x.numpy(), np.ones((7, 2))), peer(x)[0].detach(), atol=1e-5
    )
