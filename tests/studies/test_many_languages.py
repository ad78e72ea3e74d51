"""The studies of many languages: `benchmark` and `typology`."""

import json
import os
import shutil

import numpy as np
import pytest

import glossax
from glossax.report.pages import benchmark
from glossax.studies import cost
from glossax.studies.typology import probing
from glossax.text import conllu
from glossax.text.formats import language_tables
from glossax.workflows import planning
from glossax.workflows.defaults import Defaults
from glossax.workflows.training.start import finding
from tests import made_up, samples
from tests.samples import SAMPLE, results
from tests.studies.test_kinds import DEV, respelled

SHORT = {"data.max_length": 32, "train.batch_size": 8, "train.steps": 20, "train.learning_rate": 1e-3}


@pytest.fixture
def wals(tmp_path):
    (folder := tmp_path / "wals").mkdir()
    codes = {"eng": "Germanic", "fra": "Romance", "wol": "Atlantic", "kat": "Kartvelian"}
    rows = "".join(f"x{code},{code},{family}\n" for code, family in codes.items())
    (folder / "languages.csv").write_text(f"ID,ISO639P3code,Family\n{rows}")
    (folder / "parameters.csv").write_text("ID,Name\n" + "".join(f"{n}A,Feature {n}\n" for n in range(10)))
    rows = "".join(f"x{code},{n}A,{int(n < place)}\n" for place, code in enumerate(codes) for n in range(10))
    (folder / "values.csv").write_text(f"Language_ID,Parameter_ID,Value\n{rows}")
    return folder


def test_the_ids_of_wals_may_differ_in_case(wals):
    clean = language_tables.read_wals(str(wals))
    (wals / "values.csv").write_text((wals / "values.csv").read_text().swapcase())
    assert language_tables.read_wals(str(wals)) == clean
    assert clean.languages["fr"].values["0A"] == "1"


def test_a_feature_of_a_few_lemmas_is_not_probed():
    sentence = conllu.Sentence.from_words(list("abcdefghijkl") * 20, path="", line_number=1)
    sentence = sentence.with_columns({"feats": ["Case=Nom", "Case=Acc"] * 120})
    assert "enough lemmas" in probing.of_morphology(None, [sentence], ["Case"], 0)["Case"]["skipped"]


def test_gini_and_utility_on_worked_examples():
    values = [10, 35, 80, 80]
    assert benchmark.gini(values) == pytest.approx(
        np.abs(np.subtract.outer(values, values)).mean() / (2 * np.mean(values))
    )
    scores, speakers = {"a": 90, "b": 30}, {"a": 3, "b": 1, "c": 9}
    assert [benchmark.utility(scores, speakers, tau) for tau in (0, 1)] == [60, 75]


def test_a_benchmark_averages_languages_and_then_tasks(pretrained, data, wals, study, tmp_path, cli):
    suite = tmp_path / "suite"
    for folder in ("pos", "qa/en", "retrieval"):
        (suite / folder).mkdir(parents=True)
    shutil.copy(SAMPLE / "train.conllu", suite / "pos/en_a-ud-train.conllu")
    for name in ("pos/en_a-ud-test", "pos/fr_a-ud-test", "pos/wo_a-ud-dev", "retrieval/eng"):
        shutil.copy(DEV, suite / f"{name}.conllu")
    respelled(suite / "pos/fr_b-ud-test.conllu", "bc")
    shutil.copy(made_up.in_georgian(DEV, tmp_path), suite / "pos/ka_a-ud-test.conllu")
    translated = respelled(suite / "retrieval/fra.conllu", "ao")
    for split, name in (("train", "train"), ("dev", "test")):
        shutil.copy(data["qa"][split], suite / f"qa/en/{name}.json")
    (tmp_path / "speakers.tsv").write_text("code\tspeakers\nen\t300\nfr\t100\nde\t400\n")

    models = [f"{pretrained}@0", str(pretrained)]
    keys = SHORT | {"model": ",".join(models), "suite": suite, "wals": wals, "speakers": tmp_path / "speakers.tsv"}
    outcome = cli(*samples.command("study", "benchmark", run := tmp_path / "run", keys))
    tables, cells = results(run)["tables"], results(run)["cells"]

    means = {}
    for model in models:
        found = {
            name: own for cell in cells if cell["where"]["model"] == model for name, own in cell["targets"].items()
        }
        en, fr_a, fr_b, ka = (found[f"pos_{name}"]["upos"] for name in ("en_a", "fr_a", "fr_b", "ka_a"))
        fr = (fr_a + fr_b) / 2
        (curves,) = glossax.similarity(model, DEV, translated)[model].values()
        by_task = [
            (en + fr + ka) / 3,
            (found["qa_en"]["f1"] + found["qa_en"]["exact_match"]) / 2,
            curves["retrieval"][1],
        ]
        means[model] = np.mean(by_task)
        assert [row[model] for row in tables["means"]] == pytest.approx([*by_task, means[model]], abs=1e-3)
        assert tables["transfer-gap"][0][model] == pytest.approx(en - (fr + ka) / 2, abs=1e-3)
        equity = next(row for row in tables["utility-and-equity"] if row["model"] == model)
        expected = [(3 * en + fr) / 4, (3 * en + fr) / 8, (en + fr) / 3]
        assert [equity[key] for key in ("by speaker", "world, by speaker", "world, by language")] == pytest.approx(
            expected, abs=1e-3
        )

    assert outcome.out.startswith(f"Start from {max(means, key=means.get)}:") and "Georgian (pos)" in outcome.out
    assert {row["script"]: row["languages"] for row in tables["by-script"]} == {
        "Georgian": "Georgian",
        "Latin": "English, French",
    }
    assert {row["family"] for row in tables["by-family"]} == {"Germanic", "Romance", "Kartvelian"}
    assert tables["means"][2]["baseline"] == pytest.approx(100 / len(conllu.read(DEV)), abs=1e-3)
    page = (run / "report.html").read_text()
    assert all(
        text in page for text in ("not the XTREME score", "no score, for French, Georgian.", "speakers lacks Georgian")
    )
    assert "pos has no test file for wo_a" in outcome.err and "cost: about" in outcome.err


@pytest.fixture
def texts(tmp_path):
    """`Start` is planted in the vectors by the positions, and `Coin` is random."""
    (folder := tmp_path / "texts").mkdir()
    rng, marked = np.random.default_rng(0), []
    for one in conllu.read(SAMPLE / "train.conllu")[:150]:
        feats = [f"Coin={rng.integers(2)}|Start={place < 2}" for place in range(len(one))]
        marked.append(one.with_columns({"feats": feats, "lemma": [str(rng.integers(999)) for _ in feats]}))
    for name, letters in {"en_a": "q", "fr_a": "bc", "wo_a": "aeiothr", "ka_a": "aeiothrsnldbc", "mt_a": "ao"}.items():
        table = str.maketrans(letters, letters[1:] + letters[0])
        own = (one.with_columns({"form": [word.translate(table) for word in one.words]}) for one in marked)
        (folder / f"{name}-ud-test.conllu").write_text(conllu.to_text(own))
    (folder / "README.md").write_text("Notes")
    return folder


def test_typology_probes_and_ranks_and_its_shards_add_up(pretrained, texts, wals, tmp_path, cli):
    keys = {
        "model": pretrained,
        "texts": texts,
        "wals": wals,
        "features": "1a,9A",
        "morphology": "Start,Coin,Case",
        "target": "eng",
    }
    command = samples.command("study", "typology", run := tmp_path / "run", keys)
    assert "has not been probed yet" in cli(*command, "--shard=0/2").err
    assert "5 texts to read, 2 to do" in cli(*command).err
    tables, warnings = results(run)["tables"], " ".join(results(run)["warnings"])

    assert all(row["above the majority low"] > 10 for row in tables["probes-of-start"])
    assert all(row["above the majority low"] < 0 for row in tables["probes-of-coin"])
    assert tables["shared-dimensions-of-start"][0]["above chance"] == "yes"
    assert [row["texts"] for row in tables["probes-of-wals"]] == [4]
    assert all(
        text in warnings for text in ("no value of 1A for mt_a", "9A was not probed", "Case was not probed in en_a")
    )

    sources = {row["source"]: row for row in tables["sources-for-en-a"]}
    assert list(sources) == ["fr_a", "mt_a", "wo_a", "ka_a"]
    assert [row["WALS"] for row in sources.values()] == [0.1, None, 0.2, 0.3]
    (curves,) = glossax.similarity(pretrained, *(texts / f"{name}_a-ud-test.conllu" for name in ("en", "wo")))[
        str(pretrained)
    ].values()
    assert sources["wo_a"]["1 - CKA"] == pytest.approx(1 - np.mean(curves["cka"]), abs=1e-4)


def test_a_study_runs_as_a_slurm_array(pretrained, texts, tmp_path, cli, monkeypatch):
    """This `sbatch` runs its script for each task, at once."""
    script = 'echo "$@" > flags; cat > job; for n in 0 1; do SLURM_ARRAY_TASK_ID=$n sh job >&2 || exit; done; echo 7'
    (tmp_path / "sbatch").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    keys = {"model": pretrained, "texts": "texts", "morphology": "", "target": "en", "limit": 9}
    command = [*samples.command("study", "typology", "a $run's 100%", keys), "--executor=slurm"]
    assert "needs a partition" in cli(*command, status=2).err
    assert "as job 7, with 2 tasks" in cli(*command, "--workers=2", "--sbatch=partition=gpu,mem=9G").err
    flags = (tmp_path / "flags").read_text()
    assert "--partition=gpu --mem=9G --array=0-1" in flags and "100%%/" in flags and "mem-per-cpu" not in flags
    assert json.loads((tmp_path / "a $run's 100%/results.json").read_text())["finished"] == 5


def test_the_cost_of_the_frozen_recipe_counts_its_bilstms():
    keys = {"data.train": "train.conllu", "head.recipe": "frozen", "head.members": 2, "train.epochs": 10.0}
    run = Defaults().resolve("ud", keys | {"model": "none"})
    weights = 3 * 2 * 4 * 256 * (512 + 256)  # three layers, two directions and four gates
    least = 6 * weights * 1000 * 2 * 10
    assert least < cost.of_training(run, finding.blank_config(planning.filled(run)), text_bytes=6000) < 3 * least


def test_a_limit_samples_a_target_that_is_sorted_by_label(study, tmp_path):
    rows = [f"{label} number {number}\t{label}\n" for label in ("sea", "food") for number in range(50)]
    for name in ("train", "sorted"):
        (tmp_path / f"{name}.tsv").write_text("text\tlabel\n" + "".join(rows))
    keys = {"task": "classify", "model": "none", "data.train": tmp_path / "train.tsv", "limit": 20}
    keys |= {"targets.sorted.test": tmp_path / "sorted.tsv", "data.dev": None}
    study("transfer", tmp_path / "run", keys | dict.fromkeys(("train.steps", "train.learning_rate")))
    (predictions,) = tmp_path.glob("run/**/*-sorted.tsv")
    labels = [line.split("\t")[1] for line in predictions.read_text().splitlines()[1:]]
    assert len(labels) == 20 and 5 <= labels.count("sea") <= 15
