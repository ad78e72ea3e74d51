"""Folders that release 0.1.0 began keep its defaults, under the commands that began them."""

from pathlib import Path

import numpy as np
import pytest

import glossax
from glossax.workflows.defaults import Defaults
from tests.samples import losses, results, snapshot
from tests.stored.archives import interrupted, unpacked

pytestmark = pytest.mark.slow


@pytest.fixture
def expected(tmp_path, monkeypatch):
    return unpacked("format-1-defaults", tmp_path, monkeypatch)


def test_the_table_of_old_defaults_is_whole(expected):
    for preset, values in expected["presets"].items():
        remembered = Defaults({"format_version": 1}).of(preset)
        assert {key: remembered[key] for key in values} == values, preset


@pytest.mark.parametrize("name", ["few", "fold", "onward", "posts", "tuned", "study", "adapt"])
def test_an_unfinished_folder_ends_as_the_unbroken_one_did(name, expected, cli):
    assert "resuming from step" in cli(*expected["commands"][name]).err
    runs = {path.parent.relative_to(name).as_posix() for path in Path(name).rglob("metrics.jsonl")}
    assert runs == set(expected["losses"][name])
    for run, unbroken in expected["losses"][name].items():
        np.testing.assert_allclose(losses(Path(name, run)), unbroken, rtol=1e-2, atol=1e-3)
    for key in ("best_step", "treatment", "finished"):
        assert results(Path(name)).get(key) == expected["results"][name].get(key)
    cli(*expected["commands"][name])


def test_pretraining_keeps_its_block_masking_and_length(expected, capsys):
    interrupted(expected["commands"]["tiny"], step=20, run=0)
    assert "8,000 steps" in capsys.readouterr().err
    np.testing.assert_allclose(losses(Path("tiny-run")), expected["losses"]["tiny"], rtol=1e-3)


def test_a_key_that_the_user_changes_is_still_refused(expected, cli):
    message = cli(*expected["commands"]["few"], "--config.train.learning_rate=1e-3", status=2).err
    assert "train.learning_rate: was 0.00012, now 0.001" in message
    assert "grow_head" not in message.partition("error:")[2]


def test_a_finished_adaptation_trains_nothing_more_and_predicts_the_same(expected, cli):
    before = snapshot(Path("finished-adapt"))
    assert "already finished" in cli(*expected["commands"]["finished-adapt"]).err
    assert snapshot(Path("finished-adapt")) == before
    for model, predicted in expected["predictions"].items():
        assert glossax.load(model).predict(expected["sentences"]) == predicted
    assert "transliteration (georgian)" in Path(cli("report", "--workdir=finished-adapt").out.strip()).read_text()


def test_exporting_an_old_model_again_removes_its_private_words(expected, cli):
    assert expected["private"][0] in Path("exported-posts/glossax.json").read_text()
    cli("export", "--model=exported-posts", "--output=again")
    content = b"".join(path.read_bytes() for path in Path("again").iterdir())
    assert [word for word in expected["private"] if word.encode() in content] == []
    assert glossax.load("again").predict(expected["sentences"]) == expected["predictions"]["exported-posts"]
