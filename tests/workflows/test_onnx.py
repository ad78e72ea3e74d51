"""ONNX exports, against the JAX models that they come from."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import glossax
from glossax.models import huggingface
from glossax.text import conllu
from tests import made_up, untrained
from tests.samples import SAMPLE, awkward, results

pytestmark = pytest.mark.slow

WITHOUT_JAX = "import sys; sys.modules.update(jax=None, flax=None, onnx=None); import glossax, glossax.cli as cli; "


def numbers_apart(value, numbers):
    """Returns the value without its floats, which go in `numbers`."""
    if isinstance(value, float):
        return numbers.append(value)
    if isinstance(value, dict):
        return {name: numbers_apart(own, numbers) for name, own in value.items()}
    return [numbers_apart(own, numbers) for own in value] if isinstance(value, list) else value


def assert_same(found, expected):
    found_numbers, numbers = [], []
    assert numbers_apart(found, found_numbers) == numbers_apart(expected, numbers)
    np.testing.assert_allclose(found_numbers, numbers, rtol=1e-4, atol=5e-4)


@pytest.mark.parametrize("preset", made_up.RUNS)
def test_every_task_predicts_as_in_jax(preset, trained, data, tmp_path):
    run, dev = trained(preset), data[made_up.RUNS[preset][0]]["dev"]
    glossax.export(run, tmp_path, format="onnx")
    assert_same(*([one.to_dict() for one in glossax.predict(model, dev, confidence=True)] for model in (tmp_path, run)))
    (own,) = json.loads((tmp_path / "config.json").read_text())["glossax_onnx"]["scores"].values()
    assert (own["jax"], own["onnx"]) == pytest.approx([results(run)["dev"][own["metric"]]] * 2, abs=1e-3)


def test_int8_is_small_loses_little_and_does_not_depend_on_the_batch(trained, data, tmp_path, cli):
    run, dev = trained("ud"), data["ud"]["dev"]
    said = cli("export", f"--model={run}", f"--output={tmp_path}", "--format=onnx", "--quantize=int8").err
    las = glossax.evaluate(tmp_path, dev)[str(dev)]["las"]
    assert las == pytest.approx(results(run)["dev"]["las"], abs=2)
    assert f"las is {las:.2f} as exported" in said
    assert f"| {las:.2f} |" in (tmp_path / "README.md").read_text()
    assert (tmp_path / "weights.onnx_data").stat().st_size < 0.5 * (run / "model/model.safetensors").stat().st_size

    sentences, model = [one.words for one in conllu.read(dev)], glossax.load(tmp_path)
    together, exact = model.embed(sentences), glossax.load(run).embed(sentences)
    np.testing.assert_allclose(model.embed(sentences[3:4])[0], together[3], atol=0.02)
    assert np.corrcoef(np.vstack(together).ravel(), np.vstack(exact).ravel())[0, 1] > 0.999


def test_modernbert_and_sentences_of_any_length(tokenizer, data, tmp_path):
    huggingface.save(untrained.model_for(["classify"], tokenizer, data, "modernbert"), tmp_path / "jax")
    glossax.export(tmp_path / "jax", tmp_path / "onnx", format="onnx")
    sentences = [["a"], *(one.words for one in conllu.read(awkward("07")))]
    found, expected = (glossax.load(tmp_path / name) for name in ("onnx", "jax"))
    np.testing.assert_allclose(*(np.vstack(one.embed(sentences, [0, 2])) for one in (found, expected)), atol=1e-4)
    assert_same(*(one.predict(list(map(" ".join, sentences)), confidence=True) for one in (found, expected)))


def test_the_graphs_are_valid_onnx(untrained_export):
    paths = list(untrained_export.glob("*.onnx"))
    assert len(paths) == 7  # the encoder, the parser's two, and one for each other head
    for path in paths:
        onnx.checker.check_model(path, full_check=True)


def test_every_use_works_without_jax_or_telemetry(untrained_export, data, tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    model, dev = f"--model={untrained_export}", f"--input={data['ud']['dev']}"
    commands = [
        ["predict", model, f"--input={SAMPLE}/raw.txt", "--raw", "--task=ner", f"--output={tmp_path}/a"],
        ["evaluate", model, dev, "--raw"],
        ["select", model, dev, "--count=1", f"--output={tmp_path}/b"],
        ["embed", model, dev, f"--output={tmp_path}/c.npz"],
    ]
    program = (
        f"assert not any(map(cli.main, {commands})); print(len(glossax.load('{untrained_export}')('We go.').words))"
    )
    done = subprocess.run([sys.executable, "-c", WITHOUT_JAX + program], capture_output=True, text=True)
    assert (done.returncode, done.stdout[-2:]) == (0, "3\n"), done.stderr
    assert list(tmp_path.rglob("deviceid")) == []  # which ONNX Runtime's telemetry would write


def test_a_missing_extra_is_named(untrained_model, tmp_path, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.delitem(sys.modules, "glossax.serving.server", raising=False)
    monkeypatch.delattr("glossax.serving.server", raising=False)
    assert "the extra `serve`" in cli("serve", f"--model={untrained_model}", status=2).err


def test_an_export_works_through_links_as_in_the_hubs_cache(untrained_export, tmp_path):
    shutil.copytree(untrained_export, tmp_path / "blobs")
    (snapshot := tmp_path / "snapshots" / "commit").mkdir(parents=True)
    for path in (tmp_path / "blobs").iterdir():
        (snapshot / path.name).symlink_to(f"../../blobs/{path.name}")
    assert glossax.load(snapshot)("We go.") == glossax.load(untrained_export)("We go.")


def test_what_needs_jax_says_so(untrained_export, data, tmp_path, cli):
    model, dev = f"--model={untrained_export}", data["ud"]["dev"]
    for command, cause in [
        (["export", model, f"--output={tmp_path}"], "only predicts"),
        (["similarity", model, f"--source={dev}", f"--target={dev}"], "only predicts"),
        (made_up.command("ud", untrained_export, data, tmp_path), "only predicts"),
        (["predict", model, f"--input={dev}", "--precision=bfloat16"], "precision is fixed"),
        (["predict", model, f"--input={dev}", f"--output={untrained_export}/encoder.onnx"], "part of the model"),
        (["export", model, f"--output={tmp_path}", "--quantize=int8"], "is for --format=onnx"),
    ]:
        assert cause in cli(*command, status=2).err
    with pytest.raises(glossax.UserError, match="only predicts"):
        _ = glossax.load(untrained_export).params


@pytest.mark.parametrize("name", ["encoder.onnx", "weights.onnx_data"])
def test_a_damaged_export_is_refused(name, untrained_export, tmp_path):
    path = shutil.copytree(untrained_export, tmp_path / "copy") / name
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(glossax.UserError, match="cannot be read"):
        glossax.load(path.parent)("We go.")
    path.unlink()
    with pytest.raises(glossax.UserError, match=f"{name} is missing"):
        glossax.load(path.parent)("We go.")


def test_an_export_replaces_one_of_the_other_format(untrained_model, untrained_export, tmp_path):
    glossax.export(untrained_model, folder := shutil.copytree(untrained_export, tmp_path / "copy"))
    assert ([*folder.glob("*.onnx*")], "encoder" in glossax.load(folder).params) == ([], True)
