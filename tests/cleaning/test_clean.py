import bz2
import gzip
import html
import json
import os
import random

import pytest

import glossax
from glossax import limits
from glossax.text import conllu
from glossax.text.scrapes import reading
from glossax.text.scrapes.records import Scraped
from glossax.workflows.cleaning import extracting, judging, writing
from tests.samples import SAMPLE

CLEAN = SAMPLE / "raw.txt"
WANTED = [" ".join(one.words) for one in conllu.read(SAMPLE / "train.conllu") if len(one) > 7]
FOREIGN = [text.lower().translate(str.maketrans("aeioutshnr", "uoaeikzmvl")) for text in WANTED]
PAGE = (
    "<html><head><title>T</title></head><body><nav><a href=/>Home</a></nav><article><p>{}</p></article></body></html>"
)


def record(url, body, kind="text/html; charset=utf-8", status="200 OK"):
    http = f"HTTP/1.1 {status}\r\nContent-Type: {kind}\r\n\r\n".encode() + body
    head = f"WARC/1.0\r\nWARC-Type: response\r\nWARC-Target-URI: {url}\r\nContent-Length: {len(http)}\r\n"
    return f"{head}Content-Type: application/http; msgtype=response\r\n\r\n".encode() + http + b"\r\n\r\n"


def read(path, content):
    path.write_bytes(content)
    return [list(one.lines) if isinstance(one, Scraped) else one.kind for one in reading.read(path)]


def texts(path):
    return [json.loads(line)["text"] for line in path.read_text().splitlines()]


@pytest.fixture
def dirty(tmp_path):
    lines = [*WANTED, *FOREIGN]
    random.Random(0).shuffle(lines)
    lines += [WANTED[0].replace(" ", "  "), f"{max(WANTED, key=len)} Yes", "<script>alert the boat " * 20, "12"]
    (path := tmp_path / "dirty.txt").write_text("\n".join(lines))
    return path


def test_it_keeps_the_language_in_order_and_says_what_it_dropped(dirty, tmp_path):
    found = glossax.clean(dirty, CLEAN, output := tmp_path / "clean.jsonl")["paragraphs"]
    kept = texts(output)
    assert kept == [line for line in dict.fromkeys(dirty.read_text().splitlines()) if line in kept]
    assert set(kept) <= set(WANTED) and len(kept) > 0.9 * len(set(WANTED))
    assert {reason for reason in found if found[reason]["examples"]} >= {
        "too short",
        "repetitive",
        "exact copy",
        "near copy",
    }
    assert "<script>alert" not in (tmp_path / "clean.report/report.html").read_text()
    assert not list((tmp_path / "clean.report").glob(".*/"))

    glossax.clean(dirty, CLEAN, third := tmp_path / "third.jsonl", best=1 / 3)
    ranked = sorted(map(json.loads, output.read_text().splitlines()), key=lambda one: one["perplexity"])
    assert set(texts(third)) == {one["text"] for one in ranked[: -(-len(ranked) // 3)]}


def test_it_resumes_and_the_size_of_chunks_changes_nothing(dirty, tmp_path, monkeypatch):
    glossax.clean(dirty, CLEAN, whole := tmp_path / "whole.jsonl")
    monkeypatch.setattr(extracting, "CHUNK_CHARACTERS", 9000)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(writing, "_gathered", interrupt)
        glossax.clean(dirty, CLEAN, tmp_path / "parts.jsonl")
    monkeypatch.setattr(judging, "_judged", interrupt)
    glossax.clean(dirty, CLEAN, tmp_path / "parts.jsonl")
    assert (tmp_path / "parts.jsonl").read_bytes() == whole.read_bytes()


@pytest.mark.slow
def test_the_scripts_for_slurm_give_the_same_corpus(dirty, tmp_path, cli, monkeypatch):
    """This `sbatch` runs each script at once. `srun` passes its command on."""
    glossax.clean(dirty, CLEAN, local := tmp_path / "local.jsonl")
    scripts = {
        "sbatch": "export SLURM_ARRAY_TASK_ID=0 SLURM_NODELIST=a; script=${@: -1}\n"
        'grep -q merge_stats "$script" || bash "$script" >&2; echo Submitted batch job 7',
        "scontrol": "echo a",
        "srun": 'while [[ $1 == -* || $1 =~ ^[0-9]+$ ]]; do shift; done; "$@"',
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    flags = [f"--input={dirty}", f"--sample={CLEAN}", f"--output={tmp_path}/slurm.jsonl", "--executor=slurm"]
    assert "the last job is 7" in cli("clean", *flags, "--sbatch=partition=cpu").err
    assert (tmp_path / "slurm.jsonl").read_bytes() == local.read_bytes()


def test_a_fasttext_model_can_identify_the_language(dirty, tmp_path):
    import fasttext

    rows = [
        f"__label__{name} {text}"
        for pair in zip(WANTED, FOREIGN, strict=True)
        for name, text in zip("ab", pair, strict=True)
    ]
    (tmp_path / "rows.txt").write_text("\n".join(rows))
    model = fasttext.train_supervised(str(tmp_path / "rows.txt"), dim=16, epoch=30, lr=0.5, thread=12, verbose=0)
    model.save_model(str(tmp_path / "lid.bin"))
    glossax.clean(dirty, CLEAN, output := tmp_path / "clean.jsonl", identifier=tmp_path / "lid.bin")
    assert len(texts(output)) > 0.9 * len(set(WANTED)) and not set(texts(output)) & set(FOREIGN)


def test_a_warc_file_gives_the_main_text_and_skips_the_rest(tmp_path):
    records = [
        record("http://a.example/1", PAGE.format("Café &amp; bread").encode("cp1252"), "text/html; charset=cp1252"),
        record("http://a.example/2", b"\x89PNG", "image/png"),
        record("http://a.example/3", b"Gone", status="404 Not Found"),
        record("http://a.example/4", PAGE.format("Ñaar").encode(), "text/html; charset=none"),
    ]
    expected = [["Café & bread"], "not text", "not text", ["Ñaar"]]
    packed = b"".join(map(gzip.compress, records))
    assert read(tmp_path / "a.warc.gz", packed) == expected
    assert read(tmp_path / "a.warc", b"".join(records)[:-30]) == [*expected[:3], "damaged"]
    broken = records[0].replace(b"Content-Length", b"\0\0\0")
    assert read(tmp_path / "b.warc", records[3] + broken + records[3]) == [["Ñaar"], "damaged", ["Ñaar"]]
    with pytest.raises(glossax.UserError, match="cannot be read"):
        read(tmp_path / "b.warc.gz", packed[:-40])


def test_a_dump_gives_its_articles_without_markup(tmp_path):
    markup = "{{Box|a=1}}'''Ndar''' is a [[town|city]].<ref>Note</ref>[[Dencukaay:a.jpg|thumb|A view]]\n\n[[fr:Ndar]]"
    pages = [("0", "", markup), ("1", "", "Talk"), ("0", '<redirect title="Ndar"/>', "#REDIRECT")]
    dump = '<mediawiki xmlns="x"><siteinfo><namespace key="6">Dencukaay</namespace></siteinfo>'
    for space, extra, text in pages:
        dump += (
            f"<page><title>T</title><ns>{space}</ns>{extra}<revision><text>{html.escape(text)}</text></revision></page>"
        )
    whole = bz2.compress(f"{dump}</mediawiki>".encode())
    assert read(tmp_path / "wiki.xml.bz2", whole) == [["Ndar is a city."], "not text", "not text"]
    with pytest.raises(glossax.UserError, match="damaged or cut short"):
        read(tmp_path / "wiki.xml", dump.encode())


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.html", PAGE.format("One</p><p>Two"), [["One", "Two"]]),
        ("a.jsonl", '{"text": "One\\nTwo"}\n{"text": "Thr\n\n{"text": "Four"}', [["One", "Two"], "damaged", ["Four"]]),
        ("a.txt", "One\r\nTwo\r\n\r\nThree\r\n", [["One", "Two"], ["Three"]]),
        ("a.txt", "One\nTwo\n", [["One"], ["Two"]]),
    ],
)
def test_what_a_document_is(name, content, expected, tmp_path):
    assert read(tmp_path / name, content.encode()) == expected


def test_mistakes_are_named_and_nothing_is_written(dirty, tmp_path, cli, monkeypatch):
    def error(*flags):
        return cli(
            "clean", f"--input={dirty}", f"--sample={CLEAN}", f"--output={tmp_path}/o.jsonl", *flags, status=2
        ).err

    (tmp_path / "little.txt").write_text(WANTED[0])
    (tmp_path / "greek.txt").write_text("Το πλοίο φεύγει το πρωί από το λιμάνι.")
    assert "too small to learn a language from" in error(f"--sample={tmp_path}/little.txt")
    assert "the main reason is 'other language'" in error(f"--input={tmp_path}/greek.txt")
    assert "is not a fastText classifier" in error(f"--identifier={tmp_path}/little.txt")
    assert "needs a partition" in error("--executor=slurm")
    monkeypatch.setattr(limits, "CLEANED_PARAGRAPHS", 10)
    assert "clean the input in parts" in error()
    assert not (tmp_path / "o.jsonl").exists()
