import dataclasses

import numpy as np
import torch
from safetensors.numpy import load_file

from glossax.models import huggingface


def assert_same_gradients(model, gradients, peer, folder):
    """Compares by the names in a saved file, under which transformers also saves its gradients here."""
    huggingface.save_weights(dataclasses.replace(model, params=gradients, other_tensors={}), folder / "gradients")
    for parameter in peer.parameters():
        parameter.data = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
    peer.save_pretrained(folder / "their-gradients")
    ours, theirs = load_file(folder / "gradients"), load_file(folder / "their-gradients/model.safetensors")
    theirs = {name.replace("decoder_encoder.layer", "decoder_layers"): own for name, own in theirs.items()}
    ours = {name: own for name, own in ours.items() if not name.startswith("glossax.")}
    assert {name for name, own in theirs.items() if own.any()} <= set(ours)
    for name, gradient in ours.items():
        np.testing.assert_allclose(gradient, theirs[name], atol=2e-4, rtol=1e-3, err_msg=name)
