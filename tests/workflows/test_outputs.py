"""No command destroys what it reads, or a file that glossax did not write."""

import io
import os
import re
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

import glossax
from glossax.models import huggingface
from glossax.storage import files
from glossax.studies.cells import measures
from glossax.train.folder.run_folder import Best, RunFolder
from tests.samples import ROOT, SAMPLE, only_message, snapshot

OWN = {"LICENSE": b"MIT", ".git/HEAD": b"ref", "vocab.txt": b"words", "extra.safetensors": b"", ".notes.1.draft": b"x"}


def add(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_bytes(content)


def held(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit_later(path):
    path.write_bytes(edited := path.read_bytes() + b"\n")
    os.utime(path, (later := path.stat().st_mtime + 3600, later))
    return edited


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def refused(cli, here):
    def run(*arguments):
        before = snapshot(here)
        message = only_message(cli(*arguments, status=2).err)
        assert snapshot(here) == before
        return message

    return run


@pytest.fixture(params=["0.1.0", "today"])
def earlier(request, here, cli):
    """An export with several heads and a transliteration."""
    with tarfile.open(ROOT / "tests/stored/format-1.tar.xz") as file:
        file.extractall(here, [one for one in file if one.name.startswith("./exported")])
    if request.param == "0.1.0":
        return here / "exported"
    cli("export", "--model=exported", "--output=again")
    return here / "again"


def test_an_export_replaces_an_earlier_one_and_keeps_what_was_added(earlier, pretrained, cli):
    add(earlier, OWN)
    assert (earlier / "transliteration.json").exists()
    cli("export", f"--model={pretrained}", f"--output={earlier}")
    cli("export", f"--model={pretrained}", f"--output=fresh/{earlier.name}")
    assert held(earlier) == held(Path("fresh", earlier.name)) | OWN


@pytest.mark.parametrize("name", ["README.md", "config.json", "glossax.json", "special_tokens_map.json"])
def test_an_export_is_refused_where_it_would_lose_or_read_a_file_of_the_user(name, earlier, pretrained, refused):
    (earlier / name).touch()
    edit_later(earlier / name)
    assert f"{name} has been edited or added" in refused("export", f"--model={pretrained}", f"--output={earlier}")


def test_a_killed_export_is_no_model_and_can_be_repeated(earlier, pretrained, cli, monkeypatch):
    replace = Path.replace

    def die_at_the_tokenizer(path, target):
        if target == earlier / "tokenizer.json":
            raise KeyboardInterrupt
        return replace(path, target)

    command = "export", f"--model={pretrained}", f"--output={earlier}"
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", die_at_the_tokenizer)
        cli(*command, status=130)
    with pytest.raises(glossax.UserError, match=r"config\.json"):
        glossax.load(earlier)
    cli(*command)
    assert huggingface.load(earlier).task == "mlm"


def test_a_model_is_not_exported_over_itself(earlier, pretrained, refused):
    Path("link").symlink_to(earlier)
    assert "part of the model" in refused("export", f"--model={earlier}", "--output=link")
    assert "part of the model" in refused("export", f"--model={pretrained}", f"--adapter={earlier}", "--output=link")


@pytest.fixture(params=["0.1.0", "today"])
def reported(request, finetuned, here):
    """A run with a report. That of 0.1.0 differs only in having no manifest."""
    left_out = ("model", "checkpoints", ".*") if request.param == "0.1.0" else ("model", "checkpoints")
    return shutil.copytree(finetuned, here / "run", ignore=shutil.ignore_patterns(*left_out))


def test_a_report_replaces_only_its_own_files(reported, cli):
    extras = reported / "report"
    scores = "scores-of-the-best-model"
    own = {"notes.txt": b"mine", "mine.csv": b"a,b", "old/loss.pdf": b"%PDF", f"{scores}.pdf": b"%PDF from LaTeX"}
    assert not own.keys() & held(extras).keys()
    add(extras, own)
    own |= {name: edit_later(extras / name) for name in (f"{scores}.tex", "loss.pdf")}

    # An unfinished run has no scores, so those tables are stale.
    (reported / "results.json").unlink()
    (reported / "findings.json").unlink()
    assert "in the way: report/loss.pdf." in cli("report", "--workdir=run").err
    drawn = re.findall(r"<code>report/(.*?)\.\w+</code>", (reported / "report.html").read_text())
    assert scores not in drawn
    assert {name: content for name, content in held(extras).items() if name in own} == own
    assert not (extras / f"{scores}.csv").exists()
    assert {Path(name).stem for name in held(extras).keys() - own.keys()} <= set(drawn)


def test_a_page_of_the_user_is_not_drawn_over(reported, refused):
    edit_later(reported / "report.html")
    assert "would be lost" in refused("report", "--workdir=run")
    (reported / "report.html").write_text("mine")
    assert "would be lost" in refused("report", "--workdir=run")


def test_a_run_removes_only_its_own_weights(finetuned, here):
    run = RunFolder(shutil.copytree(finetuned, here / "run"))
    add(run.model, {"README.md": b"mine"})
    own = {"notes.txt": b"a", "initial/notes.txt": b"b", "20/notes.txt": b"c", "2024-best/params/a": b"d"}
    add(run.checkpoints, own)
    run.remove_model()
    run.remove_checkpoints()
    assert (held(run.model), held(run.checkpoints), run.has_model) == ({"README.md": b"mine"}, own, False)

    untouched = RunFolder(shutil.copytree(finetuned, here / "untouched"))
    untouched.remove_model()
    untouched.remove_checkpoints()
    assert not untouched.model.exists()
    assert not untouched.checkpoints.exists()


def test_a_study_drops_its_weights_and_keeps_a_file_beside_them(pretrained, here, study, cli, monkeypatch):
    monkeypatch.setattr(measures, "take", lambda _, run, *others: add(run.model, {"notes.txt": b"mine"}))
    study("grid", here, {"model": pretrained, "task": "pos", "seeds": 1, "train.steps": 1})
    (cell,) = here.glob("cells/*/")
    assert held(cell / "model") == {"notes.txt": b"mine"}
    assert not (cell / "checkpoints").exists()
    assert "were not kept" in cli("export", f"--model={cell}", "--output=out", status=2).err


def test_the_best_model_is_saved_beside_files_of_the_user(pretrained, here):
    add((run := RunFolder(here)).model, OWN)
    for step in (1, 2):
        run.remove_drafts()
        run.save_best(huggingface.load(pretrained / "model"), Best(step, None))
    assert held(run.model).keys() == held(pretrained / "model").keys() | OWN.keys()
    assert held(run.model).items() >= OWN.items()


def test_a_folder_that_holds_anything_is_never_replaced(here):
    add(here / "out", OWN)
    with pytest.raises(OSError, match="not empty"), files.replacing(here / "out") as draft:
        draft.mkdir()
    assert held(here / "out") == OWN


@pytest.fixture(params=["predict", "embed", "transliterate"])
def command(request, finetuned):
    return request.param, "--scheme=cyrillic" if request.param == "transliterate" else f"--model={finetuned}"


@pytest.mark.parametrize(
    ("input", "output"),
    [
        ("data/a.conllu", "data/a.conllu"),
        ("data/a.conllu", "./data/../data/a.conllu"),
        ("data/a.conllu", "soft"),
        ("soft", "data/a.conllu"),
        ("data/a.conllu", "hard"),
        ("data/a.conllu", "folder/a.conllu"),
        ("data/*.conllu", "data/a.conllu"),
        ("data", "data/a.conllu"),
    ],
)
def test_the_output_may_not_be_the_input(input, output, command, here, refused):
    add(here, {"data/a.conllu": (SAMPLE / "dev.conllu").read_bytes()})
    Path("soft").symlink_to("data/a.conllu")
    Path("hard").hardlink_to("data/a.conllu")
    Path("folder").symlink_to("data")
    assert "it is the input" in refused(*command, f"--input={input}", f"--output={output}")


def test_the_output_may_not_be_where_standard_input_comes_from(command, here, refused, monkeypatch):
    Path("a.txt").write_text("The boat leaves .\n")
    with Path("a.txt").open("rb") as file:
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(file))
        assert "it is the input" in refused(*command, "--input=-", "--output=a.txt")


@pytest.mark.parametrize("name", ["predict", "embed"])
@pytest.mark.parametrize(
    ("model", "output"),
    [
        ("run", "run/model/model.safetensors"),
        ("run", "run/model/transliteration.json"),
        ("run", "run/config.json"),
        ("run/model", "hard"),
        ("run@20", "run/checkpoints/20/params/_METADATA"),
        ("run@20", "run/checkpoints/initial/tokenizer.json"),
    ],
)
def test_the_output_may_not_be_a_file_of_the_model(name, model, output, finetuned, here, refused):
    shutil.copytree(finetuned, "run")
    Path("hard").hardlink_to("run/model/tokenizer.json")
    message = refused(name, f"--model={model}", f"--input={SAMPLE / 'dev.conllu'}", f"--output={output}")
    assert "part of the model" in message


def test_the_output_may_not_be_the_table_of_a_transliteration(here, refused):
    add(here, {"table.tsv": b"a\tb\n", "a.txt": b"a cat\n"})
    assert "it is the input" in refused("transliterate", "--scheme=table.tsv", "--input=a.txt", "--output=table.tsv")


def test_a_report_may_not_go_into_a_folder_that_is_the_input(pretrained, here, refused):
    add(here, {"a.txt": b"a\nb\nc\n", "others/b.txt": b"d\ne\nf\n"})
    flags = f"--model={pretrained}", "--source=a.txt", "--target=others", "--output=others"
    assert "it is the input" in refused("similarity", *flags)


def test_any_other_file_is_replaced_even_beside_the_model(finetuned, here, cli):
    shutil.copytree(finetuned / "model", "model")
    add(here, {"a.txt": b"The boat leaves .\n", "model/out.conllu": b"old"})
    cli("predict", "--model=model", "--input=a.txt", "--output=model/out.conllu")
    assert "2\tboat\t" in Path("model/out.conllu").read_text()
