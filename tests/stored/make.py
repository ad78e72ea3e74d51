"""Stores tiny folders in today's format, with what they give today: `python -m tests.stored.make`.

Run it once for each new FORMAT_VERSION, after adding whatever is new in that format.
"""

import contextlib
import functools
import json
import shutil
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import safetensors.numpy

import glossax
from glossax.cli import main
from glossax.models import huggingface, model
from glossax.storage.versions import FORMAT_VERSION
from glossax.studies.adapt import search, stages
from glossax.studies.cells import worker
from glossax.text import conllu
from glossax.text.subwords.vocabulary import VocabularyOptions, train_tokenizer
from tests import made_up
from tests.samples import SAMPLE, command, losses, results
from tests.stored import archives
from tests.stored.archives import FOLDER, HUB_CACHE, HUB_ID

TEXT = "The baker sees Tom in Port Ellen. We stay at the harbour."
SHORT = {"data.max_length": 32, "train.log_every": 1, "train.precision": "float32", "train.steps": 20}
PLAIN = SHORT | {"model": HUB_ID, "train.learning_rate": 1e-2}
FROZEN = SHORT | {"model": HUB_ID, "head.width": 8, "head.members": 2}
TREEBANK = {"data.train": "sample/train.conllu", "data.dev": "sample/dev.conllu"}
RAW = SHORT | {"data.train": "raw.txt", "vocab.size": 300}


def make_data():
    sentences = conllu.read(SAMPLE / "train.conllu")
    Path("suite/pos").mkdir(parents=True)
    Path("sample").mkdir()
    names = (
        "sample/train",
        "sample/dev",
        "other",
        "suite/pos/en_a-ud-train",
        "suite/pos/en_a-ud-test",
        "suite/pos/fr_a-ud-test",
    )
    for number, name in enumerate(names):
        Path(f"{name}.conllu").write_text(conllu.to_text(sentences[20 * number : 20 * (number + 1)]))
    Path("raw.txt").write_text("\n".join((SAMPLE / "raw.txt").read_text().splitlines()[:150]))
    Path("tasks").mkdir()
    paths = made_up.write_all(Path("tasks"))
    return {task: {f"data.{split}": path for split, path in own.items()} for task, own in paths.items()}


def make_model():
    options = VocabularyOptions(size=300, algorithm="bpe", coverage=1.0, sample_lines=1000)
    tokenizer = train_tokenizer(Path("raw.txt").read_text().splitlines(), options, seed=0)
    repo, commit = Path(HUB_CACHE, "models--stored--narrow"), "0" * 40
    (repo / "refs").mkdir(parents=True)
    (repo / "refs" / "main").write_text(commit)
    (repo / "snapshots").mkdir()
    huggingface.save(model.new_model("tiny", tokenizer, 32, jax.random.key(0)), repo / "snapshots" / commit)


def make_finished(data):
    """Returns the command of each run and study."""
    study = PLAIN | {"train.steps": 2}
    finished = {
        "parser": ("finetune", "ud", FROZEN | TREEBANK | {"train.steps": 100, "segmenter.steps": 40}),
        "tagger": ("finetune", "pos_plain", PLAIN | TREEBANK),
        "linear": ("finetune", "ner", data["ner"] | {"head.recipe": "linear", "data.max_examples": 50}),
        "labels": ("finetune", "classify", PLAIN | data["labels"]),
        "context2vec": ("pretrain", "context2vec", RAW),
        "lstm": ("pretrain", "causal", RAW | {"architecture": "lstm"}),
        "benchmark": ("study", "benchmark", study | {"suite": "suite", "data.dev_share": 0.2}),
        "tickets": ("study", "tickets", study | TREEBANK | {"task": "pos", "rounds": 1}),
        "typology": ("study", "typology", {"model": HUB_ID, "texts": "suite/pos", "target": "fr"}),
    }
    commands = {name: command(verb, preset, name, keys) for name, (verb, preset, keys) in finished.items()}
    for arguments in commands.values():
        assert main(arguments) == 0
    return commands


def shrink(run):
    """Keeps only a finished run's model, and rounds its large arrays, which no key shrinks, so that they compress."""
    for folder in ("checkpoints", "segmenter"):
        shutil.rmtree(run / folder)
    path = run / "model/model.safetensors"
    with safetensors.safe_open(path, "numpy") as file:
        arrays, metadata = {name: file.get_tensor(name) for name in file.keys()}, file.metadata()  # noqa: SIM118
    for values in arrays.values():
        if values.size > 10_000:
            values[:] = np.round(values / values.std()) * values.std()
    safetensors.numpy.save_file(arrays, path, metadata)


def make_unfinished():
    """Each is stopped early in its last run, with the losses that the unbroken one has there."""
    adapting = FROZEN | TREEBANK | {"task": "pos", "segmenter.train": False, "head.members": 1, "train.steps": 10}
    adapting |= {"data.raw": "raw.txt", "joint.other.train": "other.conllu", "pretrain.train.steps": 2}
    unfinished = {
        "pretraining": ("pretrain", "tiny", RAW),
        "sparse": ("finetune", "pos_plain", PLAIN | TREEBANK | {"sparse.model": "tagger"}),
        "adapt": ("adapt", "adapt", adapting),
    }
    expected = {}
    for name, (verb, preset, keys) in unfinished.items():
        whole = Path(f"unbroken-{name}")
        assert main(command(verb, preset, whole, keys)) == 0
        runs = len(list(whole.rglob("metrics.jsonl")))
        archives.interrupted(arguments := command(verb, preset, name, keys), step=2, run=runs)
        expected[name] = {"command": arguments, "losses": losses(whole), "best_step": results(whole)["best_step"]}
    return expected


def make_all():
    data = make_data()
    make_model()
    expected = {"text": TEXT, "finished": make_finished(data), "unfinished": make_unfinished()}
    shrink(Path("parser"))
    glossax.export("parser", "onnx", format="onnx")
    glossax.export("unbroken-sparse", "difference.safetensors", format="difference")
    glossax.export(HUB_ID, "unbroken-sum", add="difference.safetensors")

    annotators, encoders = ("parser", "onnx", "linear", "labels"), ("context2vec", "lstm", "tagger@0")
    expected["documents"] = {name: glossax.load(name)(TEXT).to_dict() for name in annotators}
    expected["vectors"] = {name: glossax.load(name).embed([TEXT])[0].tolist() for name in encoders}
    expected["with_difference"] = glossax.load("unbroken-sum").embed([TEXT])[0].tolist()
    Path("expected.json").write_text(json.dumps(expected))

    for folder in list(Path().glob("unbroken-*")):
        shutil.rmtree(folder)
    for marker in Path().rglob("commit_success.txt"):
        marker.write_text("")  # it holds the folder's path, which orbax does not read
    archives.replace_in_records(str(Path.cwd()), FOLDER)


def anonymous(entry):
    """Drawings are left out, since `glossax report` makes them again, and so are events, which name their host."""
    if Path(entry.name).name not in ("report", "report.html", "tensorboard"):
        return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    archive = archives.path_of(f"format-{FORMAT_VERSION}")
    assert not archive.exists(), f"{archive.name} is already stored"
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        mock.patch.dict(model.SIZES, tiny=(1, 16, 2)),
        mock.patch.multiple("huggingface_hub.constants", HF_HUB_OFFLINE=True, HF_HUB_CACHE=f"{folder}/{HUB_CACHE}"),
        mock.patch.object(worker, "launch", lambda job, lock: worker.execute(job)),
        mock.patch.object(stages, "FEWEST_WORDS_TO_LEARN_FROM", 100),
        mock.patch.object(search, "Learner", functools.partial(search.Learner, width=8)),
    ):
        make_all()
        with tarfile.open(archive, "x:xz") as file:
            file.add(".", filter=anonymous)
