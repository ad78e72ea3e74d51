"""Each kind of study, on the sample and on made-up languages that are further and further from it."""

import json

import numpy as np
import pytest
from scipy import stats

from glossax.studies.cells import measures
from glossax.text import conllu
from glossax.workflows import model_sources
from tests import made_up
from tests.samples import SAMPLE, metrics, results

DEV = SAMPLE / "dev.conllu"


def respelled(path, letters, is_foreign=lambda sentence, word: True):
    table, sentences = str.maketrans(letters, letters[1:] + letters[0]), []
    for number, sentence in enumerate(conllu.read(DEV)):
        marks = [is_foreign(number, index) for index in range(len(sentence))]
        forms = [word.translate(table) if mark else word for word, mark in zip(sentence.words, marks, strict=True)]
        sentences.append(sentence.with_columns({"form": forms, "misc": ["Lang=xx" if m else "Lang=en" for m in marks]}))
    path.write_text(conllu.to_text(sentences))
    return path


def test_random_init_and_transfer(pretrained, study, tmp_path, cli):
    files = [respelled(tmp_path / f"{name}_x-ud-test.conllu", name) for name in ("bc", "ao", "eth")]
    files += [respelled(tmp_path / "en_mixed-ud-test.conllu", "aeiot", lambda number, word: word < number % 4)]
    keys = {"model": pretrained, "data.language": "en", "data.parallel": DEV, "layers": "2", "keep_weights": True}
    study("random_init", run := tmp_path / "run", keys | {"data.test": ",".join(map(str, files))})
    tables, (reference, redrawn) = results(run)["tables"], results(run)["cells"]

    before, after = (
        model_sources.find_model(str(s)).load() for s in (pretrained, run / "cells" / f"{redrawn['name']}@0")
    )
    for name in ("embeddings", "layer_1"):
        np.testing.assert_equal(before.params["encoder"][name], after.params["encoder"][name])
    assert not after.params["encoder"]["layer_2"]["mlp_in"]["bias"].any()

    model, languages = run / "cells" / reference["name"], ["bc_x", "ao_x", "eth_x"]
    evaluated = json.loads(cli("evaluate", f"--model={model}", f"--input={files[0]}", "--json").out)
    assert reference["targets"]["bc_x"] == evaluated[str(files[0])]
    for stage, source in (("before", pretrained), ("after", model)):
        cka = json.loads(
            cli("similarity", f"--model={source}", f"--source={DEV}", f"--target={files[1]}", "--json").out
        )
        assert reference[f"similarity_{stage}"]["ao_x"]["cka"] == pytest.approx(cka[str(files[1])])

    changes = {row["kind"]: row["layers 2"] for row in tables["change-in-las"]}
    (finding,) = results(run)["findings"]
    assert finding.startswith(f"Starting layers 2 afresh changes las by {changes['same language']:+.2f} [")
    change = {name: redrawn["targets"][name]["las"] - scores["las"] for name, scores in reference["targets"].items()}
    assert changes == pytest.approx(
        {
            "same language": redrawn["dev"]["las"] - reference["dev"]["las"],
            "cross-domain": change["en_mixed"],
            "cross-language": np.mean([change[name] for name in languages]),
        },
        abs=1e-4,
    )

    gaps = [reference["dev"]["las"] - reference["targets"][name]["las"] for name in languages]
    assert [row["gap"] for row in tables["gaps-from-sample"][:3]] == pytest.approx(gaps, abs=1e-4)
    means = [np.mean(reference["similarity_after"][name]["cka"]) for name in languages]
    assert tables["correlation-from-sample"][1]["overall"] == -stats.spearmanr(means, gaps).statistic == 1

    pure, *_, mixed = buckets = tables["upos-on-en-mixed-by-code-mixing"]
    assert (pure["words not in en"], pure["sentences"], sum(row["sentences"] for row in buckets)) == ("0%", 10, 40)
    assert pure["sample"] > mixed["sample"]


@pytest.mark.parametrize(
    ("key", "values", "count"),
    [("drop_layers", "none,2", 2), ("transliteration", "none,georgian", 2), ("train.warmup", "0.1,0.2", 1)],
)
def test_similarity_before_fine_tuning_is_that_of_each_cells_own_start(
    key, values, count, pretrained, study, tmp_path, cli
):
    target = made_up.in_georgian(DEV, tmp_path)
    keys = {"model": pretrained, "task": "pos", "train.steps": 10, "data.parallel": DEV, "targets.ka.test": target}
    study("transfer", run := tmp_path / "run", keys | {f"vary.{key}": values, "keep_weights": True})
    for cell in results(run)["cells"]:
        start = f"--model={run / 'cells' / cell['name']}@0"
        (cka,) = json.loads(cli("similarity", start, f"--source={DEV}", f"--target={target}", "--json").out).values()
        assert cell["similarity_before"]["ka"]["cka"] == pytest.approx(cka)
    assert len(list(run.glob("measures/before-*"))) == count


def test_a_new_target_is_scored_even_if_the_weights_are_gone(pretrained, data, study, tmp_path, monkeypatch):
    keys = {"model": pretrained, "task": "pos", "train.steps": 10, "targets.first.test": DEV, "limit": 7}
    study("transfer", tmp_path, keys)
    (run,) = tmp_path.glob("cells/pos-*")
    scores = (run / "results.json").stat().st_mtime_ns, results(tmp_path)["cells"][0]["targets"]["first"]
    again, take = run.with_suffix(".again"), measures.take
    own = [again / "notes.txt", again / "predictions" / "dev-notes.txt"]

    def while_the_user_adds_files(*arguments):
        for path in own:
            path.write_text("mine")
        take(*arguments)

    monkeypatch.setattr(measures, "take", while_the_user_adds_files)
    assert "training again" in study("transfer", tmp_path, keys | {"targets.second.test": data["ud"]["dev"]}).err
    assert {path for path in again.rglob("*") if path.is_file()} == {*own, again / "config.json"}
    assert ((run / "results.json").stat().st_mtime_ns, results(tmp_path)["cells"][0]["targets"]["second"]) == scores
    assert sorted(len(conllu.read(path)) for path in (run / "predictions").iterdir()) == [7, 7, 40]
    assert not list(tmp_path.rglob("*.safetensors"))


def test_checkpoints_of_a_cell_that_pretrains(study, tmp_path):
    keys = {"pretrain.preset": "tiny", "pretrain.data.train": SAMPLE / "raw.txt", "pretrain.data.dev": DEV}
    keys |= {"pretrain.data.max_length": 32, "pretrain.vocab.size": 400, "pretrain.train.batch_size": 8}
    keys |= {"pretrain.train.steps": 60, "steps": "0,30", "task": "pos", "train.steps": 10, "keep_weights": True}
    study("checkpoints", tmp_path, keys)
    pretraining, _, later = (tmp_path / "cells" / cell["name"] for cell in results(tmp_path)["cells"])
    expected = [
        results(pretraining)["dev_at_start"],
        *(line["dev"] for line in metrics(pretraining) if line["step"] == 30),
    ]
    perplexities = [row["perplexity"] for row in results(tmp_path)["tables"]["perplexity"]]
    assert perplexities == pytest.approx([scores["perplexity"] for scores in expected])
    np.testing.assert_equal(
        *(model_sources.find_model(s).load().params["encoder"] for s in (f"{pretraining}@30", f"{later}@0"))
    )

    study("checkpoints", tmp_path, keys | {"held_out": DEV})
    assert [row["perplexity"] for row in results(tmp_path)["tables"]["perplexity"]] == pytest.approx(
        perplexities, rel=1e-4
    )


def test_checkpoints_of_an_earlier_run_take_the_perplexity_that_it_logged(
    pretrained, study, tmp_path, cli, monkeypatch
):
    monkeypatch.chdir(pretrained.parent)
    study("checkpoints", tmp_path, {"model": pretrained.name, "task": "pos", "train.steps": 10})
    monkeypatch.chdir(tmp_path)
    cli("report", "--workdir=.")
    found = {row["step"]: row["perplexity"] for row in results(tmp_path)["tables"]["perplexity"]}
    logged = {0: results(pretrained)["dev_at_start"], 60: metrics(pretrained)[-1]["dev"]}
    assert found == pytest.approx({step: scores["perplexity"] for step, scores in logged.items()})


def test_a_probe_of_a_tagger_finds_its_tags_and_not_the_controls(finetuned, study, tmp_path):
    study("probe", tmp_path, {"model": finetuned, "layers": "2", "keep_weights": True})
    (row,) = results(tmp_path)["tables"]["probes"]
    assert row["probe"] > results(finetuned)["dev"]["upos"] - 3
    assert row["selectivity"] == pytest.approx(row["probe"] - row["control"], abs=1e-4)
    assert row["selectivity low"] > 10
    (finding,) = results(tmp_path)["findings"]
    assert f"hidden state 2. Its dev UPOS is {row['probe']:.2f}" in finding

    run = tmp_path / "cells" / results(tmp_path)["cells"][0]["name"]
    np.testing.assert_equal(
        *(model_sources.find_model(str(source)).load().params["encoder"] for source in (finetuned, run))
    )


def test_with_one_source_its_models_stand_side_by_side(pretrained, study, tmp_path):
    models = [f"{pretrained}@0", str(pretrained)]
    keys = {"model": ",".join(models), "task": "pos", "train.steps": 10, "targets.other.test": DEV}
    study("transfer", tmp_path, keys)
    first, second = (cell["targets"]["other"]["upos"] for cell in results(tmp_path)["cells"])
    (scores,), (change,) = (results(tmp_path)["tables"][name] for name in ("zero-shot-upos", "difference-in-upos"))
    assert [scores[model] for model in models] == pytest.approx([first, second], abs=1e-4)
    assert change[models[1]] == pytest.approx(second - first, abs=1e-4)
