import dataclasses
import itertools

import jax
import numpy as np
import pytest

from glossax.devices import sharding
from glossax.models import decoder, generation
from glossax.models.generation import Search
from glossax.models.jax_engine import make_runner
from glossax.text import packing
from glossax.text.subwords.tokenizer import Tokenizer
from tests.backbones import random_model

FEW = Tokenizer.from_pieces(["a", "b", "c"])
PROMPTS = [np.array(ids, np.int32) for ids in ([0, 5, 6, 7, 7, 5], [0, 6], [0, 7, 5])]


def runner_of(family):
    model = random_model(family, FEW, **({"num_key_value_heads": 2} if family == "llama" else {}))
    model = dataclasses.replace(model, tokenizer=FEW)  # without the sentinels, so that all texts can be listed
    return make_runner(model, sharding.make_mesh(), "float32")


@jax.jit(static_argnums=0)
def _all_logits(config, params, batch):
    return decoder.last_states(config, params, batch) @ decoder.output_table(params).T


def uncached(runner, prompt, new):
    """Returns the logits after the prompt and after each of the new pieces, from one pass over all of them."""
    model, first = runner.model, 0 if decoder.reads_source(runner.model.config) else len(prompt) - 1
    row = packing.fill_row([{"ids": np.array([*prompt, *new], np.int32)}], 16)
    if decoder.reads_source(model.config):
        written = packing.fill_row([{"ids": np.array([FEW.pad_id, *new], np.int32)}], 16)
        row = packing.fill_row([{"ids": prompt}], 16) | {
            "target_ids": written["ids"],
            "target_segments": written["segments"],
        }
    return np.asarray(_all_logits(model.config, model.params, packing.stack_rows([row], 1)))[
        0, first : first + len(new) + 1
    ]


def log_softmax(logits):
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


@pytest.mark.parametrize("family", ["gpt2", "llama", "bloom", "t5"])
def test_cached_and_uncached_decoding_agree(family):
    runner, limits = runner_of(family), [6, 4, 1]
    for prompt, limit, found in zip(
        PROMPTS, limits, generation.generate(runner, PROMPTS, limits, Search()), strict=True
    ):
        expected = []
        while (
            len(expected) < limit and (id_ := uncached(runner, prompt, expected)[-1, : FEW.size].argmax()) != FEW.sep_id
        ):
            expected.append(id_)
        assert found == expected

    answers = [np.array(ids, np.int32) for ids in ([5, 7, 6, 2], [6])]
    expected = [
        [log_softmax(uncached(runner, one, own))[range(len(own)), own].sum() for own in answers] for one in PROMPTS
    ]
    np.testing.assert_allclose(generation.likelihoods(runner, PROMPTS, answers), expected, atol=1e-4)


def test_a_wide_beam_finds_the_text_of_highest_mean_probability():
    runner = runner_of("llama")
    texts = {
        text[: text.index(FEW.sep_id) + 1] if FEW.sep_id in text else text
        for text in itertools.product(range(8), repeat=3)
    }
    for prompt, found in zip(PROMPTS, generation.generate(runner, PROMPTS, [3] * 3, Search(beams=64)), strict=True):
        best = max(texts, key=lambda text: log_softmax(uncached(runner, prompt, text))[range(len(text)), text].mean())
        assert found == [id_ for id_ in best if id_ != FEW.sep_id]


def test_draws_follow_the_tempered_nucleus_and_their_seeds():
    runner, count, search = runner_of("llama"), 2048, Search(temperature=2.0, top_p=0.7)
    shares = np.exp(log_softmax(uncached(runner, PROMPTS[0], [])[0] / 2))
    shares *= [shares[shares > own].sum() < 0.7 for own in shares]
    found = generation.generate(runner, PROMPTS[:1] * count, [1] * count, search, range(count))
    drawn = np.bincount([own[0] if own else FEW.sep_id for own in found], minlength=8) / count
    np.testing.assert_allclose(drawn, shares / shares.sum(), atol=0.035)
    assert not drawn[shares == 0].any()
    assert generation.generate(runner, PROMPTS[:1] * 128, [1] * 128, search, range(128)[::-1]) == found[:128][::-1]
