"""What a run chooses when its config names no recipe or no encoder."""

import json
import shutil

import pytest

import glossax
from glossax import UserError
from glossax.configs.keys.runs import MBERT, XLMR
from glossax.devices import hardware
from glossax.models.model import HeadInfo
from glossax.text.inputs import loading
from glossax.workflows import model_sources
from glossax.workflows.settings import preset_values
from glossax.workflows.training import encoders, recipes
from glossax.workflows.training.encoders import Reading
from tests import made_up
from tests.samples import SAMPLE, command

FACTS = recipes.Facts(words=25_000, vector_bytes=10**8, head_count=1, has_decoder=True, earlier=None, is_known=False)
FROZEN_HEAD = HeadInfo(
    task="ud", options={"recipe": "frozen", "features": "words", "pooling": "first", "width": 6, "members": 3}
)


def chosen(keys=(), preset="ud", **facts):
    values = preset_values(preset) | {"model": MBERT} | dict(keys)
    return values | recipes.choose(values, FACTS._replace(**facts))


@pytest.mark.parametrize(
    ("keys", "facts", "recipe"),
    [
        ({}, {}, "frozen"),
        ({"model": "none"}, {}, "frozen"),
        ({"model": "tiny"}, {}, "plain"),
        ({"train.learning_rate": 1e-4}, {}, "plain"),
        ({"lora.rank": 8}, {}, "plain"),
        ({"fast": True}, {}, "plain"),
        ({"vocab.add": 0}, {}, "plain"),
        ({"head.lstm": True}, {}, "plain"),
        ({"lora.rank": 8, "head.features": "layers+letters"}, {}, "unfrozen"),
        ({}, {"head_count": 2}, "plain"),
        ({}, {"vector_bytes": 10**10}, "plain"),
        ({}, {"earlier": HeadInfo(task="ud")}, "plain"),
        ({}, {"earlier": FROZEN_HEAD}, "frozen"),
        ({"train.learning_rate": 1e-4}, {"earlier": FROZEN_HEAD}, "unfrozen"),
    ],
)
def test_the_recipe_follows_from_the_config_the_data_and_the_model(keys, facts, recipe):
    assert chosen(keys, **facts)["head.recipe"] == recipe


@pytest.mark.parametrize("task", ["ud", "pos", "parse", "ner"])
def test_the_plain_recipe_has_the_values_of_the_plain_preset(task):
    values, plain = chosen({"head.recipe": "plain"}, task), preset_values(f"{task}_plain")
    assert {key: values[key] for key in plain} == plain | {"preset": task}


def test_a_key_that_the_user_gives_is_kept_even_if_another_recipe_has_that_value():
    assert chosen({"train.batch_size": 4})["train.batch_size"] == 4
    assert chosen({"train.batch_size": 8, "lora.rank": 2})["train.batch_size"] == 8


def test_a_head_that_is_continued_keeps_its_network():
    values = chosen(earlier=FROZEN_HEAD, is_known=True)
    assert {name: values[f"head.{name}"] for name in FROZEN_HEAD.options} == FROZEN_HEAD.options


def test_more_data_and_a_slower_device_give_fewer_members_and_then_fewer_epochs(monkeypatch):
    def effort(words, dtype):
        monkeypatch.setattr(hardware, "training_dtype", lambda _: dtype)
        values = chosen(words=words)
        return values["head.members"], values["auto.epochs"]

    efforts = [effort(words, "bfloat16") for words in (100, 25_000, 50_000, 200_000)]
    assert efforts == sorted(efforts, reverse=True)
    assert len(set(efforts)) == 4
    assert effort(25_000, "float32") < effort(25_000, "bfloat16")


@pytest.mark.parametrize(
    ("keys", "facts", "message"),
    [
        ({"head.recipe": "frozen", "train.learning_rate": 1e-4}, {}, "train.learning_rate is for an encoder that"),
        ({"head.recipe": "plain", "head.members": 2}, {}, "head.members is for the recipes frozen and unfrozen"),
        ({"head.recipe": "frozen", "head.lstm": True}, {}, "give only one"),
        ({"head.members": 2}, {"has_decoder": False}, "does not implement decode"),
        ({"head.features": "letters+sounds"}, {}, "'sounds' is not a word feature"),
    ],
)
def test_keys_that_the_recipe_would_ignore_are_refused(keys, facts, message):
    with pytest.raises(UserError, match=message):
        chosen(keys, **facts)


# Pieces a word and the percentage of unknown characters, as the real tokenizers give them.
@pytest.mark.parametrize(
    ("bert", "xlmr", "model"),
    [
        pytest.param((2.31, 2.5), (2.32, 0), MBERT, id="Maltese, which neither has seen"),
        pytest.param((1.38, 0), (1.42, 0), XLMR, id="French, which both have"),
        pytest.param((3.11, 0), (2.78, 0), XLMR, id="Erzya, which XLM-R splits less"),
        pytest.param((1.0, 100), (2.22, 0), XLMR, id="Amharic, which is one unknown piece a word"),
    ],
)
def test_the_encoder_is_chosen_by_how_it_reads_the_text(bert, xlmr, model):
    assert encoders.best({MBERT: Reading(*bert), XLMR: Reading(*xlmr)})[0] == model


def test_an_offline_machine_uses_the_one_encoder_that_it_has(tokenizer, monkeypatch):
    def find_tokenizer(name):
        if name == XLMR:
            raise UserError("the hub could not be reached")
        return tokenizer

    monkeypatch.setattr(model_sources, "find_tokenizer", find_tokenizer)
    assert encoders.choose(preset_values("ud"), {"boat": 1}, True) == {"model": MBERT}


@pytest.mark.parametrize(
    ("may_transliterate", "treatment"), [(True, {"transliteration": "georgian"}), (False, {"vocab.add": 0})]
)
def test_a_script_that_no_encoder_reads_is_treated(may_transliterate, treatment, tokenizer, monkeypatch):
    monkeypatch.setattr(model_sources, "find_tokenizer", lambda _: tokenizer)
    values = encoders.choose(preset_values("ud"), {"ბოატ": 1}, may_transliterate)
    assert values == {"model": values["model"]} | treatment


def test_a_run_stores_its_choices_and_a_named_model_is_only_warned_of(pretrained, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (MBERT, XLMR):
        shutil.copytree(pretrained / "model", name)
    keys = {"data.train": made_up.in_georgian(SAMPLE / "dev.conllu", tmp_path), "train.steps": 1}
    keys |= {"head.width": 4, "head.members": 1, "segmenter.train": False}
    said = cli(*command("finetune", "pos", "run", keys)).err
    assert all(line in said for line in ("transliterated (georgian)", "encoder: ", "recipe: frozen"))
    assert loading.load(tmp_path / "run/model").script.name == "georgian"
    assert len(glossax.load("run").predict(["ბოატ"])[0]) == 1

    monkeypatch.setattr(encoders, "choose", lambda *_: pytest.fail("it chose again"))
    assert "already finished" in cli(*command("finetune", "pos", "run", keys)).err
    assert "cannot read" in cli(*command("finetune", "pos", "named", keys | {"model": MBERT})).err
    assert json.loads((tmp_path / "named/config.json").read_text())["config"]["transliteration"] is None
