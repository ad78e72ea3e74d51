"""Models that cross to another language by mapped vectors or by tags. That language is English in other letters."""

import numpy as np
import pytest

import glossax
from glossax.embeddings.table import Vectors
from glossax.tasks.normalize import usage
from glossax.text import conllu
from tests import made_up
from tests.samples import SAMPLE, command, finetune_command, results

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("narrow_heads")]

KEYS = {"data.train": SAMPLE / "train.conllu", "data.dev": SAMPLE / "dev.conllu", "train.eval_every": 1000}
KEYS |= {"head.width": 16, "head.members": 1, "train.steps": 60, "segmenter.train": False}


def write_vectors(treebanks, path):
    """A word's vector gives its tag away."""
    tags = {
        w.lower(): tag
        for own in treebanks
        for s in conllu.read(own)
        for w, tag in zip(s.words, s.column("upos"), strict=True)
    }
    tags["ann@example.org"], names = "X", sorted({*tags.values(), "X"})
    path.write_text("".join(Vectors(list(tags), np.eye(20)[list(map(names.index, tags.values()))]).lines()))
    return path


def test_a_tagger_on_vectors_reads_the_language_whose_vectors_it_is_given(cli, tmp_path):
    own = [KEYS["data.train"], KEYS["data.dev"]]
    other = [made_up.in_georgian(path, tmp_path) for path in own]
    keys = KEYS | {"data.vectors": write_vectors(own, tmp_path / "en.vec"), "head.features": "vectors"}
    cli(*command("finetune", "pos", run := tmp_path / "run", keys))
    assert "example.org" not in (run / "model/glossax.json").read_text()
    exported = glossax.export(run, tmp_path / "onnx", format="onnx")
    (tmp_path / "en.vec").unlink()

    def upos(path, **flags):
        return glossax.evaluate(exported, path, **flags)[str(path)]["upos"]

    assert upos(own[1]) == results(run)["dev"]["upos"] > 90
    assert upos(other[1]) < 50 < 90 < upos(other[1], vectors=write_vectors(other, tmp_path / "ka.vec"))
    (tmp_path / "narrow.vec").write_text("a 1 2\n")
    with pytest.raises(glossax.UserError, match="reads vectors of width 20"):
        upos(other[1], vectors=tmp_path / "narrow.vec")


def test_a_delexicalised_parser_reads_no_words(cli, tmp_path):
    cli(*command("finetune", "parse", run := tmp_path / "run", KEYS | {"head.features": "tags", "train.steps": 200}))
    (scores,) = glossax.evaluate(run, made_up.in_georgian(KEYS["data.dev"], tmp_path)).values()
    assert scores["uas"] == results(run)["dev"]["uas"] > 60
    with pytest.raises(glossax.UserError, match="reads tags and not words"):
        glossax.predict(run, ["The boat leaves ."])


def test_normalize_proposes_words_that_are_used_alike(pretrained, tmp_path, cli):
    vectors = Vectors(["the", "boat", "bwt", "zzz"], np.array([[1, 0], [0, 1], [0.1, 1], [0, 1]]))
    assert usage.alike(vectors, "bwt")[0] == "boat"
    (tmp_path / "posts.vec").write_text("".join(vectors.lines()).replace("bwt", "xqtx"))
    (tmp_path / "posts.norm").write_text("the\tthe\nxqtx\tboat\n\n" + "the\tthe\nboat\tboat\n\n" * 2)
    keys = {"data.train": tmp_path / "posts.norm", "data.dev": None, "data.vectors": tmp_path / "posts.vec"}
    run = cli(*finetune_command(pretrained, tmp_path / "run", keys | {"train.steps": 1}, "normalize"))
    assert "no loss for 0 of the 1 noisy" in run.err
    assert len(glossax.predict(tmp_path / "run", ["the xqtx"])) == 1
