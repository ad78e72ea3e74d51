"""Corpora that count as large."""

import gzip
import json

import pytest

from glossax.storage import files
from glossax.storage.buckets import Store
from glossax.text.corpus import documents, shards, tokenizing
from glossax.text.subwords import vocabulary
from tests import bucket
from tests.samples import SAMPLE, losses, pretrain_command


@pytest.fixture
def in_bucket(tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "LARGE_BYTES", 100)
    monkeypatch.setattr(tokenizing, "SHARD_CHARACTERS", 10_000)
    monkeypatch.setattr("loky.cpu_count", lambda: 1)
    monkeypatch.delattr(files, "fetch")
    written = bucket.install(tmp_path, monkeypatch)
    records = [json.dumps({"url": "u", "page": text}) for text in (SAMPLE / "raw.txt").read_text().split("\n\n")]
    for half in (0, 1):
        Store("bucket://b/text").write(f"{half}.jsonl.gz", gzip.compress("\n".join(records[half::2]).encode()))
    return {"data.train": "bucket://b/text/*.gz", "data.columns": "page", "train.steps": 4}, written


@pytest.mark.slow
def test_a_run_finds_what_was_tokenised_ahead_of_it(in_bucket, cli, tmp_path, monkeypatch):
    keys, written = in_bucket
    cli(*pretrain_command("bucket://b/run", keys))
    assert any(name.startswith("b/run/cache/corpora/") for name in written)

    command = pretrain_command(tmp_path / "run", keys | {"data.cache": "bucket://b/cache"})
    ahead = cli("tokenize", *(word for word in command[1:] if not word.startswith("--workdir")))
    assert "will find them in bucket://b/cache" in ahead.err
    monkeypatch.delattr(shards, "pack")
    monkeypatch.delattr(vocabulary, "train_tokenizer")
    cli(*command)
    assert losses(tmp_path / "run") == losses(tmp_path / "b" / "run")
