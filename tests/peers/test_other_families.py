"""Small random decoders, encoder-decoders, and models of characters and pixels, against transformers."""

import jax
import numpy as np
import pytest
import torch
import transformers

from glossax.models import decoder, huggingface
from glossax.models.backbone import Backbone
from glossax.tasks.pretraining import causal, electra
from glossax.tasks.pretraining.next_sentence import NextSentence
from glossax.tasks.pretraining.pixels import MaskedPixels
from glossax.text import packing
from glossax.text.inputs import characters, loading, pixels
from glossax.text.packing import IGNORE
from tests.peers.gradients import assert_same_gradients

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
T5 = {
    "d_model": 32,
    "d_kv": 6,
    "d_ff": 48,
    "num_layers": 2,
    "num_decoder_layers": 3,
    "num_heads": 4,
    "decoder_start_token_id": 1,
}
T5 |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 7}
SLOWED = {"rope_type": "llama3", "rope_theta": 50.0, "factor": 4.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}

IDS = [np.random.default_rng(n).integers(5, 400, n).astype(np.int32) for n in (11, 5)]
TARGETS = [np.random.default_rng(n).integers(5, 400, n).astype(np.int32) for n in (3, 10)]


def both(kind, family, inputs, folder, untie=False, **keys):
    """Returns a random model in transformers, and the same in glossax. It must also come back from glossax whole."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **keys)
    peer = (kind.from_config(config) if hasattr(kind, "from_config") else kind(config)).eval()
    if untie:
        peer.lm_head.weight = torch.nn.Parameter(torch.zeros_like(peer.lm_head.weight))
    for parameter in peer.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    peer.save_pretrained(folder / "peer")
    inputs.save(folder / "peer")
    model = huggingface.load(folder / "peer")

    huggingface.save(model, folder / "export")
    again, report = kind.from_pretrained(folder / "export", output_loading_info=True)
    assert not any(report.values())
    assert all(torch.equal(own, again.state_dict()[name]) for name, own in peer.state_dict().items())
    assert getattr(again.config, "scale_decoder_outputs", None) == getattr(config, "scale_decoder_outputs", None)
    return peer, model


def rows(length=20, **named):
    segments = [dict(zip(named, values, strict=True)) for values in zip(*named.values(), strict=True)]
    return packing.stack_rows([packing.fill_row(segments, length)], 1)


def tensor(ids):
    return torch.tensor(ids, dtype=torch.long)[None]


def assert_same_loss(loss, expected, model, peer, folder):
    expected.backward()
    found, gradients = jax.jit(jax.value_and_grad(loss))(model.params)
    assert float(found) == pytest.approx(expected.item(), rel=1e-5)
    assert_same_gradients(model, gradients, peer, folder)


def assert_same_logits(model, batch, outputs):
    logits = jax.jit(lambda p: decoder.last_states(model.config, p, batch) @ decoder.output_table(p).T)(model.params)
    expected = torch.cat([output.logits[0] for output in outputs]).detach()
    np.testing.assert_allclose(logits[0, : len(expected)], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("family", "keys"),
    [
        ("gpt2", {"n_embd": 32, "n_layer": 2, "n_head": 4}),
        ("llama", SIZES | {"num_key_value_heads": 2, "head_dim": 12}),
        (
            "llama",
            SIZES | {"tie_word_embeddings": True, "rope_parameters": SLOWED | {"original_max_position_embeddings": 32}},
        ),
        ("bloom", {"hidden_size": 36, "n_layer": 2, "n_head": 6}),
    ],
)
def test_decoders_match(family, keys, tokenizer, tmp_path):
    peer, model = both(transformers.AutoModelForCausalLM, family, tokenizer, tmp_path, vocab_size=400, **keys)
    outputs = [peer(tensor(ids), labels=tensor(ids)) for ids in IDS]
    task = causal.Causal(tokenizer=tokenizer)
    batch = packing.stack_rows([task.finish_row(packing.fill_row([{"ids": ids} for ids in IDS], 20), None)], 1)
    assert_same_logits(model, batch, outputs)
    expected = sum(output.loss * (len(ids) - 1) for output, ids in zip(outputs, IDS, strict=True))
    assert_same_loss(
        lambda params: task.losses(model.config, params, batch)["gold_ids"], expected, model, peer, tmp_path
    )


@pytest.mark.parametrize(
    ("family", "keys"),
    [("t5", {}), ("t5", {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}), ("mt5", {})],
)
def test_encoder_decoders_match(family, keys, tokenizer, tmp_path):
    kind, untie = transformers.AutoModelForSeq2SeqLM, bool(keys) or family == "mt5"
    peer, model = both(kind, family, tokenizer, tmp_path, untie, vocab_size=400, **T5, **keys)
    outputs = [peer(tensor(ids), labels=tensor(target)) for ids, target in zip(IDS, TARGETS, strict=True)]
    written = rows(target_ids=[np.append(1, own[:-1]) for own in TARGETS], gold_ids=TARGETS, length=16)
    batch = written | rows(ids=IDS) | {"target_segments": written["segments"]}
    assert_same_logits(model, batch, outputs)
    expected = sum(output.loss * len(ids) for output, ids in zip(outputs, TARGETS, strict=True))
    assert_same_loss(
        lambda params: causal.next_pieces(model.config, params, batch).loss(), expected, model, peer, tmp_path
    )


def with_head(task, model):
    head = task.start_from(model, task.init_head(model.config, jax.random.key(0)))
    return huggingface.with_heads(model, {task.name: task.info}, head)


def test_electras_detector_matches(tokenizer, tmp_path):
    peer, model = both(
        transformers.ElectraForPreTraining, "electra", tokenizer, tmp_path, vocab_size=400, embedding_size=16, **SIZES
    )
    model, replaced = with_head(electra.Electra(tokenizer=tokenizer), model), [ids % 2 for ids in IDS]
    expected = sum(
        peer(tensor(ids), labels=tensor(own)).loss * len(ids) for ids, own in zip(IDS, replaced, strict=True)
    )
    batch = rows(ids=IDS, gold_replaced=replaced)

    def loss(params):
        return electra.detection_losses(model.config, params, batch, batch["gold_replaced"] == 1)[0].sum()

    assert_same_loss(loss, expected, model, peer, tmp_path)


def test_next_sentence_prediction_matches(tokenizer, tmp_path):
    peer, model = both(transformers.BertForPreTraining, "bert", tokenizer, tmp_path, vocab_size=400, **SIZES)
    task, ids = NextSentence(tokenizer=tokenizer), IDS[0]
    model, types = with_head(task, model), (np.arange(len(ids)) > 5).astype(np.int32)
    expected = peer(
        tensor(ids), token_type_ids=tensor(types), labels=tensor(ids), next_sentence_label=torch.tensor([1])
    ).loss
    batch = rows(ids=[ids], types=[types], gold_ids=[ids], picked=[np.arange(len(ids))])
    batch |= {"openings": np.array([[0]]), "gold_follows": np.array([[1]])}

    def loss(params):
        losses = task.losses(model.config, params, batch)
        return losses["gold_ids"] / len(ids) + losses["gold_follows"]

    assert_same_loss(loss, expected, model, peer, tmp_path)


def test_canine_matches(tmp_path):
    keys = SIZES | {"num_hash_buckets": 64, "max_position_embeddings": 64, "local_transformer_stride": 8}
    peer, model = both(transformers.CanineForTokenClassification, "canine", characters.new(), tmp_path, **keys)
    texts = ["Ndaw si ሰላም 𐌰", "naa", "waaw, dégg"]
    ids = [model.tokenizer.bounded(pieces.ids) for pieces in model.tokenizer.encode_text(texts)]
    assert [own.tolist() for own in ids] == transformers.AutoTokenizer.from_pretrained(tmp_path / "export")(texts)[
        "input_ids"
    ]

    batch, expected = rows(ids=ids, length=40), torch.cat([peer.canine(tensor(own))[0][0] for own in ids])
    found = jax.jit(Backbone.states, static_argnums=0)(model.config, model.params["encoder"], batch)[-1]
    np.testing.assert_allclose(found[0, : len(expected)], expected.detach(), atol=1e-4)

    def loss(params):
        return jax.numpy.sin(model.config.states(params["encoder"], batch)[-1][0, : len(expected)]).sum()

    assert_same_loss(loss, expected.sin().sum(), model, peer, tmp_path)


def test_pixel_matches_given_the_same_mask(tmp_path):
    sizes = {f"decoder_{key}": value // 2 for key, value in SIZES.items()}
    keys = SIZES | sizes | {"image_size": [16, 16 * 9], "num_channels": 1, "norm_pix_loss": True, "mask_ratio": 0.3}
    peer, model = both(transformers.ViTMAEForPreTraining, "vit_mae", pixels.new(None), tmp_path, **keys)
    patches = model.tokenizer.bounded(model.tokenizer.encode_text(["The boat leaves the harbour at noon."])[0].ids[:8])
    image = torch.tensor(patches[1:].reshape(9, 16, 16) / 255).float().permute(1, 0, 2).reshape(1, 1, 16, -1)
    patchify = peer.patchify
    peer.patchify = lambda values, **_: patchify(
        values, interpolate_pos_encoding=True
    )  # allows an image that is no square
    output = peer(image, noise=torch.rand(1, 9))

    hidden = np.append(IGNORE, np.where(output.mask[0] > 0, 0, IGNORE))
    batch = rows(ids=[patches[:3], patches], gold_pixels=[np.full(3, IGNORE), hidden])
    task = MaskedPixels(tokenizer=model.tokenizer)
    expected = output.loss * output.mask.sum()
    assert_same_loss(
        lambda params: task.losses(model.config, params, batch)["gold_pixels"], expected, model, peer, tmp_path
    )


def test_byt5s_folder_gives_its_ids(tmp_path):
    (peer := transformers.ByT5Tokenizer()).save_pretrained(tmp_path)
    ours, text = loading.load(tmp_path), "Ñaata  ሰላም\t🙂\x00ÿ"
    assert ours.bounded(ours.encode_text([text])[0].ids)[1:].tolist() == peer(text)["input_ids"]
    assert (ours.size, ours.sentinel_ids[0]) == (len(peer), peer.convert_tokens_to_ids("<extra_id_0>"))
