"""Text to text, prompting and `generate`, from the command line."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file

import glossax
from glossax import UserError
from glossax.models import huggingface
from glossax.tasks.registry import find_task
from glossax.workflows.training import scoring
from tests.backbones import random_model
from tests.conftest import LINEAR_BASELINE
from tests.samples import SAMPLE, command, results

pytestmark = pytest.mark.usefixtures("narrow_heads")

WORDS = {"boat": "gaal", "water": "ndox", "house": "kër", "man": "góor"}
PAIRS = [["a boat, 1", "gaal"], ["the water", "=ndox mi"], ["a house", "kër 2.0"], ["the man", "góor gi"]]


@pytest.fixture(scope="module")
def saved(tokenizer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("writers")
    for family in ("gpt2", "t5", "bert", "elmo", "canine"):
        huggingface.save(random_model(family, tokenizer), folder / family)
    return folder


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", "".join(f"{a}\t{b}\n" for a, b in PAIRS)),
        ("a.txt", "\ufeff" + "".join(f"{a}\t{b}\r\n\r\n" for a, b in PAIRS)),
        ("a.csv", "Word list\n\nTARGET;Source;id\n" + "".join(f"{b};{a};{n}\n" for n, (a, b) in enumerate(PAIRS))),
        ("a.csv", "english,wolof\n" + "".join(f'"{a}",{b}\n' for a, b in PAIRS)),
        ("a.jsonl", "".join(json.dumps({"output": b, "input": a, "note": "x y"}) + "\n" for a, b in PAIRS)),
    ],
)
def test_pairs_are_read_as_users_save_them(name, text, tmp_path):
    (path := tmp_path / name).write_bytes(text.encode())
    assert [[*one.texts, one.label] for one in find_task("text2text").read(path)] == PAIRS


def test_chrf_of_a_worked_example():
    """Precision is 1. Recall is 2/3 for letters and 1/2 for pairs of them, and weighs four times as much."""
    gold, system = ([{"source": "x", "target": text}] for text in ("abc", "ab"))
    assert glossax.score("text2text", gold, system)["chrf"] == pytest.approx(100 * 5 * (7 / 12) / (4 + 7 / 12))


def test_three_columns_of_text_need_names(tmp_path):
    (path := tmp_path / "a.tsv").write_text("".join(f"{a}\t{b}\t{a}\n" for a, b in PAIRS))
    with pytest.raises(UserError, match="cannot tell which columns are the source and the target"):
        find_task("text2text").read(path)
    assert find_task("text2text", "2,3").read(path)[0].label == PAIRS[0][0]


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["t5", "llama"])
def test_a_new_model_learns_to_translate_words(architecture, tmp_path, cli, monkeypatch):
    monkeypatch.setitem(glossax.models.model.SIZES, "tiny", (1, 32, 4))
    (pairs := tmp_path / "pairs.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in WORDS.items()))
    keys = {"architecture": architecture, "data.train": pairs, "data.dev": pairs, "data.max_length": 32}
    keys |= {"train.steps": 150, "train.learning_rate": 5e-3, "train.batch_size": 2, "train.eval_every": 150}
    cli(*command("finetune", "text2text", run := tmp_path / "run", keys))
    assert results(run)["dev"] == {"chrf": 100, "exact_match": 100, "wer": 0, "cer": 0}

    (lines := tmp_path / "lines.txt").write_text("\n".join(WORDS))
    predicted = cli("predict", f"--model={run}", f"--input={lines}").out
    assert list(map(json.loads, predicted.splitlines())) == [{"source": a, "target": b} for a, b in WORDS.items()]
    assert glossax.generate(run, list(WORDS), max_new_pieces=20) == list(WORDS.values())
    assert (
        "no ONNX form" in cli("export", f"--model={run}", f"--output={tmp_path / 'o'}", "--format=onnx", status=2).err
    )

    (lines := tmp_path / "long.tsv").write_text(f"{'a' * 40}\tb\n")
    refused = cli(*command("finetune", "text2text", tmp_path / "long", keys | {"data.train": lines}), status=2)
    assert "long.tsv:1 needs 4" in refused.err and "raise data.max_length" in refused.err


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gpt2", "t5"])
def test_prompting_trains_nothing_and_a_soft_prompt_only_itself(family, saved, data, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(scoring, "linear_baseline", LINEAR_BASELINE)
    keys = {"model": saved / family, "data.train": data["classify"]["train"], "data.dev": data["classify"]["dev"]}
    keys |= {"head.template": "{text}", "data.max_length": 64, "data.max_examples": 16, "data.max_dev_examples": 4}
    cli(*command("finetune", "prompt", tmp_path / "hard", keys | {"head.shots": 2, "head.orders": 2}))
    shots = huggingface.read_heads(tmp_path / "hard/model")["prompt"].tables["shots"]
    assert [label for _, label in shots] == ["blame", "praise"]

    cli(
        *command(
            "finetune",
            "prompt",
            tmp_path / "soft",
            keys | {"head.vectors": 3, "train.steps": 20, "train.log_every": 10},
        )
    )
    source, hard, soft = (
        load_file(own / "model.safetensors")
        for own in (saved / family, tmp_path / "hard/model", tmp_path / "soft/model")
    )
    assert soft.pop("glossax.prompt").shape == (3, 32)
    for weights in (hard, soft):
        assert weights.keys() == source.keys() and all(
            np.array_equal(own, source[name]) for name, own in weights.items()
        )
    assert "against TF-IDF" in (tmp_path / "soft/report.html").read_text()
    assert glossax.load(tmp_path / "soft").predict(["It is good."])[0]["label"] in ("blame", "praise")


@pytest.mark.parametrize(
    ("name", "preset", "family", "keys", "message"),
    [
        (
            "pretrain",
            "mlm_tune",
            "gpt2",
            {},
            "is a decoder, and mlm needs an encoder of subwords or bytes; its preset is causal",
        ),
        ("pretrain", "causal", "t5", {}, "is an encoder-decoder, and causal needs a decoder; its preset is spans"),
        ("pretrain", "causal", "gpt2", {"masking.spans": True}, "masking.spans is not for the task causal"),
        ("pretrain", "elmo", "elmo", {"drop_layers": "2"}, "the key drop_layers is not for"),
        ("pretrain", "canine", "canine", {"vocab.add": 0}, "the key vocab.add is not for"),
        ("pretrain", "mlm_tune", "bert", {"language": "wo"}, "the key language is not for"),
        ("finetune", "text2text", "bert", {}, "is an encoder, and the task text2text needs a decoder or"),
        ("finetune", "normalize", "canine", {}, "the task normalize needs a model of subwords"),
    ],
)
def test_what_a_family_cannot_do_is_refused_before_its_weights_are_read(
    name, preset, family, keys, message, saved, data, tmp_path, cli
):
    (model := tmp_path / family).mkdir()
    (model / "config.json").write_bytes((saved / family / "config.json").read_bytes())
    (pairs := tmp_path / "pairs.tsv").write_text("a\tb\n")
    train = {"normalize": data["normalize"]["train"], "text2text": pairs}.get(preset, SAMPLE / "raw.txt")
    assert (
        message
        in cli(*command(name, preset, tmp_path / "run", keys | {"model": model, "data.train": train}), status=2).err
    )


@pytest.mark.parametrize(
    ("family", "flags", "message"),
    [
        ("bert", [], "is an encoder, and generate needs a decoder or an encoder-decoder"),
        ("gpt2", ["--max_new_pieces=600"], "and 512 are allowed; shorten it, or lower max_new_pieces"),
        ("gpt2", ["--max_new_pieces=0"], "max_new_pieces must be from 1"),
        ("gpt2", ["--beams=2", "--temperature=1"], "either a temperature"),
        ("gpt2", ["--top_p=0.9"], "give a temperature too"),
    ],
)
def test_generate_refuses(family, flags, message, saved, cli):
    assert (
        message in cli("generate", f"--model={saved / family}", f"--input={SAMPLE / 'raw.txt'}", *flags, status=2).err
    )
