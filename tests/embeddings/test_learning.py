import itertools
import random
import sys

import numpy as np
import pytest
from scipy import sparse

import glossax
from glossax import limits
from glossax.embeddings import counting, glove, table
from glossax.workflows.embeddings.learning import METHODS

KINDS = [[f"{kind}{letter}" for letter in "abcdefgh"] for kind in ("noun", "verb", "place", "time")]
NEEDS_GENSIM = pytest.mark.skipif(sys.version_info >= (3, 14), reason="gensim has no build for this Python")


def text():
    """Each kind of word has its own function words around it."""
    rng = random.Random(0)
    return [
        f"{'wxyz'[k]}{rng.choice('ab')} {rng.choice(KINDS[k])} {'wxyz'[k]}{rng.choice('cd')}"
        for k in [0, 1, 2, 3] * 400
    ]


def test_counts_and_ppmi_equal_their_definitions(monkeypatch):
    monkeypatch.setattr(counting, "_WORDS_AT_ONCE", 7)
    rng, expected = np.random.default_rng(0), np.zeros((6, 6))
    paragraphs = [rng.integers(6, size=size).tolist() for size in (1, 30, 2, 9, 1)]
    for words in paragraphs:
        for (i, one), (j, other) in itertools.permutations(enumerate(words), 2):
            expected[one, other] += 1 / abs(i - j) if abs(i - j) <= 3 else 0
    counts = counting.cooccurrences(np.array([id_ for words in paragraphs for id_ in (*words, -1)]), 6, 3)
    np.testing.assert_allclose(counts.toarray(), expected, rtol=1e-5)

    joint, contexts = expected / expected.sum(), expected.sum(0) ** 0.75
    ppmi = np.log(np.maximum(joint / np.outer(joint.sum(1), contexts / contexts.sum()), 1))
    np.testing.assert_allclose(counting.ppmi(counts).toarray(), ppmi, atol=1e-5)
    left, values, _ = np.linalg.svd(ppmi)
    found = counting.reduced(counting.ppmi(counts), 3, seed=0)
    np.testing.assert_allclose(found @ found.T, left[:, :3] * values[:3] @ left[:, :3].T, atol=1e-4)


def test_the_loss_of_glove_equals_a_dense_sum():
    rng = np.random.default_rng(0)
    counts, (words, contexts) = rng.choice([0, 0.5, 7, 250], (5, 5)), rng.normal(size=(2, 5, 4))
    errors = words[:, :3] @ contexts[:, :3].T + words[:, 3:] + contexts[:, 3] - np.log(counts + (counts == 0))
    rows, columns = np.indices(counts.shape).reshape(2, -1)
    found = glove.loss(np.stack([words[rows], contexts[columns]], 1), counts.ravel())
    assert found == pytest.approx(np.sum(np.minimum(1, counts / 100) ** 0.75 * errors**2) / 2, rel=1e-5)
    assert glove.train(sparse.csr_matrix(counts), 3, 1, 0).shape == (5, 3)


@pytest.mark.parametrize(
    "method", [pytest.param(one, marks=() if one in ("ppmi", "glove") else NEEDS_GENSIM) for one in METHODS]
)
def test_words_that_are_used_alike_are_neighbours_and_a_seed_repeats(method, tmp_path):
    for name in "ab":
        found = glossax.vectors(text(), tmp_path / name, method=method, width=16, neighbours=["Nouna", "timeb"])
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert [next(word[:4] for word, _ in own if word[2:]) for own in found["neighbours"].values()] == ["noun", "time"]


@NEEDS_GENSIM
def test_gensim_reads_the_file_and_gives_the_same_scores(tmp_path):
    from gensim.models import KeyedVectors

    rng, words = random.Random(0), [word for kind in KINDS for word in kind]
    values = np.repeat(np.eye(4), 8, 0) + np.random.default_rng(0).normal(0, 0.2, (32, 4))
    (path := tmp_path / "words.vec").write_text("".join(table.Vectors(words, values).lines()))
    pairs, questions = tmp_path / "pairs.tsv", tmp_path / "questions.txt"
    pairs.write_text("".join("{}\t{}\t{}\n".format(*rng.sample([*words, "oov"], 2), rng.random()) for _ in range(99)))
    kinds = (rng.sample(KINDS, 2) for _ in range(300))
    rows = (
        " ".join(word for own in zip(rng.sample(a, 2), rng.sample(b, 2), strict=True) for word in own) for a, b in kinds
    )
    questions.write_text(": kinds\n" + "\n".join(rows))

    theirs = KeyedVectors.load_word2vec_format(path)
    _, spearman, unknown = theirs.evaluate_word_pairs(pairs)
    expected = {"similarity": 100 * spearman.statistic, "similarity_coverage": 100 - unknown, "analogy_coverage": 100}
    expected["analogies"] = 100 * theirs.evaluate_word_analogies(questions)[0]
    assert glossax.vectors(path, similarity=pairs, analogies=questions)["scores"] == pytest.approx(expected, abs=0.01)
    assert expected["analogies"] > 0 and unknown > 0


def test_private_words_get_no_vector(tmp_path):
    glossax.vectors([*text(), *["ask ann@example.org or 5550123456"] * 5], tmp_path / "v", width=4)
    assert [word for word in table.read(tmp_path / "v").words if len(word) > 6 or word == "ask"] == ["ask"]


@pytest.mark.parametrize("content", ["2 2\nA 1 0\nb 0 1\n", "\ufeffA 1 0 \r\n\r\nb\t0\t1", "A 1e0 0\nb 0 1\nc 1 1\n"])
def test_vectors_are_read_as_they_are_published(content, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "VECTOR_CELLS", 4)
    (tmp_path / "v").write_text(content, newline="")
    found = table.read(tmp_path / "v")
    assert (found.words, found.values.tolist(), found.find("a")) == (["A", "b"], [[1, 0], [0, 1]], 0)


def test_an_unseen_word_borrows_from_those_with_its_beginning_and_ending():
    vectors = table.Vectors(["walked", "jumping", "wall", "zzz"], np.eye(4))
    np.testing.assert_allclose(vectors.guess("Walking"), [0.5**0.5, 0.5**0.5, 0, 0])
    assert not vectors.guess("xyz").any()


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("3 2\na 1 0\nb 0 1\n", "--neighbours=a", "is cut short"),
        ("a 1 0\nb 0 nan\n", "--neighbours=a", "in.txt:2: expected a word and 2 numbers"),
        ("Just some text here.\n", "--neighbours=a", "in.txt:1: expected a word and 3 numbers"),
        ("a 1 0\n", "--method=glove", "give --output to learn"),
        ("Too little text, too little.\n", "--output=out", "only 2 words occur 2 times or more"),
        ("渡船早上从码头开走了老水手在岸边等着下一班船。\n" * 9, "--output=out", "has no spaces between its words"),
        ("a b\n", "--output=in.txt", "it is the input"),
        ("a b\n", "--output=out --similarity=in.txt", "expected rows of two words and a number"),
        ("a b\n", "--output=out --width=0", "width must be from 2"),
    ],
)
def test_mistakes_are_named(content, flags, message, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.txt").write_text(content)
    assert message in cli("vectors", "--input=in.txt", *flags.split(), status=2).err
    assert [path.read_text() for path in tmp_path.iterdir()] == [content]
