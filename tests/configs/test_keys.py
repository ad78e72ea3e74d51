import pytest

import glossax
from glossax.configs import PRESETS, common, keys
from glossax.configs.keys.key import POSITIVE, Affects, Key, Kind
from glossax.messages import UserError
from glossax.studies.adapt import recipe
from glossax.tpu import bundle
from glossax.workflows import settings
from glossax.workflows.settings import preset_values
from glossax.workflows.training import resuming, run
from tests.configs import generate

REGENERATE = "run `python -m tests.configs.generate`"


def test_the_manual_has_todays_keys():
    assert generate.PAGE.read_text() == generate.page(), REGENERATE
    assert {key for _, group in generate.TABLES for key in group} == set(keys.ALL)


def test_no_default_changes_unnoticed():
    advice = f"if the change is meant, put 0.1.0's value in workflows/defaults.py, and {REGENERATE}"
    assert generate.default_lines() == generate.DEFAULTS.read_text().splitlines(), advice


def test_each_default_has_its_type_and_passes_its_check():
    for key in keys.ALL:
        if key.default is not None:
            assert type(key.default) is key.type, key.name
            assert key.check is None or key.check.accepts(key.default), key.name


def test_only_keys_that_leave_the_result_alone_may_change_on_resuming():
    names = {name for preset in PRESETS for name in preset_values(preset)}
    changed = resuming.differences(dict.fromkeys(names, "a"), dict.fromkeys(names, "b"), {}, {})
    assert names - {line.partition(":")[0] for line in changed} == {
        *("preset", "data.cache", "mesh.fsdp", "mesh.tensor"),
        *("train.accumulation", "train.remat", "train.fused_attention", "train.log_every"),
        *("train.checkpoint_every", "train.checkpoint_minutes", "train.keep_every"),
    }


@pytest.fixture
def declare(monkeypatch):
    """Adds a key to those of fine-tuning, as an edit of `keys/finetuning.py` would."""

    def add(key):
        monkeypatch.setattr(keys, "FINETUNING", (*keys.FINETUNING, key))
        monkeypatch.setattr(keys, "ALL", (*keys.ALL, key))
        monkeypatch.setitem(keys._BY_NAME, key.name, key)

    return add


def test_a_declared_key_reaches_presets_studies_checks_and_resuming(declare):
    declare(Key("workers", int, 2, "", check=POSITIVE, affects=Affects.NOTHING))
    config = glossax.config("ner")
    assert (config.workers, glossax.config("grid").vary.workers, glossax.config("adapt").workers) == (2, None, None)
    config.workers = 0
    with pytest.raises(UserError, match="workers must be above 0, not 0"):
        settings.read_settings(config, "finetune")
    assert resuming.differences({"workers": 2}, {"workers": 3}, {}, {}) == []


def test_a_key_declared_as_data_is_checksummed_made_absolute_and_checked_before_a_launch(
    declare, tmp_path, monkeypatch
):
    declare(Key("lexicon", str, None, "", kind=Kind.DATA))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "words.txt").write_text("word\n")
    values = preset_values("ud") | {"lexicon": "words.txt"}
    assert [path.name for path in run.other_files(values)["lexicon"]] == ["words.txt"]
    assert recipe.anchored(values)["lexicon"] == str(tmp_path / "words.txt")
    with pytest.raises(UserError, match="lexicon: the workers will not have words"):
        bundle._check_reachable("lexicon", "words.txt")


def test_a_users_preset_may_have_head_options_that_are_not_declared():
    assert common.finetuning("langid", window=3).head.to_dict() == {"window": 3}
    assert common.finetuning("mine", "ner", crf=True).head.to_dict() == {"crf": True, "lstm": False}
