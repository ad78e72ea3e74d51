"""Examples on both sides of a split: glossax makes none, and says when the user's files have them."""

import json
import random
import unicodedata

import pytest

import glossax
from glossax.text import conllu
from glossax.workflows import datasets, settings, splits
from glossax.workflows.run import data_paths
from tests.samples import SAMPLE, finetune_command, results


def load(preset, path, keys=()):
    config = glossax.config(preset)
    config.update_from_flattened_dict({"data.train": str(path), **dict(keys)})
    run = settings.read_settings(config, "finetune")
    (declared,) = datasets.declare(run)
    return datasets.load(declared, data_paths(run.values, {"data": declared.reader.suffixes}), run)


def reviews(path, texts):
    path.write_text("text\tlabel\n" + "".join(f"{text}\t{'ab'[n % 2]}\n" for n, text in enumerate(texts)))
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
