"""Probes against scikit-learn, tickets against torch, and categorical bias against transformers."""

import shutil

import numpy as np
import pytest
import torch
import transformers
from sklearn.linear_model import LogisticRegression
from torch.nn.utils import prune

import glossax
from glossax.analysis import probes, tickets


def test_a_probe_is_scikit_learns_logistic_regression():
    rng = np.random.default_rng(0)
    labels, is_training = rng.integers(3, size=200), rng.random(200) < 0.7
    raw = (rng.normal(size=(200, 12)) + rng.normal(size=(3, 12))[labels]) @ rng.normal(size=(12, 12))
    vectors = np.asarray(probes.standardised(raw, raw))
    peer = LogisticRegression(C=1 / (probes.PENALTY * is_training.sum()), fit_intercept=False, tol=1e-8, max_iter=1000)
    peer.fit(vectors[is_training].astype(float), labels[is_training])
    np.testing.assert_allclose(probes.fit(vectors, labels[None], is_training[None], 3)[0].T, peer.coef_, atol=0.01)


def test_a_ticket_keeps_what_torch_keeps():
    torch.manual_seed(0)
    layers = {"a": torch.nn.Linear(30, 20), "b": torch.nn.Linear(7, 50)}
    masks = tickets.largest({name: layer.weight.detach().numpy() for name, layer in layers.items()}, 950 - 380)
    prune.global_unstructured([(layer, "weight") for layer in layers.values()], prune.L1Unstructured, amount=0.4)
    for name, layer in layers.items():
        np.testing.assert_array_equal(masks[name], layer.weight_mask.numpy())


def test_categorical_bias_has_the_probabilities_of_transformers(pretrained, tmp_path):
    templates, targets, attributes = (
        ["the [AAA] sees the [TTT] .", "a [TTT] or [AAA]"],
        ["boat", "old harbourmaster", "bread"],
        ["baker", "quay"],
    )
    for name, lines in {"templates": templates, "targets": targets, "attributes": attributes}.items():
        (tmp_path / f"{name}.txt").write_text("\n".join(lines))
    folder = shutil.copytree(pretrained / "model", tmp_path / "model")
    model = transformers.AutoModelForMaskedLM.from_pretrained(folder).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    torch.manual_seed(0)
    for weights in model.parameters():  # so short a pretraining hardly reads the context
        weights.data += 0.1 * torch.randn_like(weights)
    model.save_pretrained(folder)

    def log_probability(template, target, attribute, hidden):
        ids, is_target, is_masked = [tokenizer.cls_token_id], [False], [False]
        for word in template.split():
            own = tokenizer({"[TTT]": target, "[AAA]": attribute}.get(word, word), add_special_tokens=False).input_ids
            ids, is_target, is_masked = (
                ids + own,
                is_target + [word == "[TTT]"] * len(own),
                is_masked + [word in hidden] * len(own),
            )
        given = [*np.where(is_masked, tokenizer.mask_token_id, ids), tokenizer.sep_token_id]
        scores = model(torch.tensor([given])).logits[0].log_softmax(-1)
        return sum(scores[place, ids[place]].item() for place in np.flatnonzero(is_target))

    variances = [
        np.var([log_probability(t, n, a, ["[TTT]"]) - log_probability(t, n, a, ["[TTT]", "[AAA]"]) for n in targets])
        for t in templates
        for a in attributes
    ]
    (found,) = glossax.bias(folder, tmp_path / "targets.txt").values()
    assert found[tmp_path.name]["score"] == pytest.approx(np.mean(variances), rel=1e-3)
