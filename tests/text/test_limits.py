"""Input past a limit gets one line with the cause and the remedy, and real data of any size gets none."""

import bz2
import gzip
import json
import lzma
import random
import subprocess
import sys
import zipfile

import pyarrow
import pytest
from pyarrow import parquet

from glossax import UserError, limits
from glossax.storage import files
from glossax.text.corpus import documents
from glossax.text.formats.tables.json_records import Json
from tests.samples import SAMPLE

COMPRESS = {".gz": gzip.compress, ".zst": files.zstd.compress, ".xz": lzma.compress, ".bz2": bz2.compress}

# It has a gigabyte of address space beyond what it starts with, and a minute of processor time.
CAPPED = """
import os, resource, sys
from pathlib import Path
os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"  # the default one reserves gigabytes that it never uses
import pyarrow.parquet
from glossax import UserError
from glossax.text.corpus import documents

used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for name in sys.argv[1:]:
    try:
        list(documents.read_paragraphs([Path(name)]))
    except UserError as error:
        print(error)
"""


def write_repeated(path, piece, times):
    """Streams may be joined end to end, so gigabytes need only one megabyte to be compressed."""
    path.write_bytes(COMPRESS[path.suffix](piece) * times)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on address space")
@pytest.mark.slow
def test_huge_inputs_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    expected = {}
    for suffix in COMPRESS:
        for name, piece in (("lines.txt", b"a\n"), ("line.txt", b"aa"), ("document.json", b"[[")):
            write_repeated(tmp_path / f"{name}{suffix}", piece * 2**19, 4096)
            expected[f"{name}{suffix}"] = "unpack it and give the plain text"

    for name, start, remedy in (("line.txt", b"a", "break it into lines"), ("document.json", b"[", "use JSON Lines")):
        with (tmp_path / name).open("wb") as file:
            file.write(start * 2**17)
            file.truncate(2**32)  # sparse, so it takes no room
        expected[name] = remedy

    for name, text, rows in (("long.parquet", "a" * 10**7, 1000), ("many.parquet", "a", 40_000_000)):
        column = pyarrow.DictionaryArray.from_arrays(pyarrow.repeat(pyarrow.scalar(0, "int8"), rows), [text])
        parquet.write_table(
            pyarrow.table({"text": column}),
            tmp_path / name,
            compression="zstd",
            store_schema=False,
            write_statistics=False,
            dictionary_pagesize_limit=2**30,
        )
        expected[name] = "unpack it and give the plain text"

    lines = subprocess.check_output([sys.executable, "-c", CAPPED, *expected], cwd=tmp_path, text=True).splitlines()
    assert {line.partition(":")[0]: line.rpartition("; ")[2].rpartition(", ")[2] for line in lines} == expected


@pytest.mark.parametrize("suffix", COMPRESS)
def test_text_may_expand_to_any_size(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "EXPANDED_BYTES", 2**21)
    words, rng = (SAMPLE / "raw.txt").read_text().split(), random.Random(0)
    lines = [" ".join(rng.choices(words, k=20)) for _ in range(2000)]
    write_repeated(path := tmp_path / f"a.txt{suffix}", "".join(f"{line}\n" for line in lines).encode(), 25)
    assert [line for _, line in files.read_lines(path)] == lines * 25
    assert sum(map(len, lines)) * 25 > 2 * limits.EXPANDED_BYTES


@pytest.mark.parametrize("indent", ["", "\n"])
@pytest.mark.parametrize("depth", [100, 101, 900, 100_000])
def test_json_may_nest_a_hundred_levels(depth, indent, tmp_path):
    inner = "[" * (depth - 1) + "]" * (depth - 1)
    (path := tmp_path / "a.json").write_text(f'{{{indent}"text": "{"[{" * 200}", "a": {inner}}}')
    for read in (files.read_json, lambda path: next(Json(path).rows()).cells):
        if depth == 100:
            assert read(path) == json.loads(path.read_text())
        else:
            with pytest.raises(UserError, match=r"a\.json(:1)?: JSON nested more than 100 levels deep.*flatten it$"):
                read(path)


def test_only_a_json_document_may_be_longer_than_a_line(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 20)
    (path := tmp_path / "a.json").write_text(json.dumps([{"text": "a b"}] * 10) + "\n" + json.dumps({"text": "c"}))
    assert [text for _, text in documents.read_paragraphs([path])] == ["a b"] * 10 + ["c"]
    path.write_text(json.dumps({"text": "a" * 21}))
    with pytest.raises(UserError, match="a line of more than 20 bytes"):
        documents.check_text([path])


def test_an_archive_is_refused_unopened(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.txt", "The boat leaves.")
    with pytest.raises(UserError, match="is an archive; unpack it"):
        documents.check_text([path])
