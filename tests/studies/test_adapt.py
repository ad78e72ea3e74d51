import dataclasses
import functools
import json
import shutil

import pytest

import glossax
from glossax.cli import main
from glossax.configs import common
from glossax.models import huggingface
from glossax.studies.adapt import budget, diagnosis, estimate, planning, related, search, stages, verdicts
from glossax.studies.adapt.treatments import Treatment
from glossax.text import conllu
from glossax.train import speed
from glossax.train.folder.run_folder import RunFolder
from glossax.workflows import settings
from glossax.workflows.training import encoders, fast, recipes
from tests import made_up
from tests.samples import SAMPLE, awkward, command, losses, results, snapshot

pytestmark = pytest.mark.usefixtures("narrow_heads")


@pytest.fixture(scope="module")
def keys(pretrained, tmp_path_factory):
    """A language that the model knows, in letters that it does not. The raw text gives away two dev sentences."""
    folder = tmp_path_factory.mktemp("georgian")
    train, dev, raw = (made_up.in_georgian(SAMPLE / name, folder) for name in ("train.conllu", "dev.conllu", "raw.txt"))
    given_away = [" ".join(sentence.words) for sentence in conllu.read(dev)[:2]]
    raw.write_text("\n".join([*raw.read_text().splitlines(), *given_away]))
    return {
        "model": pretrained,
        "task": "pos",
        "data.train": train,
        "data.dev": dev,
        "data.test": shutil.copy(dev, folder / "test.conllu"),
        "data.raw": raw,
        "data.max_length": 32,
        "train.batch_size": 8,
        "train.epochs": 2,
        "train.learning_rate": 1e-3,
        "pretrain.train.steps": 10,
        "segmenter.train": False,
    }


@pytest.fixture(scope="module")
def adapted(keys, tmp_path_factory):
    """It is interrupted before its third run, and resumes on a machine that seems far slower."""
    folder, train, started = tmp_path_factory.mktemp("runs") / "adapted", search._Search._train, []

    def interrupting(self, preset, own, workdir):
        started.append(workdir.name)
        if len(started) == 3:
            raise KeyboardInterrupt
        return train(self, preset, own, workdir)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search._Search, "_train", interrupting)
        patch.setattr(budget, "_STEPS_TO_TRY_VOCABULARY", 10)
        assert main(command("adapt", "adapt", folder, keys)) == 130
        assert main(["report", f"--workdir={folder}"]) == 0
        assert "has not finished" in (folder / "report.html").read_text()
        patch.setattr(speed, "measure", lambda *_: speed.Speed(1, 1e6))
        assert main(command("adapt", "adapt", folder, keys)) == 0
    assert len(started) == len(set(started)) + 1
    return folder


def outcome(folder):
    return json.loads((folder / "adapt" / "outcome.json").read_text())


def test_it_transliterates_what_the_model_cannot_read_and_says_why(adapted):
    assert "transliteration (georgian)" in results(adapted)["treatment"]
    first, *later = outcome(adapted)["rounds"]
    assert [entry["label"] for entry in first["entries"]] == [
        "pretrained",
        "pretrained + transliteration (georgian)",
        "pretrained + new vocabulary",
    ]
    assert first["entries"][1]["gain"][0] > 10
    assert len(later) == 2
    page = (adapted / "report.html").read_text()
    assert all(one["title"] in page and one["reason"] in page for one in (first, *later))


def test_only_the_winner_sees_the_test_set_and_keeps_its_weights(adapted):
    assert [path.parent for path in adapted.rglob("results.json") if "test" in results(path.parent)] == [adapted]
    kept = list((adapted / "adapt").rglob("*.safetensors"))
    assert len(kept) == ("MLM-tuning" in results(adapted)["treatment"])


def test_dev_sentences_are_left_out_of_mlm_tuning(adapted, keys):
    text = (adapted / "adapt" / "text.txt").read_text()
    assert not any(" ".join(sentence.words) in text for sentence in conllu.read(keys["data.dev"]))
    assert "2 of " in (adapted / "report.html").read_text()


def test_the_folder_is_a_model_whose_recipe_trains_it_again_after_a_move(adapted, keys, cli, tmp_path, monkeypatch):
    moved = shutil.copytree(adapted, tmp_path / "it's moved")
    words = conllu.read(keys["data.dev"])[0].words
    assert [word["form"] for word in glossax.load(moved).predict([words])[0]] == words
    monkeypatch.chdir(tmp_path)
    cli("finetune", f"--config={moved / 'recipe.py'}", "--workdir=again")
    assert losses(tmp_path / "again") == losses(adapted)


def test_a_finished_folder_is_left_alone(adapted, keys, cli):
    before = snapshot(adapted)
    assert "already finished" in cli(*command("adapt", "adapt", adapted, keys)).err
    message = cli(
        *command("adapt", "adapt", adapted, keys | {"data.train": keys["data.dev"], "hours": 1}), status=2
    ).err
    assert all(part in message for part in ("hours: was 3.0, now 1.0", "data.train: was", "recipe.py"))
    assert snapshot(adapted) == before


def test_a_script_that_the_model_reads_is_kept(keys, cli, tmp_path):
    plain = {"data.train": SAMPLE / "train.conllu", "data.dev": SAMPLE / "dev.conllu", "data.raw": None}
    plan = cli(*command("adapt", "adapt", tmp_path / "run", keys | plain), "--dry_run").out
    assert "1. train the winner for 2 epochs" in plan
    assert "transliteration" not in plan
    with_text = keys | plain | {"data.raw": SAMPLE / "raw.txt"}
    assert "1. try that for " in cli(*command("adapt", "adapt", tmp_path / "run", with_text), "--dry_run").out
    assert not (tmp_path / "run").exists()


def test_a_halved_model_is_tuned_whole_and_then_tried_at_both_depths(keys, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(fast, "DEEP", 2)
    monkeypatch.setattr(verdicts, "choose", lambda entries, *_: (len(entries) - 1, "it is the last"))
    own = {"data.train": SAMPLE / "train.conllu", "data.dev": awkward("08b"), "data.raw": SAMPLE / "raw.txt"}
    own |= {"data.test": None, "data.max_examples": 40}
    said = cli(*command("adapt", "adapt", tmp_path, keys | own)).err
    assert said.count("UPOS not seen in training") == 1

    tuned = "pretrained + MLM-tuning (10 steps)"
    assert [[entry["label"] for entry in one["entries"]] for one in outcome(tmp_path)["rounds"]] == [
        ["pretrained", "pretrained + layers 2-2 dropped"],
        ["pretrained + layers 2-2 dropped", tuned, f"{tuned} + layers 2-2 dropped"],
    ]
    (tuning,) = tmp_path.glob("adapt/tuning-*")
    configs = [json.loads((run / "model" / "config.json").read_text()) for run in (tuning, tmp_path)]
    assert [config["num_hidden_layers"] for config in configs] == [2, 1]
    assert "config.drop_layers = '2-2'" in (tmp_path / "recipe.py").read_text()


def test_the_full_comparison_names_a_category(keys, cli, tmp_path, monkeypatch):
    recurrent = common.recurrent

    def shorter(config):
        recurrent(config).train.epochs = 2
        return config

    monkeypatch.setattr(common, "recurrent", shorter)
    monkeypatch.setattr(stages, "_SCRATCH_PRETRAINING_EPOCHS", 1)
    monkeypatch.setattr(search, "SCRATCH_EPOCHS", 1)
    own = keys | {"compare": True, "transliteration": "none", "data.train": SAMPLE / "train.conllu"}
    cli(*command("adapt", "adapt", tmp_path, own | {"data.dev": SAMPLE / "dev.conllu", "data.raw": SAMPLE / "raw.txt"}))

    baseline, scratch, plain, tuned = outcome(tmp_path)["comparison"]["entries"]
    assert ("scratch" in scratch["label"], plain["label"], "MLM-tuning" in tuned["label"]) == (True, "pretrained", True)
    beats = [one["dev"] > baseline["dev"] for one in (plain, tuned)]
    assert results(tmp_path)["category"] == ("Easy" if beats[0] else "Intermediate" if beats[1] else "Hard")
    assert f"The full comparison: {results(tmp_path)['category']}" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "tiny"}, "starts from a pretrained model"),
        ({"data.raw": "nowhere.txt"}, "nowhere.txt: no such file"),
        ({"data.raw": None, "compare": True}, "compare needs data.raw"),
        ({"head.crf": True}, "has no key head.crf"),
        ({"task": "ud_lstm"}, "unknown task"),
        ({"hours": 1e-4}, "too short on this machine"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(changes, message, keys, cli, tmp_path):
    assert message in cli(*command("adapt", "adapt", tmp_path / "run", keys | changes), status=2).err
    assert not (tmp_path / "run").exists()


def test_with_little_data_the_trials_hold_some_out_and_the_winner_trains_on_all(keys, cli, tmp_path):
    own = {"data.train": keys["data.dev"], "data.dev": None, "data.test": None, "data.raw": None, "vocab.add": 0}
    cli(*command("adapt", "adapt", tmp_path, keys | own))
    trials = [results(folder) for folder in tmp_path.glob("adapt/trial-*")]
    assert len(trials) == 2
    assert all("dev" in trial for trial in trials)
    assert "dev" not in results(tmp_path)


def test_a_new_kind_of_treatment_renames_only_the_trials_that_use_it():
    @dataclasses.dataclass(frozen=True)
    class Later(Treatment):
        pruned: bool = False

    # As in the adaptations that release 0.1.0 stored.
    assert search._name("trial", Later("stored/narrow")) == "trial-65308ff724"
    assert search._name("trial", Later("stored/narrow", pruned=True)) != search._name("trial", Later("stored/narrow"))


def test_by_default_both_encoders_are_tried_frozen_and_only_related_data_that_helps_is_kept(
    pretrained, cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name in encoders.NAMES:
        shutil.copytree(pretrained / "model", name)
    sentences = conllu.read(SAMPLE / "train.conllu")
    misleading = [one.with_columns({"upos": one.column("upos")[::-1]}) for one in sentences[100:160]]
    for name, own in {"few": sentences[:4], "good": sentences[4:64], "bad": misleading}.items():
        (tmp_path / f"{name}.conllu").write_text(conllu.to_text(own))
    keys = {"task": "pos", "data.train": "few.conllu", "data.dev": SAMPLE / "dev.conllu", "train.epochs": 6}
    keys |= {"joint.good.train": "good.conllu", "joint.bad.train": "bad.conllu", "joint.bad.weight": 0.5}
    keys |= {"head.width": 16, "head.members": 2, "data.max_length": 32, "segmenter.train": False}
    monkeypatch.setattr(speed, "measure", lambda *_: speed.Speed(1e11, 1))
    cli(*command("adapt", "adapt", "run", keys))

    models, bad, good = outcome(tmp_path / "run")["rounds"]
    assert {entry["label"] for entry in models["entries"]} == {"bert-base-multilingual-cased", "xlm-roberta-base"}
    assert ("bad" in bad["winner"], "good" in good["winner"]) == (False, True)
    short, long = (
        {results(path)["best_step"] for path in tmp_path.glob(f"run/adapt/{kind}-*")}
        for kind in ("trial", "long_trial")
    )
    assert len(long) == 1 and min(long) > 10 * max(short)
    config = json.loads((tmp_path / "run/config.json").read_text())["config"]
    assert (config["head"]["recipe"], config["head"]["members"], list(config["joint"])) == ("frozen", 2, ["good"])
    assert "already finished" in cli(*command("adapt", "adapt", "run", keys)).err


def test_an_encoder_from_the_raw_text_can_win_and_is_pretrained_once(pretrained, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(pretrained / "model", next(iter(encoders.NAMES)))
    monkeypatch.setattr(speed, "measure", lambda *_: speed.Speed(1e11, 1))
    monkeypatch.setattr(verdicts, "choose", lambda entries, *_: (len(entries) - 1, "it is the last"))
    monkeypatch.setattr(stages, "calls_for_own_encoder", lambda *_: True)
    monkeypatch.setattr(stages, "_MOST_OWN_ENCODER_STEPS", 2)
    keys = {"task": "pos", "data.train": SAMPLE / "dev.conllu", "data.raw": SAMPLE / "raw.txt", "train.epochs": 1}
    keys |= {"joint.other.train": SAMPLE / "train.conllu", "joint.other.max_examples": 5, "pretrain.train.steps": 2}
    keys |= {"head.width": 16, "head.members": 1, "data.max_length": 32, "segmenter.train": False}
    cli(*command("adapt", "adapt", "run", keys))

    run = tmp_path / "run"
    assert results(run)["treatment"] == "context2vec + pretraining on the raw text (2 steps) + also trained on other"
    (own,) = run.glob("adapt/pretraining-*")
    assert [path.parents[1] for path in run.glob("adapt/**/model.safetensors")] == [own]
    assert f"HERE / 'adapt/{own.name}'" in (run / "recipe.py").read_text()
    assert "context2vec" not in cli(*command("adapt", "adapt", "new", keys | {"model": pretrained}), "--dry_run").out


@pytest.mark.parametrize(
    ("unknown", "pieces", "words", "is_tried"),
    [(0, 1.9, 200_000, True), (0, 1.9, 2_000, False), (0, 1.3, 200_000, False), (98, 1.1, 200_000, True)],
)
def test_an_encoder_is_pretrained_only_for_an_unseen_language_with_enough_text(unknown, pieces, words, is_tried):
    one = diagnosis.Reading(treatment=Treatment("a"), unknown_rate=unknown, pieces_per_word=pieces, steps_per_epoch=1)
    assert diagnosis.calls_for_own_encoder([one], words) == is_tried


def test_related_data_does_not_repeat_the_mlm_tuning():
    tuned = Treatment("a", tuning_steps=5)
    assert search._pretraining_name(tuned.but(related=("b",))) == search._pretraining_name(tuned)


def test_self_training_ends_no_lower_than_its_teacher(pretrained, data, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(speed, "measure", lambda *_: speed.Speed(1e11, 1))
    task, files = "ner", data["ner"]
    keys = {"task": task, "model": pretrained, "data.train": files["train"], "data.max_examples": 30}
    keys |= {"data.dev": files["dev"], "data.test": files["dev"], "data.raw": SAMPLE / "raw.txt", "train.epochs": 8}
    keys |= {"head.width": 16, "head.members": 1, "data.max_length": 32, "pretrain.train.steps": 2}
    cli(*command("adapt", "adapt", tmp_path, keys))
    assert "already finished" in cli(*command("adapt", "adapt", tmp_path, keys)).err

    teacher, student = outcome(tmp_path)["rounds"][-1]["entries"]
    assert student["dev"] >= teacher["dev"]
    assert (teacher["test"], student["test"]) == (None, student["dev"])
    assert ("self-training" in results(tmp_path)["treatment"]) == (results(tmp_path)["best_step"] > 0)
    assert not list(tmp_path.glob("adapt/teacher/**/*.safetensors"))


def test_word_vectors_from_the_raw_text_reach_the_self_trained_model(pretrained, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(speed, "measure", lambda *_: speed.Speed(1e11, 1))
    monkeypatch.setattr(verdicts, "choose", lambda entries, *_: (len(entries) - 1, "it is the last"))
    monkeypatch.setattr(stages, "FEWEST_WORDS_TO_LEARN_FROM", 100)
    monkeypatch.setattr(search, "Learner", functools.partial(search.Learner, width=8))
    keys = {"task": "pos", "model": pretrained, "data.train": SAMPLE / "train.conllu", "data.max_examples": 30}
    keys |= {"data.dev": SAMPLE / "dev.conllu", "data.raw": SAMPLE / "raw.txt", "train.epochs": 1}
    keys |= {"head.width": 16, "head.members": 1, "data.max_length": 32, "segmenter.train": False}
    cli(*command("adapt", "adapt", tmp_path, keys | {"pretrain.train.steps": 2}))

    titles = [one["title"] for one in outcome(tmp_path)["rounds"]]
    assert titles[1:] == ["Word vectors from the raw text", "Self-training"]
    assert len(list(tmp_path.glob("adapt/tuning-*"))) == 1
    (head,) = huggingface.read_heads(tmp_path / "model").values()
    assert "the" in head.tables["vectors"]["words"].split()
    assert "HERE / 'adapt/words.vec'" in (tmp_path / "recipe.py").read_text()


def test_too_much_related_data_is_sampled_and_the_winner_chooses_its_own_length(pretrained, tmp_path, monkeypatch):
    monkeypatch.setattr(speed, "_SECONDS", 0)
    monkeypatch.setattr(related, "_MOST_WORDS", 274)  # a tenth of the file
    config = glossax.config("adapt")
    config.model, config.data.train = str(pretrained), str(SAMPLE / "dev.conllu")
    config.joint.other, config.hours = {"train": str(SAMPLE / "train.conllu")}, 1e3
    inputs, _ = search._open(settings.checked_values(config, "adapt"), None, RunFolder(tmp_path / "run"))
    plan = planning.make_plan(inputs, tmp_path / "text.txt")
    assert (plan.related_keys, plan.lengths.final_is_usual) == ({"joint.other.max_examples": 32}, True)


def test_with_more_related_sets_than_time_the_nearest_are_tried(pretrained, tmp_path, monkeypatch):
    monkeypatch.setattr(speed, "measure", lambda *_: speed.Speed(1e9, 1))
    config = glossax.config("adapt")
    config.model, config.data.train = str(pretrained), str(SAMPLE / "dev.conllu")
    config.data.dev, config.head.members = str(SAMPLE / "dev.conllu"), 1
    far = made_up.in_georgian(SAMPLE / "dev.conllu", tmp_path)
    for number in range(12):
        config.joint[f"far{number}"] = {"train": str(far)}
    config.joint.near = {"train": str(SAMPLE / "train.conllu")}

    def plan(hours):
        config.hours = hours
        inputs, _ = search._open(settings.checked_values(config, "adapt"), None, RunFolder(tmp_path / "run"))
        return planning.make_plan(inputs, tmp_path / "text.txt")

    ample = plan(1e4)
    assert (ample.related[0], ample.untried) == ("near", [])
    short = plan(ample.seconds / 3600 / 2)
    assert 0 < len(short.untried) < 13 and short.untried == short.related[-len(short.untried) :]


def test_a_budget_for_little_more_than_finetune_goes_to_the_winner_and_not_to_short_trials(
    pretrained, tmp_path, monkeypatch
):
    monkeypatch.setattr(speed, "measure", lambda *_: speed.Speed(1e9, 1))
    shutil.copytree(pretrained / "model", tmp_path / "other")
    config = glossax.config("adapt")
    config.data.train, config.data.dev = str(SAMPLE / "train.conllu"), str(SAMPLE / "dev.conllu")

    def plan(models, hours):
        config.model, config.hours = ",".join(map(str, models)), hours
        inputs, _ = search._open(settings.checked_values(config, "adapt"), None, RunFolder(tmp_path / "run"))
        return planning.make_plan(inputs, tmp_path / "text.txt")

    alone = plan([pretrained], 1e4).seconds / 3600
    tight, ample = (plan([pretrained, tmp_path / "other"], times * alone).lengths for times in (1.01, 2))
    assert (tight.trial_epochs, ample.trial_epochs >= 25) == (0, True)
    assert tight.final_is_usual and ample.final_is_usual


@pytest.fixture
def plan_with_raw_text(pretrained, tmp_path, monkeypatch):
    monkeypatch.setattr(speed, "measure", lambda *_: speed.Speed(1e9, 1))
    monkeypatch.setattr(stages, "_FROZEN_STEPS_TO_TUNE", 10**9)
    monkeypatch.setattr(stages, "_TUNING_EPOCHS", 10**9)
    shutil.copytree(pretrained / "model", tmp_path / "other")

    def plan(hours, models=(pretrained,), **joint):
        config = glossax.config("adapt")
        config.model, config.hours = ",".join(map(str, models)) or None, hours
        config.data.train, config.data.dev = (
            str(SAMPLE / "dev.conllu"),
            str(made_up.in_georgian(SAMPLE / "dev.conllu", tmp_path)),
        )
        config.data.raw = str(SAMPLE / "raw.txt")
        config.joint.update(joint)
        inputs, _ = search._open(settings.checked_values(config, "adapt"), None, RunFolder(tmp_path / "run"))
        return planning.make_plan(inputs, tmp_path / "text.txt")

    return plan


def test_related_data_that_is_left_out_does_not_change_the_plan(plan_with_raw_text, monkeypatch):
    """With it, the winner would have fewer members, and so its self-training would look cheaper."""
    monkeypatch.setitem(recipes.CPU_WORDS, "float32", 400_000)
    monkeypatch.setitem(recipes.CPU_WORDS, "bfloat16", 400_000)
    hours = 1.1 * plan_with_raw_text(1e3).seconds / 3600
    alone, beside = (
        plan_with_raw_text(hours),
        plan_with_raw_text(hours, big={"train": str(SAMPLE / "train.conllu"), "weight": 20.0}),
    )
    assert beside.untried == ["big"] and alone.lengths.self_training_epochs
    assert (beside.lengths, beside.seconds) == (alone.lengths, pytest.approx(alone.seconds, rel=0.01))


def test_the_labels_of_related_data_are_priced_only_with_it(plan_with_raw_text, tmp_path):
    lines = [line.split("\t") for line in (SAMPLE / "train.conllu").read_text().splitlines()]
    for number, cells in enumerate(lines):
        if cells[0].isdigit():
            cells[4] = f"tag{number}"
    (rich := tmp_path / "rich.conllu").write_text("".join("\t".join(cells) + "\n" for cells in lines))
    hours = 1.1 * plan_with_raw_text(1e3).seconds / 3600
    alone, beside = plan_with_raw_text(hours), plan_with_raw_text(hours, rich={"train": str(rich), "weight": 20.0})
    assert (beside.untried, beside.lengths, beside.seconds) == (["rich"], alone.lengths, pytest.approx(alone.seconds))

    few, many = (plan_with_raw_text(1e3, other={"train": str(path)}) for path in (SAMPLE / "train.conllu", rich))
    assert many.seconds > few.seconds


def test_a_choice_between_encoders_does_not_displace_self_training(plan_with_raw_text, pretrained, tmp_path):
    both = (pretrained, tmp_path / "other")
    ample = plan_with_raw_text(1e3, both)
    plans = [plan_with_raw_text(share * ample.seconds / 3600, both).lengths for share in (0.6, 0.65, 0.7, 0.8, 1.2)]
    stages = {(bool(one.self_training_epochs), bool(one.trial_epochs)) for one in plans}
    assert {(True, False), (True, True)} <= stages and (False, True) not in stages


def test_a_choice_between_encoders_does_not_displace_an_own_encoder(
    plan_with_raw_text, pretrained, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name in encoders.NAMES:
        shutil.copytree(pretrained / "model", name)
    monkeypatch.setattr(stages, "calls_for_own_encoder", lambda *_: True)
    monkeypatch.setattr(stages, "_MOST_OWN_ENCODER_STEPS", 2)
    monkeypatch.setattr(stages, "_self_training_words", lambda *_: 0)
    monkeypatch.setattr(estimate, "_SEGMENTER_FLOPS", 0)
    monkeypatch.setattr(stages, "_FROZEN_TRIAL_EPOCHS", (25, 25))
    ample = plan_with_raw_text(1e3, ())
    tight = plan_with_raw_text(0.98 * ample.seconds / 3600 / 0.85, ())
    models = [list(dict.fromkeys(one.treatment.model for one in plan.readings)) for plan in (ample, tight)]
    assert len(models[0]) == 2 and models[1] == models[0][:1]
    assert ample.lengths.own_encoder_steps and tight.lengths.own_encoder_steps


def test_a_plan_says_when_it_has_no_time_for_the_raw_text(plan_with_raw_text, monkeypatch):
    monkeypatch.setattr(estimate, "_SEGMENTER_FLOPS", 0)
    ample = plan_with_raw_text(1e3)
    short = plan_with_raw_text(ample.seconds / 3600 / 12)
    said = ["".join(planning.describe(plan, {"hours": 1, "compare": False})) for plan in (ample, short)]
    assert ["leave out the raw text" in one for one in said] == [False, True]


def test_a_budget_too_short_for_finetune_costs_members_before_epochs(plan_with_raw_text, monkeypatch):
    monkeypatch.setattr(stages, "_optional", lambda *_: [])
    monkeypatch.setattr(estimate, "_SEGMENTER_FLOPS", 0)
    usual = plan_with_raw_text(1e3)
    short = plan_with_raw_text(usual.seconds / 3600 / 12).lengths
    assert usual.lengths.final_members == 0
    assert short.final_members in (1, 2) and short.final_epochs >= 60


def test_a_head_that_reads_no_encoder_is_timed_and_a_model_with_none_is_refused(
    pretrained, data, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(speed, "_SECONDS", 0)
    keys = {"task": "pos", "data.train": SAMPLE / "dev.conllu", "head.features": "words", "head.width": 8, "hours": 99}
    assert "plan, estimated" in cli(*command("adapt", "adapt", tmp_path, keys | {"model": pretrained}), "--dry_run").out
    cli(*made_up.command("ud_lstm", pretrained, data, baseline := tmp_path / "baseline", {"train.steps": 1}))
    refused = cli(*command("adapt", "adapt", tmp_path / "run", keys | {"model": baseline}), status=2)
    assert "has no encoder to adapt" in refused.err
