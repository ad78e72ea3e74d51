"""An export is for publishing, so it holds nothing private."""

import json
import shutil
import tarfile

import pytest

import glossax
from tests.samples import ROOT, finetune_command

SECRETS = ["zoe.quill@mailbox.org", "@zoequill", "https://quill.example/zoe", "555-0142-7788", "07912345678"]


def found_in(folder, texts):
    return {(path.name, text) for path in folder.iterdir() for text in texts if text.encode() in path.read_bytes()}


@pytest.mark.slow
def test_a_model_of_posts_is_exported_without_their_addresses_sentences_or_folder(tmp_path, cli):
    (home := tmp_path / "mallory").mkdir()
    posts = [f"u\tyou\ncan\tcan\nreach\treach\nme\tme\nat\tat\n{secret}\t{secret}\n\n" for secret in SECRETS]
    (home / "posts.norm").write_text("".join(posts * 4))
    keys = {"data.train": home / "posts.norm", "data.dev": home / "posts.norm", "train.steps": 1, "vocab.size": 100}
    cli(*finetune_command("tiny", home / "run", keys, "normalize"))
    cli("export", f"--model={home / 'run'}", f"--output={(out := home / 'out')}")

    assert not found_in(out, [*SECRETS, "zoequill", "mallory", str(tmp_path), "reach me"])
    assert ("glossax.json", "reach") in found_in(out, ["reach"])
    assert "- annotated words, with counts of their normal forms\n" in (out / "README.md").read_text()


def test_the_tables_of_an_older_model_are_filtered(tmp_path, cli):
    with tarfile.open(ROOT / "tests/stored/format-1.tar.xz") as file:
        file.extractall(tmp_path, [one for one in file if one.name.startswith("./exported")])
    stored = json.loads((path := tmp_path / "exported/glossax.json").read_text())
    (head,) = (head for head in stored["heads"].values() if head["task"] == "normalize")
    head["tables"]["seen"] |= {secret: {secret: 1} for secret in SECRETS}
    path.write_text(json.dumps(stored))

    cli("export", f"--model={path.parent}", f"--output={(out := tmp_path / 'out')}")
    assert not found_in(out, SECRETS)
    before, after = (glossax.load(one).predict(["da boat leaves"], task="normalize") for one in (path.parent, out))
    assert after == before


def test_the_paths_that_transformers_records_are_left_out(pretrained, tmp_path, cli):
    source = shutil.copytree(pretrained / "model", tmp_path / "source")
    for name, keys in (
        ("config.json", ["_name_or_path"]),
        ("tokenizer_config.json", ["name_or_path", "special_tokens_map_file"]),
    ):
        config = json.loads((source / name).read_text())
        (source / name).write_text(json.dumps(config | dict.fromkeys(keys, "/home/mallory/model")))
    cli("export", f"--model={source}", f"--output={(out := tmp_path / 'out')}")
    assert not found_in(out, ["mallory"])
    for name in ("config.json", "tokenizer_config.json"):
        assert json.loads((out / name).read_text()) == json.loads((pretrained / "model" / name).read_text())
