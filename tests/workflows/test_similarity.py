import json
import random

import jax
import numpy as np
import pytest

import glossax
from glossax.models.inference import Runner
from glossax.text import conllu
from glossax.workflows import model_sources
from glossax.workflows.inference import predict, similarity
from tests.samples import SAMPLE

LINES = [" ".join(sentence.words * (1 + n % 3)) for n, sentence in enumerate(conllu.read(SAMPLE / "dev.conllu"))]


@pytest.fixture
def run(cli, pretrained, tmp_path):
    def run(source, target, *flags, model=pretrained, status=0):
        (tmp_path / "a").write_text("\n".join(source))
        (tmp_path / "b").write_text("\n".join(target))
        files = f"--source={tmp_path / 'a'}", f"--target={tmp_path / 'b'}"
        return cli("similarity", f"--model={model}", *files, *flags, status=status)

    return run


def test_a_sentence_vector_is_the_mean_of_its_pieces_even_past_a_row(pretrained):
    # Each of these words is one piece.
    sentences = [["the"], ["a", "to", "the"], list(np.random.default_rng(0).choice(["the", "a", "to", "of"], 70))]
    vectors = similarity.sentence_vectors(
        predict.default_runner(model_sources.find_model(str(pretrained)).load()), sentences
    )
    for state in (0, 2):
        expected = [words.mean(axis=0) for words in glossax.load(pretrained).embed(sentences, [state])]
        np.testing.assert_allclose(vectors[state], expected, atol=1e-5)


def test_cka_does_not_depend_on_batch_size(run, tmp_path, monkeypatch):
    other = [line.replace("e", "a") for line in LINES]
    found = json.loads(run(LINES, other, "--json").out)
    assert list(found) == [str(tmp_path / "b")]
    assert [0.3 < value < 0.999 for value in found[str(tmp_path / "b")]] == [True] * 3
    monkeypatch.setattr(Runner, "batch_size", lambda self, rows, length: jax.device_count())
    assert json.loads(run(LINES, other, "--json").out) == {k: pytest.approx(v, abs=1e-5) for k, v in found.items()}


def test_several_checkpoints_share_a_figure(run, pretrained, finetuned, tmp_path):
    models = [f"{pretrained}@0", f"{finetuned}@20"]
    flags = "--json", "--retrieval", "--kernel=rbf", "--limit=9", f"--output={tmp_path / 'out'}"
    found = json.loads(run(LINES, LINES, *flags, model=",".join(models)).out)
    assert found == {model: {str(tmp_path / "b"): [100] * 3} for model in models}
    assert (tmp_path / "out/report/cka-b.pdf").read_bytes().startswith(b"%PDF")
    assert "holds a run" in run(LINES, LINES, f"--output={pretrained}", status=2).err


def conllu_lines(ids):
    return [f"# sent_id = {id_}\n1\tw{id_}\t_\t_\t_\t_\t_\t_\t_\t_\n" for id_ in ids]


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        (LINES, LINES[1:], "they have 40 sentences and 39"),
        (LINES, random.Random(1).sample(LINES, 40), "lengths of their sentences are unrelated"),
        (["a", "", "b", "c"], ["a", "b", "", "c"], "only one has a blank line after sentence 1"),
        (conllu_lines([1, 2, 3]), conllu_lines([1, 3, 2]), "sentence 2 has the sent_id 2 in one and 3 in the other"),
        (["a"] * 3, ["a", "b", "c"], "3 different sentences"),
        (["a", "b", "c"] * 3400, ["a"], "at most 10,000 sentences"),
    ],
    ids=range(6),
)
def test_files_that_are_not_parallel_are_refused(source, target, message, run):
    assert message in run(source, target, model="never/loaded", status=2).err
