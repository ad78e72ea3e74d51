"""What a run chooses when its config leaves the length, the rate or the dev set unset."""

import json

import pytest

import glossax
from glossax.configs import common
from glossax.models.config import EncoderConfig
from glossax.text import conllu
from glossax.workflows.settings import preset_values
from glossax.workflows.training import automatic
from tests.samples import SAMPLE, command, metrics, pretrain_command, results


def stored(run):
    return json.loads((run / "config.json").read_text())["config"]


def encoder(layers, width):
    return EncoderConfig(vocab_size=10, width=width, layers=layers, heads=2, mlp_width=4 * width, position_count=8)


@pytest.fixture
def few(pretrained, tmp_path):
    """The keys of a run on 19 sentences."""
    (path := tmp_path / "few.conllu").write_text(conllu.to_text(conllu.read(SAMPLE / "train.conllu")[:19]))
    return {"model": pretrained, "data.train": path, "data.test": SAMPLE / "dev.conllu"}


def test_little_data_gets_enough_steps_a_small_models_rate_and_no_dev_set(few, cli, tmp_path, monkeypatch):
    run = tmp_path / "run"
    cli(*command("finetune", "pos_plain", run, few))
    assert metrics(run)[-1]["step"] >= 100
    assert stored(run)["train"]["learning_rate"] == 1e-3
    assert "dev" not in results(run)
    assert results(run)["test"]["upos"] > 60

    # The run keeps what it chose and the defaults that it began with, whatever a later release would do.
    finetuning = common.finetuning

    def changed(*arguments, **head):
        config = finetuning(*arguments, **head)
        config.train.warmup = 0.5
        return config

    monkeypatch.setattr(common, "finetuning", changed)
    monkeypatch.setattr(automatic, "_HIGHEST_RATE", 5e-4)
    assert "already finished" in cli(*command("finetune", "pos_plain", run, few)).err
    assert "seed: was 0, now 1" in cli(*command("finetune", "pos_plain", run, few | {"seed": 1}), status=2).err


@pytest.mark.parametrize("given", [{"train.epochs": 10}, {"train.steps": 2}])
def test_the_floor_yields_to_the_users_length(given):
    assert automatic.length(preset_values("ud_plain") | given, steps_per_epoch=1) == {}


def test_enough_data_gets_the_presets_epochs():
    assert automatic.length(preset_values("ner_plain"), steps_per_epoch=500) == {"train.epochs": 5}


@pytest.mark.parametrize(
    ("preset", "changes", "layers", "width", "rate"),
    [
        ("ud_plain", {}, 12, 768, 1.2e-4),
        ("ud_plain", {}, 24, 1024, 4.5e-5),
        ("ud_plain", {}, 6, 768, 2.4e-4),
        ("ud_plain", {}, 4, 256, 1e-3),
        ("classify", {}, 2, 128, 1e-3),
        ("mlm_tune", {}, 12, 768, 5e-5),
        ("mlm_tune", {}, 2, 128, 1e-3),
        ("ud_plain", {"lora.rank": 8}, 12, 768, 1e-3),
        ("ud_plain", {"adapter.width": 8}, 12, 768, 1e-3),
        ("ud_plain", {"train.learning_rate": 1.2e-4}, 2, 128, 1.2e-4),
    ],
)
def test_the_rate_follows_from_the_models_size(preset, changes, layers, width, rate):
    values = preset_values(preset) | changes
    assert (values | automatic.learning_rate(values, encoder(layers, width)))["train.learning_rate"] == rate


@pytest.mark.slow
def test_a_new_small_model_is_pretrained_by_the_modern_recipe_with_no_dev_set_if_asked(cli, tmp_path):
    keys = {"architecture": None, "masking.rate": None, "train.steps": 2, "data.dev": "None"}
    cli(*pretrain_command(tmp_path, keys))
    assert json.loads((tmp_path / "model" / "config.json").read_text())["model_type"] == "modernbert"
    assert stored(tmp_path)["masking"]["rate"] == glossax.config("small").masking.rate == 0.3
    assert "dev" not in results(tmp_path)


def test_the_camembert_presets_keep_their_block():
    assert automatic.architecture(preset_values("camembert_base")) == {"architecture": "camembert"}


def test_a_size_that_is_also_a_models_folder_is_refused(few, pretrained, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiny").symlink_to(pretrained)
    assert "write ./tiny" in cli(*command("finetune", "pos", "run", few | {"model": "tiny"}), status=2).err


def test_a_run_that_the_floor_lengthens_fourfold_gets_half_the_rate():
    assert automatic.learning_rate(preset_values("ud_plain"), encoder(12, 768), 4) == {"train.learning_rate": 6e-5}
