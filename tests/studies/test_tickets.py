"""Lottery tickets and sparse fine-tuning."""

import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from safetensors.numpy import save_file
from scipy.spatial import distance

import glossax
from glossax.analysis import tickets
from glossax.workflows import model_sources
from tests.samples import SAMPLE, finetune_command, results

SHORT = {"train.steps": 10, "train.eval_every": 10, "train.weight_decay": 0.1}


def weights(source):
    """Those of the layers' matrices, in a row."""
    kernels = tickets.kernels(model_sources.find_model(str(source)).load().params)
    return np.concatenate([kernels[path].ravel() for path in sorted(kernels)])


def test_overlap_is_jaccards_and_independent_masks_are_at_chance():
    rng = np.random.default_rng(0)
    first, second = ([rng.random((200, 100)) < share for share in (0.2, 0.7)] for _ in range(2))
    found, chance = map(float, tickets.overlap(first, second))
    assert found == pytest.approx(1 - distance.jaccard(np.ravel(first), np.ravel(second)))
    assert found == pytest.approx(chance, abs=0.01)


def test_each_round_rewinds_what_the_last_left_largest(pretrained, study, tmp_path):
    keys = SHORT | {"model": pretrained, "task": "pos", "rounds": 2, "share": 0.5, "keep_weights": True}
    keys |= {"sources.other.train": SAMPLE / "train.conllu", "sources.other.dev": SAMPLE / "train.conllu"}
    assert "14 runs" in study("tickets", tmp_path, keys, "--dry_run").err
    out = study("tickets", tmp_path, keys).out
    runs = {
        (cell["where"]["round"], cell["where"]["mask"]): tmp_path / "cells" / cell["name"]
        for cell in results(tmp_path)["cells"]
        if cell["where"]["source"] == "sample"
    }
    start, before, last = weights(pretrained), np.abs(weights(runs[1, "own"])), weights(runs[2, "own"])
    kept = before >= np.sort(before)[-len(before) // 4]
    np.testing.assert_array_equal(weights(f"{runs[2, 'own']}@0"), start * kept)
    np.testing.assert_array_equal(last != 0, kept)
    np.testing.assert_array_equal(weights(runs[2, "dropped"]) != 0, ~kept)
    assert (last != start)[kept].mean() > 0.99
    random = weights(runs[2, "random"]) != 0
    assert (random.mean(), random[kept].mean()) == pytest.approx((0.25, 0.25), abs=0.01)

    other, tables = weights(runs[2, "from other"]) != 0, results(tmp_path)["tables"]
    expected = [1 - distance.jaccard(a, b) for a, b in zip(np.split(kept, 2), np.split(other, 2), strict=True)]
    assert [tables["overlap-by-layer-sample"][0][layer] for layer in "12"] == pytest.approx(expected, abs=1e-4)
    scores = [results(runs[number, "own"])["dev"]["upos"] for number in range(3)]
    assert [row["ticket"] for row in tables["scores-by-sparsity-sample"]] == pytest.approx(scores, abs=1e-4)
    assert out.startswith("For sample, pruning")
    change = results(runs[2, "from other"])["dev"]["upos"] - scores[2]
    assert f"Another source's mask scores {change:+.2f} [" in out


def test_a_sparse_run_trains_what_moved_most_resumes_and_gives_a_difference(pretrained, finetuned, tmp_path, cli):
    keys = SHORT | {"sparse.model": finetuned, "sparse.share": 0.02, "train.keep_every": 5}
    cli(*(command := finetune_command(pretrained, run := tmp_path / "sparse", keys)))
    start, end = weights(pretrained), weights(run)
    moved = np.abs(weights(finetuned) - start)
    np.testing.assert_array_equal(end != start, moved >= np.sort(moved)[-round(0.02 * len(moved))])

    (run / "results.json").unlink()
    (run / "checkpoints/10").rename(tmp_path / "lost")
    assert "resuming from step 5" in cli(*command).err
    np.testing.assert_array_equal(weights(run), end)

    file = glossax.export(run, tmp_path / "task.safetensors", format="difference")
    added = glossax.export(pretrained, tmp_path / "added", add=file)
    encoders = [flatten_dict(model_sources.find_model(str(one)).load().params["encoder"]) for one in (added, run)]
    assert all(np.allclose(encoders[0][path], encoders[1][path], atol=1e-7) for path in encoders[1])
    assert "task.safetensors" in (added / "README.md").read_text()


def test_differences_that_would_be_wrong_are_refused(pretrained, finetuned, untrained_model, tmp_path, cli):
    def refusal(model, *flags):
        return cli("export", f"--model={model}", *flags, status=2).err

    output = f"--output={tmp_path}/out.safetensors"
    assert "train with sparse.model" in refusal(finetuned, output, "--format=difference")
    assert "is no run" in refusal(untrained_model, output, "--format=difference")
    whole = finetuned / "model/model.safetensors"
    assert "something other than an earlier difference" in refusal(
        finetuned, f"--output={whole}", "--format=difference"
    )
    assert "is no difference" in refusal(pretrained, output, f"--add={whole}")

    path, size = "layer_1/mlp_in/kernel", np.zeros(1, np.int32)
    sample = np.random.default_rng(0).normal(size=256).astype(np.float32)
    save_file(
        {f"{path}:places": size, f"{path}:changes": sample[:1], f"{path}:sample": sample},
        tmp_path / "other.safetensors",
    )
    assert "from another encoder" in refusal(pretrained, output, f"--add={tmp_path}/other.safetensors")
