"""Examples on both sides of a split: glossax makes none, and says when the user's files have them."""

import json
import random
import unicodedata

import pytest

import glossax
from glossax.text import conllu
from glossax.text.corpus import documents, tokenizing
from glossax.workflows import settings
from glossax.workflows.training import datasets, splits, texts
from glossax.workflows.training.run import data_paths
from tests.samples import SAMPLE, finetune_command, metrics, pretrain_command, results
from tests.text.test_corpus import sequences


def load(preset, path, keys=()):
    config = glossax.config(preset)
    config.update_from_flattened_dict({"data.train": str(path), **dict(keys)})
    run = settings.read_settings(config, "finetune")
    (declared,) = datasets.declare(run)
    return datasets.load(declared, data_paths(run.values, {"data": declared.reader.suffixes}), run)


def reviews(path, lines):
    path.write_text("text\tlabel\n" + "".join(f"{text}\t{'ab'[n % 2]}\n" for n, text in enumerate(lines)))
    return path


@pytest.mark.parametrize(
    ("count", "keys", "held_out"),
    [(19, {}, 0), (99, {}, 0), (100, {}, 10), (300, {"data.dev": "none"}, 0), (20, {"data.dev_share": 0.25}, 5)],
)
def test_how_much_is_held_out(count, keys, held_out, tmp_path):
    data = load("classify", reviews(tmp_path / "a.tsv", [f"text {n}" for n in range(count)]), keys)
    assert (len(data.train), len(datasets.joined(data.dev))) == (count - held_out, held_out)


def test_copies_of_a_text_stay_on_one_side(tmp_path):
    spellings = ["café {}", "CAFÉ  {}", unicodedata.normalize("NFD", "café {}")]
    path = reviews(tmp_path / "a.tsv", [spelling.format(n) for spelling in spellings for n in range(60)])
    data = load("classify", path, {"data.folds": 3, "data.fold": 1})
    parts = [data.train, datasets.joined(data.dev), datasets.joined(data.test)]
    numbers = [{row.texts[0].split()[1] for row in part} for part in parts]
    assert [len(part) for part in parts] == [108, 12, 60]
    assert [len(own) for own in numbers] == [36, 4, 20]


def test_questions_on_one_context_stay_on_one_side(tmp_path):
    answers = [{"text": "Tom", "answer_start": 0}]
    questions = [
        {"id": f"{n}-{m}", "question": f"Who {m} ?", "context": f"Tom has {n} boats", "answers": answers}
        for n in range(40)
        for m in range(5)
    ]
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, questions)))
    data = load("qa", path)
    assert len(dev := datasets.joined(data.dev)) == 20
    assert {one.context for one in dev}.isdisjoint(one.context for one in data.train)


@pytest.mark.parametrize("seed", range(20))
def test_a_split_loses_nothing_and_parts_no_group(seed):
    rng = random.Random(seed)
    groups = [int(rng.paretovariate(0.5)) for _ in range(rng.randint(50, 300))]
    examples = list(range(len(groups)))
    folds = [splits.take_fold(examples, groups, 3, fold) for fold in range(3)]
    for rest, taken in (splits.hold_out(examples, groups, 0.1), *folds):
        assert sorted(rest + taken) == examples
        assert {groups[n] for n in rest}.isdisjoint(groups[n] for n in taken)
    assert sorted(n for _, taken in folds for n in taken) == examples
    assert 0 < len(splits.hold_out(examples, groups, 0.1)[1]) <= len(examples) / 5


def test_shared_sentences_are_counted_and_the_others_scored_apart(pretrained, cli, tmp_path):
    train, dev = (conllu.read(SAMPLE / f"{split}.conllu") for split in ("train", "dev"))
    (test := tmp_path / "test.conllu").write_text(conllu.to_text(train[:30] + dev[:10]))
    (new := tmp_path / "new.conllu").write_text(conllu.to_text(dev[:10]))
    run = tmp_path / "run"
    said = cli(*finetune_command(pretrained, run, {"data.test": test}))

    warning = f"{test}: 30 of its 40 examples are also in the training data"
    (expected,) = json.loads(cli("evaluate", f"--model={run}", f"--input={new}", "--json").out).values()
    assert warning in said.err
    assert results(run)["test_shared"] == {str(test): 30}
    assert results(run)["test_unseen"] == pytest.approx(expected)
    assert "dev_unseen" not in results(run)
    assert f"test_unseen: upos {expected['upos']:.2f}" in said.out
    page = (run / "report.html").read_text()
    assert warning in page
    assert "test, unseen part" in page


def test_a_folder_given_for_training_does_not_bring_in_the_test_file(tmp_path):
    train, test = (reviews(tmp_path / f"{name}.tsv", [f"{name} {n}" for n in range(4)]) for name in ("a", "b"))
    assert len(load("classify", tmp_path, {"data.test": str(test)}).train) == 4
    assert len(load("classify", f"{train},{test}", {"data.test": str(test)}).train) == 8


def test_evaluate_knows_what_a_run_trained_on_and_its_export_does_not(finetuned, cli, tmp_path):
    train, dev = (conllu.read(SAMPLE / f"{split}.conllu") for split in ("train", "dev"))
    (test := tmp_path / "test.conllu").write_text(conllu.to_text(train[:30] + dev[:10]))
    (new := tmp_path / "new.conllu").write_text(conllu.to_text(dev[:10]))
    cli("export", f"--model={finetuned}", f"--output={tmp_path / 'export'}")
    said = cli("evaluate", f"--model={tmp_path / 'export'}", f"--input={test},{new}", "--json")
    usual, unseen = json.loads(said.out).values()
    assert "training data" not in said.err
    assert list(usual) == list(unseen)
    assert not list((finetuned / "model").glob("*fingerprints*"))

    said = cli("evaluate", f"--model={finetuned}", f"--input={test},{new}", "--json")
    added = {"shared_examples": 30} | {f"unseen_{metric}": value for metric, value in unseen.items()}
    assert json.loads(said.out) == {str(test): pytest.approx(usual | added), str(new): pytest.approx(unseen)}
    for source in (finetuned / "model", f"{finetuned}@60"):
        said = cli("evaluate", f"--model={source}", f"--input={test}")
        assert f"{test}: 30 of its 40 examples are also in the training data" in said.err
        assert f"{test}, unseen part: upos" in said.out


def test_a_target_of_a_study_is_scored_without_its_training_examples_too(pretrained, study, tmp_path):
    train, dev = (conllu.read(SAMPLE / f"{split}.conllu") for split in ("train", "dev"))
    (mixed := tmp_path / "mixed.conllu").write_text(conllu.to_text(dev[:10] + train[:50]))
    (new := tmp_path / "new.conllu").write_text(conllu.to_text(dev[:10]))
    keys = {"model": pretrained, "task": "pos", "train.steps": 10, "limit": 40}
    study("transfer", folder := tmp_path / "study", keys | {"targets.mixed.test": mixed, "targets.new.test": new})

    (cell,), warnings = results(folder)["cells"], results(folder)["warnings"]
    assert cell["targets_unseen"] == {"mixed": pytest.approx(cell["targets"]["new"])}
    assert any(text.startswith(f"{mixed}: 30 of its 40 examples are also") for text in warnings)
    assert "mixed, unseen part" in (folder / "report.html").read_text()


def load_texts(tokenizer, keys):
    config = glossax.config("tiny")
    config.update_from_flattened_dict({"data.max_length": 32} | keys)
    return texts.Texts(settings.read_settings(config, "pretrain")).load(tokenizer)


def test_the_licence_in_a_corpus_folder_is_not_trained_on(tokenizer, tmp_path):
    (tmp_path / "text.txt").write_bytes((SAMPLE / "raw.txt").read_bytes())
    (tmp_path / "LICENSE").write_text("Permission is granted to copy this text.")
    whole, alone = (load_texts(tokenizer, {"data.train": str(path)}) for path in (tmp_path, SAMPLE / "raw.txt"))
    assert whole.fingerprints() | whole.withheld == alone.fingerprints() | alone.withheld


@pytest.fixture
def scrapes(tmp_path, monkeypatch):
    """Two files with the same 200 paragraphs, in other orders and with other spacing, and those paragraphs."""
    monkeypatch.setattr(tokenizing, "SHARD_CHARACTERS", 2000)
    monkeypatch.setattr("loky.cpu_count", lambda: 1)
    lines = [" ".join(["the", "of", "in", "to"][n >> shift & 3] for shift in (0, 2, 4, 6)) for n in range(200)]
    (tmp_path / "a.txt").write_text("\n\n".join(lines * 2))
    (tmp_path / "b.txt").write_text("\n\n".join(reversed(lines)).replace(" ", "  "))
    return f"{tmp_path}/a.txt,{tmp_path}/b.txt", set(lines)


@pytest.mark.parametrize("keys", [{}, {"data.exponent": 0.5}])
def test_pretraining_holds_out_every_copy_of_a_paragraph(keys, scrapes, tokenizer):
    loaded = load_texts(tokenizer, {"data.train": scrapes[0]} | keys)
    train, dev = (
        {line for corpus in side.values() for line in sequences(corpus, tokenizer)}
        for side in (loaded.train, loaded.held_out)
    )
    assert len(dev) >= 15
    assert train == scrapes[1] - dev


def test_a_folder_given_for_pretraining_does_not_bring_in_the_dev_file(tokenizer, tmp_path):
    (tmp_path / "a.txt").write_text("the boat")
    (dev := tmp_path / "b.txt").write_text("the net")
    for source, expected in ((tmp_path, ["the boat"]), (f"{tmp_path}/a.txt,{dev}", ["the boat", "the net"])):
        loaded = load_texts(tokenizer, {"data.train": str(source), "data.dev": str(dev)})
        assert sorted(sequences(loaded.train["data.train"], tokenizer)) == expected


def test_a_sample_of_the_text_has_the_same_held_out_part_under_every_seed(scrapes, tokenizer):
    keys = {"data.train": scrapes[0], "data.max_bytes": 2000}
    first, second = (load_texts(tokenizer, keys | {"seed": seed}).held_out["data.train"] for seed in (1, 2))
    assert sequences(first, tokenizer) == sequences(second, tokenizer)


@pytest.mark.parametrize("split", ["dev", "test"])
def test_the_training_text_is_not_read_again_on_resuming(split, scrapes, tokenizer, tmp_path, monkeypatch):
    (other := tmp_path / "other.txt").write_text("\n".join([*scrapes[1], "a boat"]))
    keys = {"data.train": scrapes[0], f"data.{split}": str(other)}
    first = load_texts(tokenizer, keys)

    read = documents.read_paragraphs
    monkeypatch.setattr(documents, "read_paragraphs", lambda paths, field: paths == [other] and read(paths, field))
    monkeypatch.delattr(tokenizing.Tokenizing, "_gather")
    held_out = sum(len(sequences(corpus, tokenizer)) for corpus in first.held_out.values())
    assert load_texts(tokenizer, keys).shared[split].files == {str(other): (200 - held_out, 201)}


@pytest.mark.slow
def test_pretraining_counts_shared_paragraphs_and_scores_the_others_apart(cli, tmp_path):
    lines = list(dict.fromkeys(filter(None, (SAMPLE / "raw.txt").read_text().splitlines())))
    (train := tmp_path / "train.txt").write_text("\n".join(lines[:100]))
    (dev := tmp_path / "dev.txt").write_text("\n".join([*map(str.upper, lines[:30]), *lines[100:110]]))
    (new := tmp_path / "new.txt").write_text("\n".join(lines[100:110]))
    keys = {"data.train": train, "data.dev": dev, "data.test": new, "train.steps": 2}
    said = cli(*pretrain_command(run := tmp_path / "run", keys))

    warning, found = f"{dev}: 30 of its 40 paragraphs are also in the training data", results(run)
    assert warning in said.err
    assert found["dev_shared"] == {str(dev): 30}
    assert found["dev_unseen"] == found["test"] != found["dev"]
    assert "test_unseen" not in found
    assert f"dev_unseen: loss {found['test']['loss']:.4f}" in said.out
    page = (run / "report.html").read_text()
    assert warning in page
    assert "dev, unseen part" in page

    said = cli("evaluate", f"--model={run}", f"--input={dev},{new}", "--json")
    mixed, clean = json.loads(said.out).values()
    assert warning in said.err
    assert (mixed["shared_examples"], mixed["unseen_loss"]) == (30, clean["loss"])


def test_a_few_held_out_rows_do_not_choose_the_model(pretrained, cli, tmp_path):
    (train := tmp_path / "train.txt").write_text((SAMPLE / "raw.txt").read_text()[:2000])
    keys = {"data.train": train, "data.dev": None, "tokenizer": pretrained, "train.learning_rate": 0.3}
    keys |= {"train.steps": 4, "train.eval_every": 1}
    said = cli(*pretrain_command(run := tmp_path / "run", keys))
    losses = [line["dev"]["loss"] for line in metrics(run)]
    assert "too little to choose a model by" in said.err
    assert min(losses) < losses[-1] == pytest.approx(results(run)["dev"]["loss"])
    assert results(run)["best_step"] == 4
