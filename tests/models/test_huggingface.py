import dataclasses
import json
import shutil

import jax
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from glossax import UserError
from glossax.models import huggingface, portable
from glossax.models.families import FAMILIES
from glossax.tasks.registry import find_task
from glossax.tasks.ud.treebank import Treebank

QUERY = "roberta.encoder.layer.1.attention.self.query.weight"


@pytest.fixture
def folder(pretrained, tmp_path):
    return shutil.copytree(pretrained / "model", tmp_path / "model")


def rewrite(folder, change):
    save_file(change(load_file(folder / "model.safetensors")), folder / "model.safetensors")


def assert_same_params(a, b, tolerance=0.0):
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, rtol=tolerance), a.params, b.params)


def test_old_layer_norm_names_and_bare_encoders_load(folder, pretrained):
    def old(name):
        return name.removeprefix("roberta.").replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")

    rewrite(folder, lambda tensors: {old(name): value for name, value in tensors.items()})
    assert_same_params(huggingface.load(folder), huggingface.load(pretrained / "model"))


def test_sharded_bfloat16_weights_load_as_float32(folder, pretrained):
    tensors = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    shard_of = {name: f"model-{index % 2}.safetensors" for index, name in enumerate(tensors)}
    for shard in set(shard_of.values()):
        save_file({n: v.astype(ml_dtypes.bfloat16) for n, v in tensors.items() if shard_of[n] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    model = huggingface.load(folder)
    assert {leaf.dtype for leaf in jax.tree.leaves(model.params)} == {np.dtype("float32")}
    assert_same_params(model, huggingface.load(pretrained / "model"), tolerance=2**-8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: {name: value for name, value in tensors.items() if name != QUERY}, f"{QUERY} is missing"),
        (lambda tensors: tensors | {QUERY: tensors[QUERY][:3]}, f"{QUERY} has shape"),
    ],
)
def test_a_missing_or_misshapen_weight_is_an_error(folder, change, message):
    rewrite(folder, change)
    with pytest.raises(UserError, match=message):
        huggingface.load(folder)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", '{"model_type": "mamba"}', "'mamba' is not one of"),
        ("config.json", "{", "cannot be read as JSON"),
        ("glossax.json", '{"format_version": 99}', "newer glossax"),
        ("model.safetensors", "torn", "cannot be read"),
        ("model.safetensors", None, "never unpickles"),
        ("tokenizer.json", "{}", "cannot read the tokenizer"),
        ("tokenizer.json", None, "has no tokenizer"),
    ],
)
def test_a_broken_folder_is_explained(folder, name, content, message):
    (folder / name).unlink()
    if content:
        (folder / name).write_text(content)
    with pytest.raises(UserError, match=message):
        huggingface.load(folder)


def test_a_head_is_exported_as_its_task_says_and_not_by_the_names_of_its_labels():
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class OverMixedLayers(Treebank):
        exports_as = None

    labels = {"tags": ["NOUN", "VERB"]}
    plain = find_task("pos").but(labels=labels, options={"layer": 3})
    assert portable.describe(plain.info, FAMILIES["bert"])["architectures"] == ["BertForTokenClassification"]
    assert (
        portable.describe(OverMixedLayers(name="mixed", tags=True, parses=False, labels=labels).info, FAMILIES["bert"])
        == {}
    )
