"""Stores folders whose commands leave much to the defaults: `python -m tests.stored.make_defaults`.

`format-1-defaults.tar.xz` was made by this program at commit fab3620, and never changes.
"""

import contextlib
import json
import shutil
import signal
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import jax

import glossax
from glossax.cli import main
from glossax.configs import PRESETS
from glossax.models import huggingface, model
from glossax.studies.cells import worker
from glossax.text import conllu
from glossax.text.subwords.vocabulary import VocabularyOptions, train_tokenizer
from glossax.train.log import Log
from glossax.workflows.settings import flatten
from tests import made_up
from tests.samples import SAMPLE, command, losses, results
from tests.stored.make import SENTENCES, anonymous

# `adapt` stores absolute paths. The archive has this in place of its own folder.
FOLDER = "@FOLDER@"

# `adapt` names its trials for their model, so that must have one name everywhere: a hub id, in a cache of our own.
HUB_ID, HUB_CACHE = "stored/narrow", "hub"

PRIVATE = ["ann.lee@example.org", "https://example.org/~ann", "@annlee1984", "+447700900123"]
NARROW = (1, 16, 2)
KEYS = {"model": HUB_ID, "data.max_length": 32, "train.log_every": 1, "train.precision": "float32"}


def make_model():
    options = VocabularyOptions(size=300, algorithm="bpe", coverage=1.0, sample_lines=1000)
    tokenizer = train_tokenizer(Path("raw.txt").read_text().splitlines(), options, seed=0)
    repo, commit = Path(HUB_CACHE, "models--stored--narrow"), "0" * 40
    for folder in ("refs", "snapshots"):
        (repo / folder).mkdir(parents=True)
    (repo / "refs" / "main").write_text(commit)
    huggingface.save(model.new_model("tiny", tokenizer, 32, jax.random.key(0)), repo / "snapshots" / commit)


def make_data():
    """Files of under 100 examples, some of which occur twice."""
    paths = made_up.write_all(Path())
    shutil.copy(SAMPLE / "raw.txt", "raw.txt")
    sentences = conllu.read(SAMPLE / "train.conllu")
    Path("few.conllu").write_text(conllu.to_text(sentences[:30] * 2))
    Path("fewer.conllu").write_text(conllu.to_text(sentences[30:33]))
    posts = paths["normalize"]["train"].read_text().split("\n\n")[:40]
    Path("private.norm").write_text("".join(f"{a}\n{b}\t{b}\n\n" for a, b in zip(posts, PRIVATE * 10, strict=True)))
    Path("georgian").mkdir()
    made_up.in_georgian(Path("few.conllu"), Path("georgian"))
    made_up.in_georgian(Path("raw.txt"), Path("georgian"))


def interrupted(arguments, step, run=1):
    """Run a command until that step of the `run`th of its runs."""
    started = []

    def advance(_, now, values):
        if now == 1:
            started.append(now)
        if (len(started), now) == (run, step):
            signal.raise_signal(signal.SIGINT)

    with mock.patch.object(Log, "advance", advance):
        assert main(arguments) == 130


def make_runs():
    make_data()
    make_model()
    tagging = KEYS | {"data.train": "few.conllu"}
    adapting = tagging | {"task": "pos", "data.train": "georgian/few.conllu", "data.raw": "georgian/raw.txt"}
    adapting |= {"pretrain.train.steps": 10, "pretrain.train.log_every": 1}
    pretraining = {key: value for key, value in KEYS.items() if key != "model"}
    pretraining |= {"data.train": "raw.txt", "vocab.size": 300}
    assert main(command("finetune", "pos", "tagger", KEYS | {"data.train": "fewer.conllu"})) == 0

    # For each: its command, and the step and the run at which it is interrupted.
    unfinished = {
        "few": (("finetune", "pos", tagging), 20, 1),
        "fold": (("finetune", "pos", tagging | {"data.folds": 3}), 10, 1),
        "onward": (("finetune", "pos", tagging | {"model": "tagger"}), 20, 1),
        "posts": (("finetune", "normalize", KEYS | {"data.train": "private.norm"}), 5, 1),
        "tuned": (("pretrain", "mlm_tune", KEYS | {"data.train": "few.conllu"}), 20, 1),
        "study": (("study", "grid", tagging | {"task": "pos", "model": "tagger", "seeds": 3}), 20, 2),
        "adapt": (("adapt", "adapt", adapting), 20, 2),
    }
    expected = {"commands": {}, "losses": {}, "results": {}}
    for name, ((verb, preset, keys), step, run) in unfinished.items():
        whole = Path(f"finished-{name}")
        for folder in (str(whole), name):
            expected["commands"][folder] = command(verb, preset, folder, keys)
        assert main(expected["commands"][str(whole)]) == 0
        interrupted(expected["commands"][name], step, run)
        runs = [path.parent for path in whole.rglob("metrics.jsonl")]
        expected["losses"][name] = {one.relative_to(whole).as_posix(): losses(one) for one in runs}
        expected["results"][name] = results(whole)

    # This one is too long to finish, so it is stored at step 10 and has its losses up to step 20.
    expected["commands"]["tiny"] = command("pretrain", "tiny", "tiny-run", pretraining)
    interrupted(expected["commands"]["tiny"], 10)
    interrupted(command("pretrain", "tiny", "finished-tiny", pretraining), 20)
    expected["losses"]["tiny"] = losses(Path("finished-tiny"))

    assert main(["export", "--model=finished-posts", "--output=exported-posts"]) == 0
    expected["sentences"], expected["private"] = SENTENCES, PRIVATE
    models = ("finished-adapt", "exported-posts")
    expected["predictions"] = {name: glossax.load(name).predict(SENTENCES) for name in models}
    expected["presets"] = {
        name: flatten(glossax.config(name).to_dict()) for name, verb in PRESETS.items() if verb != "study"
    }
    Path("expected.json").write_text(json.dumps(expected))

    for folder in Path().glob("finished-*"):
        if folder.name != "finished-adapt":
            shutil.rmtree(folder)
    for marker in Path().rglob("commit_success.txt"):
        marker.write_text("")  # it holds the folder's path, which orbax does not read
    for path in (*Path().rglob("*.json"), *Path().rglob("*.py")):
        path.write_text(path.read_text().replace(str(Path.cwd()), FOLDER))


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name("format-1-defaults.tar.xz")
    assert not archive.exists(), f"{archive.name} is already stored"
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        mock.patch.dict(model.SIZES, tiny=NARROW),
        mock.patch.multiple("huggingface_hub.constants", HF_HUB_OFFLINE=True, HF_HUB_CACHE=f"{folder}/{HUB_CACHE}"),
        mock.patch.object(worker, "launch", lambda job, lock: worker.execute(job)),
    ):
        make_runs()
        with tarfile.open(archive, "x:xz") as file:
            file.add(".", filter=anonymous)
