import json

import pytest

from glossax.messages import UserError
from glossax.storage.run_layout import RunLayout
from glossax.storage.versions import FORMAT_VERSION


@pytest.mark.parametrize("contents", [{"model_type": "bert"}, ["format_version"]])
def test_a_config_that_glossax_did_not_write_does_not_make_a_run(contents, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(contents))
    assert RunLayout(tmp_path).read_record() is None


@pytest.mark.parametrize(
    ("version", "message"),
    [(FORMAT_VERSION + 1, "written by a newer glossax"), ("1", "whole number"), (None, "whole number")],
)
def test_a_format_version_that_cannot_be_read_is_refused(version, message, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"format_version": version}))
    with pytest.raises(UserError, match=message):
        RunLayout(tmp_path).read_record()
