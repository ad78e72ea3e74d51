"""What release 0.1.0 stored still opens, resumes and predicts as it did."""

from pathlib import Path

import jax
import numpy as np
import pytest

import glossax
from glossax.studies.cells import worker
from tests.samples import losses, results
from tests.stored import archives


@pytest.fixture
def expected(tmp_path, monkeypatch):
    return archives.unpacked("format-1", tmp_path, monkeypatch)


@pytest.mark.quick
def test_an_unfinished_run_ends_as_the_unbroken_one_did(expected, cli):
    assert "resuming from step 100" in cli(*expected["commands"]["unfinished"]).err
    np.testing.assert_allclose(losses(Path("unfinished")), expected["losses"], rtol=1e-2, atol=1e-3)
    assert glossax.load("unfinished").predict(expected["sentences"]) == expected["entities"]


def test_a_finished_run_and_studies_train_nothing_more(expected, cli, monkeypatch):
    monkeypatch.setattr(worker, "launch", lambda *_: pytest.fail("a cell was trained again"))
    assert "already finished" in cli(*expected["commands"]["pretrained"]).err
    for study in ("study", "transfer"):
        before = results(Path(study))["cells"]
        cli(*expected["commands"][study])
        assert results(Path(study))["cells"] == before
    assert Path(cli("report", "--workdir=pretrained").out.strip()).is_file()


def test_models_and_checkpoints_give_the_same_vectors(expected):
    for source, vectors in expected["vectors"].items():
        np.testing.assert_allclose(glossax.load(source).embed(expected["sentences"])[0], vectors, atol=1e-4)


def test_every_head_of_an_export_predicts_the_same(expected):
    model = glossax.load("exported")
    for task, (inputs, predicted) in expected["heads"].items():
        found = model.predict(inputs, task=task, confidence=True)
        assert jax.tree.structure(found) == jax.tree.structure(predicted)
        assert jax.tree.leaves(found) == pytest.approx(jax.tree.leaves(predicted), abs=1e-3)
