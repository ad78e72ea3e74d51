"""Small random models of each family, against transformers."""

import jax
import numpy as np
import pytest
import torch
import transformers

import glossax
from glossax.models import huggingface
from glossax.models.encoder import Encoder
from glossax.tasks.pretraining.mlm import MaskedLanguageModel
from glossax.text import packing
from tests.peers.gradients import assert_same_gradients
from tests.samples import finetune_command, load_uncalibrated

BERT = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
CONFIGS = {
    "bert": BERT | {"hidden_act": "gelu_new"},
    "roberta": BERT,
    "xlm-roberta": BERT | {"type_vocab_size": 1, "layer_norm_eps": 1e-2},
    "camembert": BERT | {"hidden_act": "relu"},
    "distilbert": {"dim": 32, "n_layers": 2, "n_heads": 4, "hidden_dim": 48},
    "modernbert": BERT | {"local_attention": 4, "pad_token_id": 1, "classifier_pooling": "mean", "norm_eps": 1e-3},
    "electra": BERT | {"embedding_size": 16},
    "xmod": BERT | {"languages": ["wo", "fr"], "default_language": "fr"},
    # With so few buckets, the test's short texts reach the logarithmic ones.
    "deberta-v2": BERT
    | {
        "relative_attention": True,
        "share_att_key": True,
        "norm_rel_ebd": "layer_norm",
        "pos_att_type": "p2c|c2p",
        "position_biased_input": False,
        "position_buckets": 6,
        "max_relative_positions": 9,
        "conv_kernel_size": 3,
    },
}
IDS = [np.random.default_rng(n).integers(5, 400, n) for n in (7, 4)]


def random_model(family, kind, tokenizer, folder, **changes):
    torch.manual_seed(0)
    peer = kind.from_config(
        transformers.AutoConfig.for_model(family, vocab_size=400, **CONFIGS[family], **changes)
    ).eval()
    for parameter in peer.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)  # biases and norms too
    peer.save_pretrained(folder)
    tokenizer.save(folder)
    return peer


@pytest.mark.parametrize("family", CONFIGS)
def test_outputs_and_gradients_match(family, tokenizer, tmp_path):
    peer = random_model(family, transformers.AutoModelForMaskedLM, tokenizer, tmp_path / "peer")
    outputs = [peer(torch.tensor(ids)[None], labels=torch.tensor(ids)[None], output_hidden_states=True) for ids in IDS]
    expected_loss = sum(output.loss * len(ids) for output, ids in zip(outputs, IDS, strict=True))
    expected_loss.backward()

    model = huggingface.load(tmp_path / "peer")
    row = packing.fill_row([{"ids": ids, "gold_ids": ids} for ids in IDS], 16) | {"picked": np.arange(16)}
    batch = packing.stack_rows([row], 1)
    for layer, states in enumerate(jax.jit(Encoder(model.config).apply)({"params": model.params["encoder"]}, batch)):
        expected = torch.cat([output.hidden_states[layer][0] for output in outputs])
        np.testing.assert_allclose(states[0, :11], expected.detach(), atol=2e-5)

    task = MaskedLanguageModel(tokenizer=tokenizer)
    loss, gradients = jax.jit(jax.value_and_grad(lambda p: task.losses(model.config, p, batch)["gold_ids"]))(
        model.params
    )
    assert float(loss) == pytest.approx(expected_loss.item(), rel=1e-5)
    assert_same_gradients(model, gradients, peer, tmp_path)


@pytest.mark.parametrize(
    ("family", "kind", "changes"),
    [
        *((family, transformers.AutoModelForMaskedLM, {}) for family in CONFIGS),
        ("bert", transformers.AutoModel, {}),
        *((family, transformers.AutoModelForSequenceClassification, {}) for family in CONFIGS),
        ("bert", transformers.AutoModelForSequenceClassification, {"num_labels": 1}),
        ("bert", transformers.AutoModelForTokenClassification, {}),
        ("distilbert", transformers.AutoModelForQuestionAnswering, {}),
        ("modernbert", transformers.AutoModel, {}),
        ("modernbert", transformers.AutoModelForSequenceClassification, {"num_labels": 1}),
        ("modernbert", transformers.AutoModelForTokenClassification, {}),
        ("modernbert", transformers.AutoModelForQuestionAnswering, {}),
        ("roberta", transformers.AutoModelForMaskedLM, {"tie_word_embeddings": False}),
    ],
)
def test_a_model_is_exported_back_unchanged(family, kind, changes, tokenizer, tmp_path, cli):
    peer = random_model(family, kind, tokenizer, tmp_path / "peer", **changes)
    cli("export", f"--model={tmp_path / 'peer'}", f"--output={tmp_path / 'out'}")
    again, report = kind.from_pretrained(tmp_path / "out", output_loading_info=True)
    assert not any(report.values())
    for parameter in again.parameters():
        parameter.data = parameter.data.clone()  # as mapped from the file it is unaligned, which changes the rounding
    ids = torch.tensor(IDS[0])[None]
    for before, after in zip(peer(ids).values(), again(ids).values(), strict=True):
        assert torch.equal(before, after)


def test_a_modernbert_that_was_trained_here_gives_the_same_tags_in_transformers(tmp_path, cli):
    keys = {"architecture": "modernbert", "vocab.size": 400, "train.steps": 20}
    cli(*finetune_command("tiny", tmp_path, keys, preset="pos"))
    peer, report = transformers.AutoModelForTokenClassification.from_pretrained(
        tmp_path / "model", output_loading_info=True
    )
    assert not any(report.values())
    words = ["The", "boat", "leaves", "."]
    inputs = transformers.AutoTokenizer.from_pretrained(tmp_path / "model")(
        words, is_split_into_words=True, return_tensors="pt"
    )
    shares = peer(**inputs).logits[0, [inputs.word_to_tokens(word).start for word in range(4)]].softmax(-1)
    (predicted,) = load_uncalibrated(tmp_path).predict([words], confidence=True)
    assert [word["upos"] for word in predicted] == [peer.config.id2label[tag] for tag in shares.argmax(-1).tolist()]
    assert [word["confidence"]["upos"] for word in predicted] == pytest.approx(shares.amax(-1).tolist(), abs=2e-4)


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "modernbert", "electra", "deberta-v2"])
def test_a_classifier_from_elsewhere_gives_the_same_probabilities(family, tokenizer, tmp_path):
    names = {"id2label": {0: "no", 1: "yes", 2: "maybe"}}
    peer = random_model(family, transformers.AutoModelForSequenceClassification, tokenizer, tmp_path, **names)
    ids = [tokenizer.cls_id, *tokenizer.encode_text(["The boat leaves."])[0].ids, tokenizer.sep_id]
    shares = peer(torch.tensor([ids])).logits.softmax(-1)
    assert glossax.load(tmp_path).predict(["The boat leaves."], confidence=True) == [
        {"label": peer.config.id2label[shares.argmax().item()], "confidence": pytest.approx(shares.max().item(), 1e-4)}
    ]
