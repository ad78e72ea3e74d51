import bz2
import gzip
import json
import lzma

import pyarrow
import pytest
from pyarrow import parquet

from glossax import UserError
from glossax.storage import files
from glossax.text.corpus import documents
from tests.samples import SAMPLE, awkward

DOCUMENTS = ["Ñu ngi fi.\n\nSecond\u2028line\r\n", "", None, "  Last  "]
EXPECTED = [["Ñu ngi fi.", "Second\u2028line"], ["Last"]]
COMPRESS = {"": bytes, ".gz": gzip.compress, ".ZST": files.zstd.compress, ".xz": lzma.compress, ".bz2": bz2.compress}


def read(path, field=None):
    found = {}
    for document, text in documents.read_paragraphs([path], field):
        found.setdefault(document, []).append(text)
    return list(found.values())


def test_only_lf_ends_a_line_and_blank_lines_end_documents():
    assert (sum(map(len, read(awkward("15")))), len(read(awkward("15")))) == (9, 3)


@pytest.mark.parametrize("suffix", COMPRESS)
def test_text_and_json_lines_read_alike_however_they_are_compressed(suffix, tmp_path):
    lines = "".join(json.dumps({"id": "x", "Content": text, "meta": {}}) + "\r\n" for text in DOCUMENTS)
    for name, content in [
        ("a.txt", "\ufeffÑu ngi fi.\nSecond\u2028line\n\nLast"),
        ("a.jsonl", lines),
        ("part-1", lines),
    ]:
        (path := tmp_path / f"{name}{suffix}").write_bytes(COMPRESS[suffix](content.encode()))
        assert read(path) == EXPECTED


@pytest.mark.parametrize("suffix", list(COMPRESS)[1:])
def test_a_download_that_was_cut_short_is_an_error(suffix, tmp_path):
    (path := tmp_path / f"a.txt{suffix}").write_bytes(COMPRESS[suffix]((SAMPLE / "raw.txt").read_bytes())[:-40])
    with pytest.raises(UserError, match="cannot be read"):
        read(path)


def test_parquet_gives_its_text_column_or_the_one_that_is_named(tmp_path):
    path = tmp_path / "a.parquet"
    parquet.write_table(pyarrow.table({"n": range(4), "article": DOCUMENTS, "tags": [["a"]] * 4}), path, 3)
    assert read(path) == EXPECTED
    parquet.write_table(pyarrow.table({"n": range(4), "url": list("abcd"), "article": DOCUMENTS}), path)
    assert read(path, "Article") == EXPECTED
    with pytest.raises(UserError, match=r"data\.columns can name one of n, url, article"):
        read(path)
    with pytest.raises(UserError, match="n must be text"):
        read(path, "n")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(UserError, match="cannot be read as Parquet"):
        read(path)


def test_a_record_without_the_text_is_an_error(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"text": "a"}\n{"title": "b"}\n')
    with pytest.raises(UserError, match=r"a\.jsonl:2: text is missing"):
        read(path)
    path.write_text('{"url": "a"}\n{"url": "b", "text": "c"}\n')
    with pytest.raises(UserError, match=r"a\.jsonl:1: text is missing"):
        read(path)


@pytest.mark.parametrize("groups", [1000, 25])
def test_a_sample_is_whole_documents_up_to_the_size(groups, tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "_MAX_SAMPLING_GROUPS", groups)
    (path := tmp_path / "a.txt").write_text("".join(f"{n:05}\n{n:05}\n\n" for n in range(100)))
    first, again, other = ([text for _, text in documents.sample_paragraphs([path], 205, seed)] for seed in (1, 1, 2))
    assert len(first) == 40
    assert first[::2] == first[1::2]
    assert first == again != other


def test_a_file_with_no_blank_lines_can_be_sampled():
    sample = list(documents.sample_paragraphs([SAMPLE / "train.conllu"], 3000, 0))
    assert 2700 < sum(len(text) for _, text in sample) <= 3000
