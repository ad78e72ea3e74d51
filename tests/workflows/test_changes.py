"""Runs that reshape their model, or train only part of it."""

import numpy as np
import pytest
from safetensors.numpy import load_file

import glossax
from glossax.text import conllu
from glossax.workflows.settings import preset_values
from glossax.workflows.training.start import checks
from tests import made_up
from tests.samples import SAMPLE, finetune_command, losses, metrics, pretrain_command, results

SHORT = {"train.steps": 20, "train.eval_every": 20}
SENTENCE = ["The boat leaves at noon ."]


def changed(run, source):
    """The names of the source's encoder weights that differ in the run's model."""
    before, after = (load_file(folder / "model" / "model.safetensors") for folder in (source, run))
    return {
        name for name in before if name.startswith("roberta.") and not np.array_equal(before[name], after.get(name))
    }


def test_a_transliterating_model_is_the_plain_one_in_other_letters(pretrained, finetuned, cli, tmp_path):
    train, dev = (made_up.in_georgian(SAMPLE / f"{split}.conllu", tmp_path) for split in ("train", "dev"))
    keys = {"data.train": train, "data.dev": dev, "transliteration": "georgian"}
    cli(*finetune_command(pretrained, run := tmp_path / "run", keys))
    assert losses(run) == losses(finetuned)

    note = cli("export", f"--model={run}", f"--output={tmp_path / 'out'}").err
    assert "will not apply the transliteration georgian" in note
    cli("predict", f"--model={tmp_path / 'out'}", f"--input={dev}", f"--output={tmp_path / 'dev.out'}")
    ours, plain = conllu.read(tmp_path / "dev.out"), conllu.read(finetuned / "predictions" / "dev-dev.conllu")
    assert [one.words for one in ours] == [one.words for one in conllu.read(dev)]
    assert [one.heads for one in ours] == [one.heads for one in plain]


def test_language_adapters_are_swapped_under_a_task_adapter(pretrained, finetuned, cli, tmp_path):
    keys = SHORT | {"model": pretrained, "adapter.width": 16}
    cli(*pretrain_command(english := tmp_path / "english", keys))
    text = made_up.in_georgian(SAMPLE / "raw.txt", tmp_path)
    keys |= {"data.train": text, "data.dev": None, "vocab.add": 50, "masking.vocabulary": "text"}
    cli(*pretrain_command(other := tmp_path / "other", keys))
    cli(*finetune_command(english, task := tmp_path / "task", SHORT | {"adapter.width": 8}))

    assert changed(english, pretrained) == changed(task, pretrained) == set()
    assert changed(other, pretrained) == {"roberta.embeddings.word_embeddings.weight"}
    assert results(other)["dev"]["loss"] < results(other)["dev_at_start"]["loss"]
    # Adam keeps two more numbers for a weight that trains, and none for one that is frozen.
    tensors = load_file(task / "model" / "model.safetensors")
    most = sum(
        x.nbytes * (1 if name.startswith("roberta.") or "language" in name else 3) for name, x in tensors.items()
    )
    assert metrics(task)[0]["state_bytes_per_device"] <= most + 100

    cli("export", f"--model={task}", f"--adapter={other}", f"--output={tmp_path / 'swapped'}")
    swapped = load_file(tmp_path / "swapped" / "model.safetensors")
    for name, value in swapped.items():
        owner = other if "language_adapter" in name or "word_embeddings" in name else task
        np.testing.assert_array_equal(value, load_file(owner / "model" / "model.safetensors")[name])
        assert "adapter" not in name or value.any()
    own, same, foreign = (glossax.load(task, a).predict(SENTENCE, confidence=True) for a in (None, english, other))
    assert own == same != foreign

    arguments = ["evaluate", f"--input={SAMPLE / 'dev.conllu'}"]
    assert "for other weights" in cli(*arguments, f"--model={finetuned}", f"--adapter={other}", status=2).err
    assert "has no language adapter" in cli(*arguments, f"--model={task}", f"--adapter={pretrained}", status=2).err


def test_lora_changes_only_the_kernels_of_layers_that_are_not_frozen(pretrained, cli, tmp_path):
    cli(*finetune_command(pretrained, run := tmp_path / "run", SHORT | {"lora.rank": 2, "freeze": "0-1"}))
    names = changed(run, pretrained)
    assert len(names) == 6
    before, after = (load_file(folder / "model" / "model.safetensors") for folder in (pretrained, run))
    for name in names:
        assert "layer.1." in name
        assert np.linalg.matrix_rank(after[name] - before[name], tol=1e-5) == 2
    np.testing.assert_array_equal(*(glossax.load(source).embed(SENTENCE)[0] for source in (run, f"{run}@20")))


def test_a_reshaped_run_resumes_exactly(pretrained, cli, tmp_path):
    keys = SHORT | {"drop_layers": "1", "freeze": "0", "vocab.trim": SAMPLE / "dev.conllu", "lora.rank": 2}
    keys |= {"train.keep_every": 10}
    cli(*(command := finetune_command(pretrained, run := tmp_path / "run", keys)))
    expected, weights = losses(run), (run / "model" / "model.safetensors").read_bytes()
    assert not any("layer.1." in name for name in load_file(run / "model" / "model.safetensors"))

    for path in (run / "results.json", run / "model", run / "checkpoints" / "20"):
        path.rename(tmp_path / path.name)
    assert "resuming from step 10" in cli(*command).err
    assert (losses(run), (run / "model" / "model.safetensors").read_bytes()) == (expected, weights)


@pytest.mark.slow
def test_modernbert_is_pretrained_on_several_languages_and_their_translations(cli, tmp_path):
    lines = [" ".join(sentence.words) for sentence in conllu.read(SAMPLE / "dev.conllu")]
    (source := tmp_path / "source.txt").write_text("\n".join(lines))
    (tmp_path / "other").mkdir()
    target = made_up.in_georgian(source, tmp_path / "other")
    keys = {"architecture": "modernbert", "data.train": f"{SAMPLE / 'raw.txt'},{target}", "data.dev": None}
    keys |= {"data.exponent": 0.5, "parallel.source": source, "parallel.target": target, "parallel.alignment": 5}
    keys["parallel.word_alignment"] = 2
    keys |= {"train.steps": 120, "train.eval_every": 120, "train.accumulation": 2}
    cli(*pretrain_command(run := tmp_path / "run", keys))
    assert list(results(run)["dev_by_file"]) == [str(SAMPLE / "raw.txt"), str(target)]

    def retrieval(model):
        arguments = [f"--model={model}", f"--source={source}", f"--target={target}", "--json", "--retrieval"]
        return float(cli("similarity", *arguments).out.strip("]}\n").rpartition(",")[2])

    assert retrieval(run) > retrieval(f"{run}@0") + 30


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data.exponent": 0.5}, "balances several corpora"),
        ({"parallel.source": SAMPLE / "raw.txt"}, "needs both"),
        ({"parallel.source": SAMPLE / "raw.txt", "parallel.target": SAMPLE / "dev.conllu"}, "are not parallel"),
        ({"vocab.add": 10}, "for a pretrained encoder"),
        ({"transliteration": "klingon"}, "neither a file nor one of"),
        ({"drop_layers": "1-2"}, "must leave a layer"),
        ({"drop_layers": "2", "random_init": "1-2"}, "draw layer 2 afresh, but drop_layers removes it"),
        ({"freeze": "0-3"}, "from 0 to 2"),
        ({"model": "some/model", "architecture": "modernbert"}, "has its own"),
    ],
)
def test_keys_that_cannot_work_are_refused(changes, message, cli, tmp_path):
    assert message in cli(*pretrain_command(tmp_path / "run", changes), status=2).err
    assert not (tmp_path / "run").exists()


def test_a_key_named_layer_does_not_mean_that_the_encoder_is_frozen():
    checks.check_keys(preset_values("pos") | {"head.layer": 1, "lora.rank": 4})
    with pytest.raises(glossax.UserError, match="all of it is frozen"):
        checks.check_keys(preset_values("pos_probe") | {"lora.rank": 4})
