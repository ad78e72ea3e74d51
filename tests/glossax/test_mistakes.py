"""A mistake gets one message that names the cause, exit status 2, and no change on disk."""

import shutil

import pytest

from glossax.cli import main
from glossax.models import huggingface
from tests.samples import INPUTS, SAMPLE, awkward, finetune_command, only_message, pretrain_command, snapshot

pytestmark = pytest.mark.quick

DEV = SAMPLE / "dev.conllu"


@pytest.fixture
def refused(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(huggingface, "load")  # every one of these is found before a model is loaded

    def run(*arguments):
        before = snapshot(tmp_path)
        outcome = cli(*arguments, status=2)
        assert snapshot(tmp_path) == before
        assert outcome.out == ""
        return only_message(outcome.err)

    return run


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("columns", ":8: expected 10 tab-separated columns, found 1 (spaces were used)"),
        ("head_range", ":9: head 9 in a sentence of 3 words"),
        ("cycle", ":7: words 1 and 2 form a cycle"),
        ("missing_blank", ":5: expected id 4, found 1; a blank line is missing"),
        ("latin1", ":7: not UTF-8 (byte 0xE9)"),
        ("empty", ": no sentences"),
    ],
)
def test_bad_conllu_is_refused_wherever_it_is_given(name, message, finetuned, refused):
    path = INPUTS / "bad" / f"{name}.conllu"
    commands = [finetune_command("some/model", "run", {key: path}) for key in ("data.train", "data.dev", "data.test")]
    commands += [
        ["evaluate", f"--model={finetuned}", f"--input={path}"],
        ["score", "--task=ud", f"--gold={path}", f"--system={DEV}"],
    ]
    if name != "cycle":
        commands += [["predict", f"--model={finetuned}", f"--input={path}", "--output=out"]]
    for command in commands:
        assert f"{path}{message}" in refused(*command)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data.train": None}, "--config.data.train=FILE"),
        ({"data.dev": "nowhere.conllu"}, "nowhere.conllu: no such file"),
        ({"train.learning_rat": 1}, "did you mean 'train.learning_rate'"),
        ({"epochs": 1}, "did you mean 'train.epochs'"),
        ({"train.steps": "many"}, "train.steps=many: it takes one whole number"),
        ({"train.learning_rate": "0,001"}, "learning_rate=0,001: it takes one number"),
        ({"model": "mbert"}, "a hub id has its owner's name"),
        ({"train.steps": 0}, "train.steps must be above 0"),
        ({"train.learning_rate": "nan"}, "train.learning_rate must be"),
        ({"train.warmup": 100}, "a fraction"),
        ({"train.epochs": 3}, "either train.steps or train.epochs"),
        ({"model": "runs/nothing"}, "unknown model 'runs/nothing'"),
        ({"model": "/no/such/folder"}, "unknown model"),
        ({"model": ""}, "model needs a value"),
        ({"model": DEV}, "is a file"),
        ({"tokenizer": "other"}, "has its own"),
        ({"task": "poetry"}, "unknown task 'poetry'"),
        ({"mesh.fsdp": 7}, "must divide the number of devices"),
        ({"data.max_length": 600}, "only 512 positions"),
        ({"data.folds": 3, "data.fold": 3}, "counts from 0"),
        ({"data.folds": 3, "data.test": DEV}, "leave data.test out"),
    ],
)
def test_a_bad_config_is_refused(changes, message, pretrained, refused):
    assert message in refused(*finetune_command(pretrained, "run", changes))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("finetune --config=udd --workdir=run", "unknown preset 'udd'"),
        ("finetune --config=tiny --workdir=run", "is for `glossax pretrain`"),
        ("finetune --config=mine.py --workdir=run", "mine.py: no such file"),
        ("finetune --config=ud --workdir=run --seed=1", "unknown flag --seed"),
        ("finetune --config=ud --workdir=run --train=a", "given as --config.data.train=VALUE"),
        ("pretrain --config=base --workdir=run", "pretrain has tiny, "),
        ("adapt --workdir=run", "--config.data.train=FILE"),
        ("finetune --config=ud --workdir=run --config.data.train=a b", "unexpected argument 'b'"),
        ("predict --model={pretrained} --input={dev}", "train one with `glossax finetune`"),
        ("predict --model={finetuned}@7 --input={dev}", "it has 0, 20, 40, 60"),
        ("predict --model={finetuned} --input={dev} --output=.", "not a regular file"),
        ("predict --model={finetuned} --input={dev} --output={dev}/out", "not a writable folder"),
        ("predict --model=tiny --input={dev}", "is a size"),
        ("embed --model={finetuned} --input={dev} --output=out.npz --layers=3", "0 (the embeddings) to 2"),
    ],
)
def test_a_bad_command_is_refused(command, message, pretrained, finetuned, refused):
    arguments = [word.format(pretrained=pretrained, finetuned=finetuned, dev=DEV) for word in command.split()]
    assert message in refused(*arguments)


def test_training_needs_the_annotation_of_its_task(pretrained, tmp_path, refused):
    (tmp_path / "bare.conllu").write_text(awkward("05").read_text().split("\n\n")[2])
    assert "no word to train on has UPOS" in refused(
        *finetune_command(pretrained, "run", {"data.train": "bare.conllu"})
    )
    assert "lacks the annotation" in refused(*finetune_command(pretrained, "run", {"data.dev": "bare.conllu"}))


def test_raw_text_must_be_utf8(tmp_path, refused):
    (tmp_path / "old.txt").write_bytes(b"fine\ncaf\xe9\n")
    assert "old.txt:2: not UTF-8" in refused(*pretrain_command("run", {"data.train": "old.txt"}))


def test_a_run_does_not_start_on_top_of_a_model(pretrained, refused):
    assert "is not a run folder, yet holds config.json" in refused(*pretrain_command(pretrained / "model"))


def test_a_size_that_is_also_a_folder_gets_a_warning(pretrained, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiny").symlink_to(pretrained)
    assert "write ./tiny" in cli(*finetune_command("tiny", "run", {"vocab.size": 5}), status=2).err


def test_training_on_a_whole_treebank_is_warned_of(pretrained, tmp_path, cli):
    (folder := tmp_path / "treebank").mkdir()
    for name in ("xx-ud-train", "xx-ud-test", "contest"):
        shutil.copy(DEV, folder / f"{name}.conllu")
    outcome = cli(*finetune_command(pretrained, tmp_path / "run", {"data.train": folder, "train.steps": 1}))
    (warning,) = (line for line in outcome.err.splitlines() if "data.train includes" in line)
    assert "xx-ud-test.conllu" in warning


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("", 0, "find the best model"),
        ("tpu launch --name=a --zone=b --project=c --dry_run pretrain --config=small", 2, "goes after --"),
    ],
)
def test_a_command_that_cannot_be_parsed_gets_guidance(command, status, message, capsys):
    with pytest.raises(SystemExit, match=f"^{status}$"):
        main(command.split())
    assert message in "".join(capsys.readouterr())
