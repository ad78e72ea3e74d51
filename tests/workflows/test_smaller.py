"""Distillation, pruning, and what a finished run keeps."""

import json
import shutil
import signal

import jax
import numpy as np
import pytest

import glossax
from glossax.models import huggingface
from glossax.models.editing import pruning
from glossax.tasks.features.joined import Joined
from glossax.tasks.registry import TASKS
from glossax.text import conllu
from glossax.text.splitter import Splitter
from glossax.train.folder.run_folder import RunFolder
from glossax.workflows import model_sources
from glossax.workflows.inference.predict import default_runner
from glossax.workflows.shrinking import distill, ranking, teaching
from glossax.workflows.training import finetune
from tests import made_up
from tests.samples import SAMPLE, command, finetune_command, results
from tests.train.following import assert_same_run, at_step


def distill_command(teacher, files, raw, workdir, changes=()):
    keys = {"teacher": teacher, "data.train": files["train"], "data.dev": files["dev"], "data.raw": raw}
    keys |= {"data.max_length": 32, "train.batch_size": 8, "train.eval_every": 1000, "train.log_every": 1}
    return command("distill", "distill", workdir, keys | dict(changes))


def test_a_parser_learns_from_its_teacher_and_resumes_exactly(trained, data, tmp_path, cli, monkeypatch):
    teacher, dev = trained("ud_frozen"), conllu.read(data["ud"]["dev"])
    lines = [" ".join(one.words) for one in conllu.read(data["ud"]["train"])]
    (raw := tmp_path / "raw.txt").write_text(
        "\n\n".join([*lines, "So zebra zebra: " + " ".join(max(dev, key=len).words)])
    )
    keys = {"data.max_examples": 2, "head.width": 64, "train.steps": 120}

    said = cli(*distill_command(teacher, data["ud"], raw, whole := tmp_path / "whole", keys)).err
    scores, student = results(whole)["dev"], huggingface.load(whole / "model")
    assert (scores["upos"] > 80, scores["lemmas"] > 85, scores["las"] > 50) == (True,) * 3, scores
    assert "with text of the dev or test data" in said
    (head,), (earlier,) = student.heads.values(), huggingface.read_heads(teacher / "model").values()
    assert (student.config.layers, "zebra" in head.labels["words"]) == (0, False)
    assert (head.labels["feats"], head.tables["lexicon"]) == (earlier.labels["feats"], earlier.tables["lexicon"])
    assert head.tables["calibration"].keys() == earlier.tables["calibration"].keys()
    assert "glossax distill" in (glossax.export(whole, tmp_path / "export") / "README.md").read_text()

    monkeypatch.setattr(teaching.predict, "default_runner", None)  # the teacher's scores are in the cache
    keys |= {"train.steps": 4}
    cli(*distill_command(teacher, data["ud"], raw, whole := tmp_path / "short", keys))
    again = distill_command(teacher, data["ud"], raw, broken := tmp_path / "broken", keys)
    with monkeypatch.context() as patch:
        at_step(patch, 2, lambda _: signal.raise_signal(signal.SIGINT))
        cli(*again, status=130)
    assert "resuming from step" in cli(*again).err
    assert_same_run(broken, whole)
    assert "already finished" in cli(*again).err
    assert "temperature: was 2.0, now 1.0" in cli(*again, "--config.temperature=1", status=2).err


def test_a_teacher_that_is_its_own_student_starts_as_it_was_and_reads_the_text_once(
    trained, data, tmp_path, cli, monkeypatch
):
    teacher, read, vectors = trained("ud_frozen"), [], Joined.vectors
    monkeypatch.setattr(Joined, "vectors", lambda *given: read.extend(given[2]) or vectors(*given))
    tasks, train = {}, finetune.train_and_score
    monkeypatch.setattr(finetune, "train_and_score", lambda *given: tasks.update(given[2]) or train(*given))
    (raw := tmp_path / "raw.txt").write_text("The zebra sleeps .\n\nA zebra leaves .")
    cli(*distill_command(teacher, data["ud"], raw, run := tmp_path / "run", {"model": teacher, "train.steps": 2}))

    assert read.count(("The", "zebra", "sleeps", ".")) == 1
    (task,) = tasks.values()
    gold = {tuple(one.words) for split in ("train", "dev") for one in conllu.read(data["ud"][split])}
    assert set(task.vectors) == gold  # those of the raw text would be held twice
    before, start = glossax.load(teacher), glossax.load(f"{run}@0")
    sentences = [one.words for one in conllu.read(data["ud"]["dev"])[:5]]
    assert start.predict(sentences) == before.predict(sentences)
    assert results(run)["dev"]["las"] >= results(teacher)["dev"]["las"]
    (head,) = huggingface.read_heads(run / "model").values()
    assert "zebra" in head.labels["words"]
    assert json.loads((run / "config.json").read_text())["config"]["temperature"] == 0


@pytest.mark.parametrize(("epochs", "rate"), [(None, 4e-3), (2.0, 1.6e-3), (20.0, 4e-3)])
def test_short_self_training_has_a_lower_rate(trained, epochs, rate):
    config = glossax.config("distill")
    config.teacher = config.model = str(trained("ud_frozen"))
    config.data.train, config.data.raw, config.train.epochs = "train.conllu", "raw.txt", epochs
    assert distill.checked_keys(config)["train.head_learning_rate"] == pytest.approx(rate)


def test_of_a_large_corpus_only_a_sample_is_split_into_sentences(trained, data, tmp_path, cli, monkeypatch):
    split, sentences = [], Splitter.sentences
    monkeypatch.setattr(Splitter, "sentences", lambda self, texts: split.extend(texts) or sentences(self, texts))
    (raw := tmp_path / "raw.txt").write_text("\n\n".join(f"Boat {number} leaves ." for number in range(2000)))
    keys = {"data.max_raw_words": 40, "head.width": 16, "train.steps": 1}
    said = cli(*distill_command(trained("ud_frozen"), data["ud"], raw, tmp_path / "run", keys)).err
    assert ("taking 10 examples with 40 words" in said, len(split) < 100) == (True, True)


def test_entities_are_learned_from_a_teacher_with_a_crf(trained, data, tmp_path, cli):
    (raw := tmp_path / "raw.txt").write_text(
        "\n\n".join(" ".join(one.words) for one in TASKS["ner"].read(data["ner"]["train"]))
    )
    keys = {"data.max_examples": 1, "head.width": 16, "train.steps": 80}
    cli(*distill_command(trained("ner_unfrozen"), data["ner"], raw, tmp_path / "run", keys))
    assert results(tmp_path / "run")["dev"]["f1"] > 80


def test_a_classifier_keeps_a_part_of_its_teachers_encoder(trained, data, tmp_path, cli):
    teacher, files = trained("classify"), data["classify"]
    cli(*distill_command(teacher, files, files["train"], tmp_path, {"data.max_examples": 1, "train.steps": 30}))
    small, large = (huggingface.load_config(run / "model") for run in (tmp_path, teacher))
    assert (small.layers, large.layers, small.vocab_size < large.vocab_size) == (1, 2, True)
    assert results(tmp_path)["dev"]["accuracy"] > 90


def test_mistakes_in_distilling(trained, pretrained, data, tmp_path, cli):
    for teacher, raw, keys, cause in [
        (trained("ud"), None, {}, "distill needs data.raw"),
        (pretrained, SAMPLE / "raw.txt", {}, "has no head"),
        (trained("qa"), SAMPLE / "raw.txt", {}, "the teacher's task is qa"),
        (trained("ud"), SAMPLE / "raw.txt", {"head.crf": True}, "ud has no key head.crf"),
        (trained("ud"), data["ud"]["dev"], {}, "no text for the teacher"),
    ]:
        assert cause in cli(*distill_command(teacher, data["ud"], raw, tmp_path / "run", keys), status=2).err


def test_pruning_removes_the_units_that_do_nothing_and_trains_on(trained, data, tmp_path, cli):
    model = huggingface.load(trained("ud") / "model")
    gates = pruning.open_gates(model.config)
    gates.heads[0, :2] = gates.heads[1, 1:3] = gates.mlp[:, ::2] = 0
    model.params["encoder"] = jax.device_get(pruning.gated(model.config, model.params["encoder"], gates))
    huggingface.save(model, tmp_path / "idle")

    cli(*made_up.command("ud", tmp_path / "idle", data, tmp_path / "run", {"prune": 0.5, "train.steps": 20}))
    before, start = glossax.load(tmp_path / "idle"), glossax.load(f"{tmp_path}/run@0")
    assert start.params["encoder"]["layer_1"]["attention"]["query"]["kernel"].shape == (128, 64)
    np.testing.assert_allclose(*(one.embed(["The boat leaves ."])[0] for one in (start, before)), atol=1e-4)
    assert results(tmp_path / "run")["best_step"] == 20


def test_a_model_with_no_head_for_the_task_is_ranked_by_masked_words(pretrained, trained):
    longer_than_a_row = conllu.Sentence.from_words(["harbourmasterboatbread"] * 40, path="", line_number=1)
    examples = [*conllu.read(SAMPLE / "dev.conllu"), longer_than_a_row]
    found = ranking.importance(default_runner(huggingface.load(pretrained / "model")), TASKS["ud"], examples)
    assert (found.heads.shape, found.mlp.shape, found.heads.min() > 0) == ((2, 4), (2, 512), True)
    with pytest.raises(glossax.UserError, match="fine-tune it first"):
        ranking.importance(default_runner(huggingface.load(trained("qa") / "model")), TASKS["ud"], examples)


def test_a_finished_run_keeps_its_first_and_last_step_in_less_space(pretrained, finetuned, tmp_path, cli):
    def size(run):
        return sum(path.stat().st_size for path in (run / "checkpoints").rglob("*") if path.is_file())

    again = finetune_command(pretrained, run := tmp_path / "run", {"train.keep_every": None})
    cli(*again)
    for step in (0, 60):
        found, expected = (model_sources.find_model(f"{one}@{step}").load() for one in (run, finetuned))
        jax.tree.map(np.testing.assert_array_equal, found.params, expected.params)
    assert size(run) < 2.05 * (run / "model/model.safetensors").stat().st_size
    assert (RunFolder(run).is_compact, RunFolder(finetuned).is_compact) == (True, False)

    (results_file := run / "results.json").rename(tmp_path / "results.json")
    assert "has lost its results.json" in cli(*again, status=2).err
    (tmp_path / "results.json").rename(results_file)
    shutil.rmtree(run / "checkpoints")
    assert "already finished" in cli(*again).err
    assert len(glossax.load(run)("We go.").words) == 3
