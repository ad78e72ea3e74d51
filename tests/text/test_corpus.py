import collections

import numpy as np
import pytest
import tokenizers

from glossax import UserError
from glossax.storage import cache, files
from glossax.text import packing
from glossax.text.corpus import documents, shards, tokenized, tokenizing
from glossax.text.corpus.tokenizing import Text, Tokenizing
from glossax.text.inputs.inputs import Inputs
from tests import bucket


def sequences(rows, tokenizer):
    backend = tokenizers.Tokenizer.from_buffer(tokenizer.contents["tokenizer.json"])
    return [
        backend.decode(row["ids"][row["segments"] == segment].tolist())
        for row in rows
        for segment in range(1, row["segments"].max() + 1)
    ]


def texts(path, tokenizer, row_length):
    return sorted(sequences(Tokenizing(Text(paths=[path]), tokenizer, row_length).load(), tokenizer))


@pytest.fixture
def many(tmp_path, monkeypatch):
    """Files that come to about 70 shards in 5 groups, and their documents, which are all different."""
    monkeypatch.setattr(tokenizing, "SHARD_CHARACTERS", 200)
    monkeypatch.setattr("loky.cpu_count", lambda: 1)
    lines = [" ".join(["the", "of", "in", "to"][int(digit)] for digit in np.base_repr(n, 4)) for n in range(1000)]
    paths = [tmp_path / f"{number}.txt" for number in range(10)]
    for number, path in enumerate(paths):
        path.write_text("\n\n".join(lines[number::10]) + "\n" * 200)
    return paths, sorted(lines)


@pytest.fixture
def packed(monkeypatch):
    """The first paragraph of each shard that is made."""
    made, pack = [], shards.pack
    monkeypatch.setattr(
        shards, "pack", lambda paragraphs, **rest: made.append(paragraphs[0]) or pack(paragraphs, **rest)
    )
    return made


def test_a_sequence_is_whole_paragraphs_of_one_document(tokenizer, tmp_path):
    (path := tmp_path / "a.txt").write_text("the the\na a a\nto to\n\u200b\n\nin\n\n" + "of " * 8)
    assert texts(path, tokenizer, 8) == sorted(["the the a a a", "to to", "in", "of of of of of of", "of of"])


def test_a_stored_row_is_the_row_that_packing_gives(tokenizer):
    pieces = tokenizer.encode_text(lines := ["The unharboured boat", "in"])
    segments = [
        {
            "ids": tokenizer.bounded(one.ids),
            "word_starts": packing.bounded(np.isin(np.arange(len(one.ids)), one.word_starts), -1, -1),
        }
        for one in pieces
    ]
    (row,) = shards.pack([documents.Paragraph(*pair) for pair in enumerate(lines)], tokenizer, 32)
    np.testing.assert_equal(shards.unpack(row), packing.fill_row(segments, 32))


def test_a_line_of_a_megabyte_is_cut_between_words_and_all_kept(tokenizer, tmp_path):
    words = [*np.random.default_rng(0).choice(["harbourboat", "netsbread", "seagarden"], 100_000), "final"]
    (path := tmp_path / "a.txt").write_text(" ".join(words))
    assert path.stat().st_size > 2**20
    assert sorted(" ".join(texts(path, tokenizer, 128)).split()) == sorted(words)


def test_the_cache_is_reused_until_the_text_changes(tokenizer, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_REMEMBERED_BYTES", 0)
    (path := tmp_path / "a.txt").write_text("the old boat")
    assert texts(path, tokenizer, 16) == ["the old boat"]
    with monkeypatch.context() as patch:
        patch.delattr(Inputs, "encode_text")
        patch.delattr("hashlib.file_digest")
        assert texts(path, tokenizer, 16) == ["the old boat"]
    path.write_text("the new boat")
    assert texts(path, tokenizer, 16) == ["the new boat"]


def test_invisible_text_is_no_corpus(tokenizer, tmp_path):
    (path := tmp_path / "a.txt").write_text("\u200b\n")
    with pytest.raises(UserError, match="no text"):
        texts(path, tokenizer, 16)


def test_several_processes_give_what_one_does(many, tokenizer, tmp_path, monkeypatch):
    one = Tokenizing(Text(paths=many[0]), tokenizer, 16, cache.at(f"{tmp_path}/one")).load()
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    monkeypatch.delattr(Inputs, "encode_text")
    two = Tokenizing(Text(paths=many[0]), tokenizer, 16, cache.at(f"{tmp_path}/two")).load()
    np.testing.assert_equal(list(two), list(one))
    assert sorted(sequences(two, tokenizer)) == many[1]


@pytest.mark.parametrize(("hosts", "group_size"), [(3, 16), (2, 1)])
def test_hosts_share_out_the_shards(hosts, group_size, many, packed, tokenizer, tmp_path, monkeypatch):
    monkeypatch.setattr(tokenizing, "_SHARDS_IN_A_GROUP", group_size)
    job, made = Tokenizing(Text(paths=many[0]), tokenizer, 16, cache.at(f"{tmp_path}/cache")), [0]
    for host in range(hosts):
        job.do_share(host, hosts)
        made.append(len(packed))
    monkeypatch.delattr(documents, "read_paragraphs")
    loaded = job.load()
    assert len(packed) == len(loaded.shards)
    assert np.diff(made) == pytest.approx([len(packed) / hosts] * hosts, rel=0.15)
    assert sorted(sequences(loaded, tokenizer)) == many[1]


def test_tokenising_resumes_by_shard(many, packed, tokenizer, tmp_path, monkeypatch):
    job, write = Tokenizing(Text(paths=many[0]), tokenizer, 16, cache.at(f"{tmp_path}/c")), cache.FolderCache.write

    def failing(self, name, content):
        if name.endswith("/3-2.summary"):
            raise OSError("No space left on device")
        write(self, name, content)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(cache.FolderCache, "write", failing)
        job.load()
    for path in many[0][:4]:
        path.write_bytes(b"\xff" * path.stat().st_size)  # finished groups are not read again
    loaded = job.load()
    assert len(packed) == len(loaded.shards) + 1
    assert sorted(sequences(loaded, tokenizer)) == many[1]


def test_an_epoch_has_each_row_once_and_any_row_is_found_directly(many, tokenizer, tmp_path, monkeypatch):
    monkeypatch.setattr(tokenized, "SHARDS_AT_ONCE", 10)
    bucket.install(tmp_path / "store", monkeypatch)
    train, held_out = Tokenizing(Text(paths=many[0]), tokenizer, 16, cache.at("bucket://b/c")).load().hold_out()
    assert held_out.row_count == (train.row_count + held_out.row_count) // 50
    for part in (train, held_out):
        ids = np.concatenate([row["ids"][(row["segments"] > 0) & (row["word_starts"] >= 0)] for row in part])
        assert collections.Counter(ids.tolist()) == {id_: n for id_, n in enumerate(part.counts) if n}

    rows = tokenized.Shuffled(train, seed=0)
    first, second = (list(rows.take(epoch, range(rows.row_count))) for epoch in (0, 1))
    for epoch in (first, second):
        assert sorted(sequences([*epoch, *held_out], tokenizer)) == many[1]
    assert sequences(first[:5], tokenizer) != sequences(second[:5], tokenizer)
    assert len(list(train.cache.path(rows._window.shards[0].name).parent.iterdir())) <= 20
    np.testing.assert_equal(list(tokenized.Shuffled(train, seed=0).take(1, [300])), [second[300]])
