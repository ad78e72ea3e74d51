"""The usual tasks on the other backbones, and the adapters that add a language."""

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import glossax
from glossax.models import huggingface
from glossax.models.layers.adapters import Invertible
from glossax.train.trainable import TrainableWeights
from tests import made_up
from tests.backbones import drawn, random_model
from tests.samples import SAMPLE, command, losses, results

pytestmark = pytest.mark.usefixtures("narrow_heads")

SHORT = {"train.steps": 2, "train.batch_size": 2, "data.max_examples": 8, "data.max_dev_examples": 3}


@pytest.fixture
def saved(tokenizer, tmp_path):
    def save(family):
        huggingface.save(random_model(family, tokenizer), tmp_path / family)
        return tmp_path / family

    return save


def changed(before, after):
    old, new = (flatten_dict(huggingface.load(own).params, sep="/") for own in (before, after / "model"))
    return {path for path in new if path not in old or not np.array_equal(old[path], new[path])}


def tune(model, workdir, keys):
    usual = {
        "model": model,
        "data.train": SAMPLE / "raw.txt",
        "data.dev": "none",
        "data.max_length": 32,
        "train.steps": 3,
    }
    return command("pretrain", "mlm_tune", workdir, usual | keys)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "preset"), [("canine", "ner"), ("vit_mae", "qa"), ("elmo", "ner_lstm"), ("t5", "tag"), ("gpt2", "nli")]
)
def test_a_task_trains_on_another_backbone_and_its_export_scores_the_same(family, preset, saved, data, tmp_path, cli):
    cli(*made_up.command(preset, saved(family), data, run := tmp_path / "run", SHORT))
    assert not any("decoder" in path for path in flatten_dict(huggingface.load(run / "model").params))
    if not huggingface.load_config(run / "model").has_word_table:  # its ids are no rows, and must not be renumbered
        assert TrainableWeights.load(run / "checkpoints/initial").rows is None
    export = glossax.export(run, tmp_path / "onnx", format="onnx")
    (scores,) = huggingface.files.read_json(export / "config.json")["glossax_onnx"]["scores"].values()
    assert scores["jax"] == scores["onnx"] == results(run)["dev"][scores["metric"]]


def test_the_inverse_of_an_invertible_adapter_undoes_it(tokenizer):
    adapter, x = Invertible(random_model("bert", tokenizer).config), np.random.default_rng(0).normal(size=(3, 32))
    params = drawn(jax.eval_shape(adapter.init, jax.random.key(0), x))
    assert params["params"]["first"]["down"]["kernel"].shape == (16, 8)
    y = adapter.apply(params, x)
    assert np.abs(y - x).max() > 0.1
    np.testing.assert_allclose(adapter.apply(params, y, True), x, atol=1e-5)


def test_an_invertible_adapter_equals_that_of_the_adapters_library(tokenizer):
    """The expected values are from `NICECouplingBlock` of adapters 1.3.0, which needs an older transformers."""
    rng = np.random.default_rng(0)
    x, shapes = rng.normal(size=8), {"down": (4, 2), "up": (2, 4)}
    params = {
        half: {name: {"kernel": rng.normal(size=own), "bias": rng.normal(size=own[1])} for name, own in shapes.items()}
        for half in ("first", "second")
    }
    y = Invertible(random_model("bert", tokenizer).config).apply({"params": params}, x[None])
    np.testing.assert_allclose(y[0], [-0.6178, -1.0538, 0.1827, 0.3251, -0.215, 3.4618, 5.1166, 2.9425], atol=1e-4)


def test_an_invertible_adapter_trains_and_swaps_with_the_language_adapter(pretrained, tmp_path, cli):
    cli(*tune(pretrained, run := tmp_path / "run", {"adapter.width": 4, "adapter.invertible": True}))
    trained = {path for path in changed(pretrained / "model", run) if path.startswith("encoder")}
    assert all("language_adapter" in path for path in trained)
    assert (
        huggingface.load(run / "model")
        .params["encoder"]["embeddings"]["language_adapter"]["first"]["up"]["kernel"]
        .any()
    )
    swapped, own = (
        model.embed(["The boat"])[0] for model in (glossax.load(pretrained, adapter=run), glossax.load(run))
    )
    assert np.array_equal(swapped, own)


@pytest.mark.slow
def test_a_new_language_trains_only_its_own_modules_and_fine_tuning_none(data, tmp_path, cli, monkeypatch):
    monkeypatch.setitem(glossax.models.model.SIZES, "tiny", (1, 32, 4))
    keys = {"data.train": f"{SAMPLE / 'raw.txt'},{SAMPLE / 'dev.conllu'}", "vocab.size": 200, "data.max_length": 32}
    cli(*command("pretrain", "xmod", base := tmp_path / "base", keys | {"train.steps": 30, "train.batch_size": 32}))
    assert len(results(base)["dev_by_file"]) == 2
    modules = huggingface.load(base / "model").params["encoder"]["layer_1"]["language_adapter"]
    assert sorted(modules) == ["dev", "raw"] and all(own["up"]["kernel"].any() for own in modules.values())
    assert "choose one, or a new one, as language" in cli(*tune(base, tmp_path / "refused", {}), status=2).err

    cli(*tune(base, added := tmp_path / "added", {"language": "mt"}))
    assert all("/language_adapter/mt/" in path for path in changed(base / "model", added))
    before, after, new = (
        glossax.load(*own).embed(["The boat"])[0] for own in ((base, "raw"), (added, "raw"), (added,))
    )
    assert np.array_equal(before, after) and not np.array_equal(before, new)
    with pytest.raises(glossax.UserError, match="no modules for wo, only for raw, dev, mt"):
        glossax.load(added, "wo")

    cli(*made_up.command("classify", added, data, tuned := tmp_path / "tuned", SHORT | {"language": "raw"}))
    parts = {path.split("/")[2] for path in changed(added / "model", tuned) if path.startswith("encoder")}
    assert parts == {"attention", "attention_norm", "mlp_in", "mlp_out", "mlp_norm"}


def test_random_segmentations_change_training_and_not_the_model_s_tokenizer(pretrained, tmp_path, cli):
    keys = {"data.dev": None, "train.log_every": 1}
    cli(*tune(pretrained, usual := tmp_path / "usual", keys))
    cli(*tune(pretrained, sampled := tmp_path / "sampled", keys | {"vocab.sampling": 0.3}))
    assert losses(sampled) != losses(usual)
    assert results(sampled)["dev_at_start"] == results(usual)["dev_at_start"]
    assert (
        huggingface.load(sampled / "model").tokenizer.contents == huggingface.load(usual / "model").tokenizer.contents
    )
