"""An accelerator rounds the inputs of every float32 product that does not ask for the highest precision."""

import re

import jax
import numpy as np

from glossax.models import model
from glossax.tasks.pretraining import bitext
from glossax.tasks.ud.biaffine import Parser
from glossax.text import packing


def assert_exact(loss, params):
    products = re.findall(r"stablehlo\.dot_general.*", jax.jit(jax.grad(loss)).lower(params).as_text())
    assert products
    assert [product for product in products if "precision = [HIGHEST, HIGHEST]" not in product] == []


def test_the_parser_rounds_nothing_in_float32():
    parser, states = Parser(3, 0.0, "float32"), np.ones((1, 4, 8), np.float32)

    def total(parser):
        return (
            parser.arcs(states, np.arange(4)[None]).sum() + parser.relations(states, np.zeros((1, 4), np.int32)).sum()
        )

    params = jax.eval_shape(lambda: parser.init(jax.random.key(0), method=total))
    assert_exact(lambda params: parser.apply(params, method=total), params)


def test_the_encoder_and_the_alignment_loss_round_nothing_in_float32(tokenizer):
    config, loss = model.new_config("tiny", tokenizer, 32), bitext.Alignment()
    segments = bitext.alignment_segments(bitext.encode([("No.", "Non.")], tokenizer, 32), tokenizer)
    batch = packing.stack_rows([loss.finish_row(packing.fill_row(segments, 32), None, None)], 1)
    params = {"encoder": config.shapes()}
    assert_exact(lambda params: loss.losses(config, params, batch)["gold_pairs"], params)
