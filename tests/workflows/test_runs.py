import json
import shlex
import shutil

import jax
import numpy as np
import pytest

import glossax
from glossax.cli.config_flags import parse_config
from glossax.text import conllu
from glossax.workflows import model_sources
from glossax.workflows.settings import read_settings
from glossax.workflows.training import splits
from tests.samples import SAMPLE, awkward, command, finetune_command, metrics, pretrain_command, results, snapshot

SHORT = {"train.steps": 2, "train.keep_every": None}


def params(source):
    return model_sources.find_model(str(source)).load().params


def same(a, b):
    return jax.tree.all(jax.tree.map(np.array_equal, a, b))


def test_pretraining_learns_and_keeps_its_lowest_loss(past_the_plateau):
    scores = results(past_the_plateau)
    assert scores["dev"]["loss"] + 0.3 < scores["dev_at_start"]["loss"] < np.log(400)
    assert scores["dev"]["loss"] == min(line["dev"]["loss"] for line in metrics(past_the_plateau) if "dev" in line)
    assert scores["dev"]["perplexity"] == pytest.approx(np.exp(scores["dev"]["loss"]))


def test_results_predictions_evaluate_and_score_agree(finetuned, cli):
    dev, scores = SAMPLE / "dev.conllu", results(finetuned)["dev"]
    assert scores["upos"] > 70
    assert scores["las"] > 40
    assert json.loads(cli("evaluate", f"--model={finetuned}", f"--input={dev}", "--json").out) == {str(dev): scores}
    system = finetuned / "predictions" / "dev-dev.conllu"
    scored = json.loads(cli("score", "--task=ud", f"--gold={dev}", f"--system={system}", "--json").out)
    assert scored == scores | dict.fromkeys(("tokens", "words", "sentences"), 100)


def test_a_finished_run_is_left_alone_even_if_its_data_has_moved(pretrained, finetuned, tmp_path, cli):
    before = snapshot(finetuned)
    changes = {"data.train": shutil.copy(SAMPLE / "train.conllu", tmp_path), "train.accumulation": 2}
    outcome = cli(*finetune_command(pretrained, finetuned, changes))
    assert "already finished" in outcome.err
    assert f"las {results(finetuned)['dev']['las']:.2f}" in outcome.out
    assert snapshot(finetuned) == before


def test_a_changed_run_is_refused_with_a_command_that_continues_it(pretrained, finetuned, tmp_path, cli):
    run = shutil.copytree(finetuned, tmp_path / "my run")
    before = snapshot(run)
    error = cli(*finetune_command(pretrained, run, {"train.steps": 2, "data.dev": awkward("08a")}), status=2).err
    assert "train.steps: was 60, now 2" in error
    assert f"data.dev: was {SAMPLE / 'dev.conllu'}, now {awkward('08a')}" in error
    assert snapshot(run) == before

    cli(*shlex.split(error.splitlines()[-1])[1:])
    assert same(params(f"{run}-2@0"), params(run))


def test_step_zero_is_the_source_with_a_new_head(pretrained, finetuned):
    assert same(params(f"{finetuned}@0")["encoder"], params(pretrained)["encoder"])
    assert not same(params(f"{finetuned}@20")["encoder"], params(f"{finetuned}@40")["encoder"])


def test_unseen_labels_are_reported_and_count_as_errors(finetuned, tmp_path, cli):
    keys = {"data.train": awkward("08a"), "data.dev": None, "data.test": f"{awkward('08b')},{awkward('05')}"}
    error = cli(
        *finetune_command(finetuned, run := tmp_path / "run", keys | {"train.steps": 20, "grow_head": False})
    ).err
    for label, line in (("INTJ", 7), ("discourse", 7), ("nsubj:pass", 8)):
        assert f"{label} ({awkward('08b')}:{line})" in error
    assert "the head starts afresh" in error
    assert "the last model will be kept" in error
    scores = results(run)["test_by_file"][str(awkward("08b"))]
    assert 0 < scores["upos"] <= 600 / 7
    assert scores["las"] <= 600 / 7


@pytest.mark.parametrize(("preset", "names", "kept"), [("pos", {"upos"}, "deprel"), ("parse", {"uas", "las"}, "upos")])
@pytest.mark.slow
def test_one_task_on_a_capped_fold_from_scratch(preset, names, kept, tmp_path, cli):
    keys = SHORT | {"data.dev": None, "data.folds": 4, "data.fold": 1, "data.max_examples": 50, "vocab.size": 300}
    error = cli(*finetune_command("tiny", run := tmp_path / "run", keys, preset)).err
    assert error.index("devices: ") < error.index("holding out")
    assert "holding out 24 of 240" in error
    assert "training on 50 of 216" in error
    assert set(results(run)["dev"]) == set(results(run)["test"]) == names
    gold, system = conllu.read(SAMPLE / "train.conllu")[80:160], conllu.read(run / "predictions" / "test-fold-1.conllu")
    assert [(s.words, s.column(kept)) for s in system] == [(s.words, s.column(kept)) for s in gold]
    html = (run / "report.html").read_text()
    assert 'class="word"' in html
    assert ('class="arc ' in html) == (preset == "parse")


def test_mlm_tune_continues_a_model_in_bfloat16_and_says_its_epochs(pretrained, tmp_path, cli):
    keys = {
        "model": pretrained,
        "data.train": awkward("15"),
        "train.epochs": 2,
        "train.precision": "bfloat16",
        "train.remat": True,
    }
    error = cli(*command("pretrain", "mlm_tune", run := tmp_path / "run", keys)).err
    assert "for 2.00 epochs" in error
    assert "cannot read all of data.train" in error
    assert same(params(f"{run}@0"), params(pretrained))
    assert {leaf.dtype for leaf in jax.tree.leaves(params(run))} == {np.dtype("float32")}


def test_a_new_model_can_borrow_a_tokenizer_through_the_python_api(pretrained, tmp_path):
    config = parse_config("tiny", pretrain_command("")[3:])
    config.tokenizer, config.data.train, config.data.max_bytes = str(pretrained), str(SAMPLE / "train.conllu"), 4000
    assert glossax.pretrain(config, run := tmp_path / "run") == results(run)
    assert (run / "model/tokenizer.json").read_bytes() == (pretrained / "model/tokenizer.json").read_bytes()


@pytest.mark.parametrize(
    ("preset", "flags", "length"),
    [
        ("ud", ["--config.train.epochs=10"], (None, 10)),
        ("ud", ["--config.train.steps=5"], (5, None)),
        ("camembert_base", ["--config.train.epochs=0.5"], (None, 0.5)),
    ],
)
def test_of_steps_and_epochs_the_one_given_wins(preset, flags, length):
    config = parse_config(preset, ["--config.data.train=x", *flags])
    options = read_settings(config, "finetune" if preset == "ud" else "pretrain").train
    assert (options.steps, options.epochs) == length


def test_a_config_file_takes_overrides(tmp_path):
    source = "import glossax\ndef get_config():\n    c = glossax.config('pos')\n    c.seed = 3\n    return c\n"
    (path := tmp_path / "mine.py").write_text(source)
    config = parse_config(str(path), ["--config.train.batch_size", "9"])
    assert (config.task, config.seed, config.train.batch_size) == ("pos", 3, 9)


def test_folds_test_each_example_once_and_caps_nest():
    examples = list(range(23))
    folds = [splits.take_fold(examples, examples, 5, fold) for fold in range(5)]
    assert [example for _, tested in folds for example in tested] == examples
    assert all(sorted(rest + tested) == examples for rest, tested in folds)
    assert set(splits.cap(examples, 5, seed=1)) < set(splits.cap(examples, 9, seed=1))
