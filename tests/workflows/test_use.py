import json

import jax
import numpy as np
import pytest

import glossax
from glossax.models import huggingface
from glossax.models.encoder import Encoder
from glossax.models.inference import Runner
from glossax.text import conllu, packing
from tests.samples import AWKWARD, SAMPLE, awkward, is_tree, snapshot


@pytest.fixture(scope="module")
def model(finetuned):
    return glossax.load(finetuned)


def unpredicted(sentence):
    """Its lines without the tags, the tree, and the enhanced graph that goes with a tree."""
    blanked = sentence.with_columns({name: ["_"] * len(sentence) for name in ("upos", "head", "deprel", "deps")})
    return [line for line in blanked.lines if not line.startswith("5.1\t")]


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_files_get_a_tree_each_and_keep_the_rest(name, finetuned, tmp_path, cli):
    cli("predict", f"--model={finetuned}", f"--input={awkward(name)}", f"--output={(path := tmp_path / 'out.conllu')}")
    assert path.read_bytes().endswith(b"\n\n")
    assert b"\r" not in path.read_bytes()

    system, train = conllu.read(path), conllu.read(SAMPLE / "train.conllu")
    assert list(map(unpredicted, system)) == list(map(unpredicted, conllu.read(awkward(name))))
    for sentence in system:
        assert is_tree(sentence.heads)
        assert [relation == "root" for relation in sentence.column("deprel")] == [head == 0 for head in sentence.heads]
        assert set(sentence.column("upos")) <= {tag for seen in train for tag in seen.column("upos")}


def test_predictions_depend_on_neither_batch_size_nor_neighbours(model, monkeypatch):
    sentences = [s.words for path in (awkward("07"), SAMPLE / "dev.conllu") for s in conllu.read(path)][:12]
    together = model.predict(sentences)
    monkeypatch.setattr(Runner, "batch_size", lambda self, rows, length: jax.device_count())
    assert [model.predict([words])[0] for words in sentences] == together


def test_plain_text_the_api_and_standard_output_agree(model, finetuned, tmp_path, cli):
    (path := tmp_path / "in.txt").write_text("The baker sells bread .\r\n\r\n# a boat\r\n")
    (out := tmp_path / "out.conllu").write_text(cli("predict", f"--model={finetuned}", f"--input={path}").out)
    expected = model.predict(["The baker sells bread .", ["#", "a", "boat"]])
    for sentence, words in zip(conllu.read(out), expected, strict=True):
        columns = zip(sentence.words, sentence.column("upos"), sentence.heads, sentence.column("deprel"), strict=True)
        assert [tuple(word.values()) for word in words] == list(columns)
    assert model.predict([]) == []


@pytest.mark.parametrize("sentences", ["one string", [[]], [["a\tb"]], [["a", ""]], [[1]]])
def test_the_api_refuses_what_is_not_sentences(model, sentences):
    with pytest.raises(glossax.UserError):
        model.predict(sentences)


def test_a_vector_is_the_mean_of_its_layers_and_pieces(pretrained, tmp_path, cli):
    words = ["the", "unharboured", "boat"]
    (path := tmp_path / "in.txt").write_text("a\n" + " ".join(words))
    stored = huggingface.load(pretrained / "model")
    (pieces,) = stored.tokenizer.encode_words([words])
    row = packing.fill_row([{"ids": packing.bounded(pieces.ids, 0, 2)}], len(pieces.ids) + 2)
    states = np.stack(
        jax.jit(Encoder(stored.config).apply)({"params": stored.params["encoder"]}, packing.stack_rows([row], 1))
    )

    def embedded(*flags):
        cli("embed", f"--model={pretrained}", f"--input={path}", f"--output={tmp_path / 'out.npz'}", *flags)
        return dict(np.load(tmp_path / "out.npz"))

    default = embedded()
    assert (default["lengths"].tolist(), default["vectors"].shape) == ([1, 3], (4, 128))
    assert len(pieces.ids) > 4
    np.testing.assert_allclose(default["vectors"][2], states[1:, 0, 2:-2].mean(axis=(0, 1)), atol=1e-5)
    np.testing.assert_allclose(embedded("--layers=0", "--pooling=first")["vectors"][2], states[0, 0, 2], atol=1e-5)


@pytest.mark.parametrize("command", ["predict", "evaluate", "embed"])
def test_the_precision_can_be_chosen(command, finetuned, tmp_path, cli, monkeypatch):
    def stop(model, mesh, dtype):
        raise glossax.UserError(f"computing in {dtype}")

    monkeypatch.setattr("glossax.devices.hardware.default_dtype", lambda: "bfloat16")  # as on an accelerator
    monkeypatch.setattr("glossax.models.jax_engine.make_runner", stop)
    flags = [f"--model={finetuned}", f"--input={SAMPLE / 'dev.conllu'}"]
    if command == "embed":
        flags.append(f"--output={tmp_path / 'out.npz'}")
    assert "computing in bfloat16" in cli(command, *flags, status=2).err
    assert "computing in float32" in cli(command, *flags, "--precision=float32", status=2).err


def test_words_past_a_row_come_from_a_window_that_holds_them(model):
    # Rows hold 30 pieces of text, and these words are one piece each.
    words = list(np.random.default_rng(0).choice(["the", "a", "to", "in", "of"], 70))
    whole, first, last = model.embed([words, words[:30], words[-30:]])
    assert len(whole) == 70
    np.testing.assert_allclose(whole[:15], first[:15], atol=1e-5)
    np.testing.assert_allclose(whole[-15:], last[-15:], atol=1e-5)


def test_a_language_model_is_evaluated_on_text(past_the_plateau, cli):
    def loss(source):
        (scores,) = json.loads(
            cli("evaluate", f"--model={source}", f"--input={SAMPLE / 'dev.conllu'}", "--json").out
        ).values()
        return scores["loss"]

    assert loss(past_the_plateau) + 0.3 < loss(f"{past_the_plateau}@0")


def test_an_export_predicts_like_its_run_and_replaces_an_earlier_one(model, pretrained, finetuned, tmp_path, cli):
    cli("export", f"--model={pretrained}", f"--output={(out := tmp_path / 'out')}")
    assert "will not apply the parser head" in cli("export", f"--model={finetuned}", f"--output={out}").err
    assert glossax.load(out).predict(["The boat leaves ."]) == model.predict(["The boat leaves ."])
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_export_overwrites_neither_a_run_nor_other_files(pretrained, finetuned, tmp_path, cli):
    (tmp_path / "thesis.tex").write_text("years of work")
    before = snapshot(finetuned) | snapshot(tmp_path)
    for target in (
        finetuned,
        finetuned / "model",
        finetuned / "checkpoints/initial",
        tmp_path,
        tmp_path / "thesis.tex",
    ):
        assert "choose another --output" in cli("export", f"--model={pretrained}", f"--output={target}", status=2).err
    assert snapshot(finetuned) | snapshot(tmp_path) == before
