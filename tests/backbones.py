"""A small model of each family, and the objectives that go with them."""

import dataclasses
import functools

import jax
import numpy as np

from glossax.models import families, model
from glossax.models.families.family import Size
from glossax.text.inputs import characters, pixels, spellings
from glossax.text.subwords import vocabulary

# Each family that differs from the others in more than its names, with the objectives to try on it.
PRESETS = {
    "modernbert": ["bytes"],
    "bert": ["next_sentence"],
    "electra": ["electra"],
    "deberta-v2": ["tiny"],
    "xmod": ["xmod"],
    "canine": ["canine"],
    "vit_mae": ["pixel"],
    "t5": ["spans"],
    "elmo": ["elmo", "context2vec"],
    **{name: ["causal"] for name in ("gpt2", "llama", "bloom", "lstm", "feedforward", "convolutional")},
}
RUNS = [(preset, family) for family, presets in PRESETS.items() for preset in presets]

_INPUTS = {"characters": characters.new, "spelled words": spellings.new, "pixels": lambda: pixels.new(None)}


@functools.cache
def random_model(family, tokenizer, **keys):
    """Every weight is random, so that none hides a mistake by being 0 or 1. Nothing is compiled."""
    reads = families.FAMILIES[family].reads
    inputs = _INPUTS[reads]() if reads in _INPUTS else vocabulary.for_reader(tokenizer, reads)
    hf_config = families.new_keys(family, Size(layers=2, width=32, heads=4, row_length=64, inputs=inputs)) | keys
    if family == "xmod":
        hf_config |= {"languages": ["wo", "fr"], "default_language": "fr"}
    config = families.read_config(hf_config, family)
    found = model.Model(
        config=config, tokenizer=inputs, params={"encoder": drawn(config.shapes())}, hf_config=hf_config
    )
    if own := families.FAMILIES[family].own_head:
        head = drawn(jax.eval_shape(config.init_output, jax.random.key(0)))
        info = model.HeadInfo(task=own[1], exports_as=own[0], pretrains=True)
        return dataclasses.replace(found, params=found.params | {"head": head}, heads={own[1]: info})
    return found


def drawn(shapes):
    rng = np.random.default_rng(0)

    def draw(path, leaf):
        return (rng.normal(0, 0.2, leaf.shape) + (path[-1].key == "scale")).astype(np.float32)

    return jax.tree.map_with_path(draw, shapes)
