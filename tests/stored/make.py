"""Stores tiny runs in today's format, with what they give today: `python -m tests.stored.make`.

Run it once for each new FORMAT_VERSION. An archive that has been released never changes.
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
from glossax.models import huggingface, model
from glossax.storage.versions import FORMAT_VERSION
from glossax.text.subwords.vocabulary import VocabularyOptions, train_tokenizer
from glossax.train.log import Log
from tests import made_up
from tests.samples import SAMPLE, command, losses

SENTENCES = ["the baker sees Tom in Port Ellen", "Ann iz at da harbour"]
INPUTS = {
    "ud": SENTENCES,
    "ner": SENTENCES,
    "normalize": SENTENCES,
    "nli": [["The boat leaves", "It is not so"]],
    "qa": [["Who ?", "the boat and Ben leave"]],
}


def make_runs():
    paths = made_up.write_all(Path())
    shutil.copy(SAMPLE / "raw.txt", "raw.txt")
    options = VocabularyOptions(size=300, algorithm="bpe", coverage=1.0, sample_lines=1000)
    tokenizer = train_tokenizer(Path("raw.txt").read_text().splitlines(), options, seed=0)
    with mock.patch.dict(model.SIZES, narrow=(1, 16, 2)):
        huggingface.save(model.new_model("narrow", tokenizer, 32, jax.random.key(0)), Path("narrow"))

    keys = {"model": "pretrained", "data.max_length": 32, "train.batch_size": 8, "train.learning_rate": 1e-2}
    keys |= {"train.steps": 20, "train.eval_every": 10, "train.log_every": 1, "train.precision": "float32"}
    entities = keys | {"data.train": paths["ner"]["train"], "data.dev": paths["ner"]["dev"], "head.crf": True}
    entities |= {"train.steps": 200, "train.eval_every": 100, "train.head_learning_rate": 1e-2}
    heads = keys | {"data.train": paths["ud"]["train"], "adapter.width": 4, "transliteration": "georgian"}
    heads |= {f"joint.{task}.train": paths[task]["train"] for task in INPUTS if task != "ud"}
    shutil.copy(SAMPLE / "dev.conllu", "source.conllu")
    (other := Path("georgian")).mkdir()
    transfer = keys | {"task": "pos", "data.train": paths["ud"]["train"], "data.parallel": "source.conllu"}
    transfer |= {"targets.ka.test": made_up.in_georgian(SAMPLE / "dev.conllu", other)}
    commands = {
        "pretrained": command(
            "pretrain", "mlm_tune", "pretrained", keys | {"model": "narrow", "data.train": "raw.txt"}
        ),
        "study": command("study", "grid", "study", entities | {"task": "ner", "model": "tiny", "vocab.size": 300}),
        "transfer": command("study", "random_init", "transfer", transfer),
        "unfinished": command("finetune", "ner", "unfinished", entities),
    }
    for arguments in (
        commands["pretrained"],
        commands["study"],
        commands["transfer"],
        command("finetune", "ner", "unbroken", entities),
        command("finetune", "ud", "joint", heads | {"train.steps": 200, "train.eval_every": 200}),
        ["export", "--model=joint", "--output=exported"],
    ):
        assert main(arguments) == 0
    with mock.patch.object(Log, "advance", lambda _, step, values: step == 100 and signal.raise_signal(signal.SIGINT)):
        assert main(commands["unfinished"]) == 130

    exported = glossax.load("exported")
    expected = {
        "commands": commands,
        "losses": losses(Path("unbroken")),
        "sentences": SENTENCES,
        "entities": glossax.load("unbroken").predict(SENTENCES),
        "vectors": {name: glossax.load(name).embed(SENTENCES)[0].tolist() for name in ("pretrained", "unfinished@100")},
        "heads": {task: [own, exported.predict(own, task=task, confidence=True)] for task, own in INPUTS.items()},
    }
    Path("expected.json").write_text(json.dumps(expected))
    for name in ("narrow", "unbroken", "joint"):
        shutil.rmtree(name)
    for marker in Path().rglob("commit_success.txt"):
        marker.write_text("")  # it holds the folder's path, which orbax does not read


def anonymous(entry):
    """Drawings are left out, since `glossax report` makes them again, and so are events, which name their host."""
    if Path(entry.name).name not in ("report", "report.html", "tensorboard"):
        return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name(f"format-{FORMAT_VERSION}.tar.xz")
    assert not archive.exists(), f"{archive.name} is already stored"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        make_runs()
        with tarfile.open(archive, "x:xz") as file:
            file.add(".", filter=anonymous)
