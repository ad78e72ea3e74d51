"""What `make.py` has stored of each format since the first still opens, resumes and predicts as it did."""

from pathlib import Path

import jax
import numpy as np
import pytest

import glossax
from glossax.storage.versions import FORMAT_VERSION
from glossax.studies.cells import worker
from glossax.train import loop
from tests.samples import losses, results
from tests.stored import archives

pytestmark = pytest.mark.slow


@pytest.fixture(params=range(2, FORMAT_VERSION + 1))
def expected(request, tmp_path, monkeypatch):
    return archives.unpacked(f"format-{request.param}", tmp_path, monkeypatch)


def test_unfinished_folders_end_as_the_unbroken_ones_did(expected, cli):
    for name, unbroken in expected["unfinished"].items():
        assert "resuming from step" in cli(*unbroken["command"]).err
        np.testing.assert_allclose(losses(Path(name)), unbroken["losses"], rtol=1e-2, atol=1e-3)
        assert results(Path(name))["best_step"] == unbroken["best_step"]


def test_finished_folders_train_nothing_more(expected, cli, monkeypatch):
    for module, name in ((worker, "launch"), (loop, "train")):
        monkeypatch.setattr(module, name, lambda *_: pytest.fail("it was trained again"))
    for name, arguments in expected["finished"].items():
        before = results(Path(name))
        cli(*arguments)
        assert results(Path(name)).get("cells") == before.get("cells")
        assert Path(cli("report", f"--workdir={name}").out.strip()).is_file()


def test_models_annotate_the_same(expected):
    for name, document in expected["documents"].items():
        found = glossax.load(name)(expected["text"]).to_dict()
        assert jax.tree.structure(found) == jax.tree.structure(document)
        assert jax.tree.leaves(found) == pytest.approx(jax.tree.leaves(document), abs=1e-3)


def test_models_checkpoints_and_differences_give_the_same_vectors(expected):
    glossax.export(archives.HUB_ID, "sum", add="difference.safetensors")
    for source, vectors in (expected["vectors"] | {"sum": expected["with_difference"]}).items():
        np.testing.assert_allclose(glossax.load(source).embed([expected["text"]])[0], vectors, atol=1e-4)
