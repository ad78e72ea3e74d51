"""The key `fast`."""

import pytest

from glossax.workflows.training import fast
from tests.samples import finetune_command, losses, metrics

pytestmark = pytest.mark.usefixtures("narrow_heads")

SHORT = {"data.max_examples": 40, "train.eval_every": None, "train.checkpoint_every": None, "train.keep_every": None}
DOUBLED = {"train.learning_rate": 2e-3, "train.head_learning_rate": 3e-3}


def evaluated(run):
    return [line["step"] for line in metrics(run) if "dev" in line]


@pytest.fixture
def deep(pretrained, monkeypatch):
    monkeypatch.setattr(fast, "DEEP", 2)
    return pretrained


@pytest.mark.parametrize(
    ("given", "implied"),
    [
        ({}, {"drop_layers": "2", "train.attention_dropout": 0, "train.eval_every": 20}),
        ({"drop_layers": "1", "train.dropout": 0.2, "train.eval_every": 30}, {}),
    ],
)
def test_it_is_the_run_of_the_keys_that_it_stands_for(given, implied, deep, cli, tmp_path):
    err = cli(*finetune_command(deep, one := tmp_path / "fast", SHORT | given | {"fast": True})).err
    cli(*finetune_command(deep, other := tmp_path / "spelled", SHORT | given | implied | DOUBLED))
    assert "fast: keeping 1 of 2 layers" in err
    assert losses(one) == losses(other)
    assert evaluated(one) == evaluated(other) == ([20, 40, 60] if implied else [30, 60])


def test_a_shallow_model_is_not_halved_unasked(pretrained, cli, tmp_path):
    assert "this one has 2" in cli(*finetune_command(pretrained, tmp_path / "run", {"fast": True}), status=2).err
    assert not (tmp_path / "run").exists()


def test_patience_keeps_its_evaluations(deep, cli, tmp_path):
    cli(*finetune_command(deep, tmp_path, SHORT | {"fast": True, "train.patience": 9}))
    assert len(evaluated(tmp_path)) > 3


def test_a_resumed_run_is_not_halved_again(deep, cli, tmp_path, monkeypatch):
    keys = SHORT | {"fast": True, "train.keep_every": 20}
    cli(*(command := finetune_command(deep, run := tmp_path / "run", keys)))
    expected = losses(run), evaluated(run)
    for path in (run / "results.json", run / "model", run / "checkpoints" / "60"):
        path.rename(tmp_path / path.name)

    monkeypatch.setattr(fast, "DEEP", 1)
    assert "resuming from step 40" in cli(*command).err
    assert (losses(run), evaluated(run)) == expected


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"head.lstm": True}, "fast is for an encoder that trains"),
        ({"random_init": "2"}, "but fast removes it"),
        ({"freeze": "0-2"}, "from 0 to 1"),
    ],
)
def test_keys_that_it_would_undo_are_refused(keys, message, deep, cli, tmp_path):
    assert message in cli(*finetune_command(deep, tmp_path / "run", keys | {"fast": True}), status=2).err
    assert not (tmp_path / "run").exists()
