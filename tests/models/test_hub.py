"""Repositories that have only pickled weights, on a stand-in for the hub's client."""

import json
import shutil
from types import SimpleNamespace

import huggingface_hub
import pytest
from huggingface_hub import utils

import glossax
from glossax import UserError
from glossax.workflows import model_sources

CONFIG = {
    "model_type": "bert",
    "vocab_size": 8,
    "hidden_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "intermediate_size": 8,
}


@pytest.fixture
def pull_requests(tmp_path, monkeypatch):
    """A list of (author, parent commit), for requests numbered from 1 that each add safetensors to `main`."""
    requests = []

    def snapshot(repo, revision=None, **_):
        (folder := tmp_path / (revision or "main").replace("refs/pr/", "pr")).mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps(CONFIG))
        if revision:
            (folder / "model.safetensors").touch()
        return folder

    class Api:
        def get_repo_discussions(self, repo, **_):
            for number, (author, _) in enumerate(requests, start=1):
                yield SimpleNamespace(author=author, git_reference=f"refs/pr/{number}")

        def list_repo_commits(self, repo, revision):
            number = int(revision.rpartition("/")[2])
            return [SimpleNamespace(commit_id=commit) for commit in (f"pr{number}", requests[number - 1][1])]

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda repo, name, **how: snapshot(repo, **how) / name)
    monkeypatch.setattr(huggingface_hub, "HfApi", Api)
    return requests


def test_only_the_bots_conversion_of_this_very_commit_is_taken(pull_requests, capsys):
    pull_requests += [("stranger", "main"), ("SFconvertbot", "older")]
    with pytest.raises(UserError, match=r"^owner/model has no model\.safetensors, the hub has no conversion"):
        model_sources.find_model("owner/model")

    pull_requests.append(("SFconvertbot", "main"))
    assert model_sources.find_model("owner/model").revision == "pr3"
    assert "owner/model@refs/pr/3" in capsys.readouterr().err


def test_offline_the_message_says_how_to_name_the_conversion(pull_requests, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "HfApi", huggingface_hub.hf_api.HfApi)
    with pytest.raises(UserError, match=r"could not be asked.*owner/model@refs/pr/N"):
        model_sources.find_model("owner/model")
    assert model_sources.find_model("owner/model@refs/pr/3").revision == "pr3"


def test_a_folder_with_only_pickled_weights_is_refused_when_it_is_found(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    (tmp_path / "pytorch_model.bin").touch()
    with pytest.raises(UserError, match=r"never unpickles weights.*install torch"):
        model_sources.find_model(str(tmp_path))


@pytest.mark.slow
def test_an_onnx_export_is_fetched_whole(untrained_export, tmp_path, monkeypatch):
    def fetch(repo, allow_patterns, **_):
        for name in utils.filter_repo_objects(
            [path.name for path in untrained_export.iterdir()], allow_patterns=allow_patterns
        ):
            shutil.copy(untrained_export / name, tmp_path)
        return tmp_path

    monkeypatch.setattr(huggingface_hub, "snapshot_download", fetch)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda repo, name, **_: fetch(repo, [name]) / name)
    assert glossax.load("owner/model")("We go.") == glossax.load(untrained_export)("We go.")
