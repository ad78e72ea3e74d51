"""`adapt` and `transfer` with translations. The other language is English with each word spelled backwards."""

import json

import pytest

import glossax
from glossax.tasks.registry import find_task
from glossax.text import conllu
from glossax.workflows.translations.aligners import Aligner
from glossax.workflows.translations.translating import Translation
from tests.samples import SAMPLE, command, results

pytestmark = pytest.mark.usefixtures("narrow_heads")

TRAIN, DEV = SAMPLE / "train.conllu", SAMPLE / "dev.conllu"


def backwards(word):
    return word.lower()[::-1]


@pytest.fixture
def files(tmp_path):
    train, dev = (
        [one.with_columns({"form": list(map(backwards, one.words))}) for one in conllu.read(path)]
        for path in (TRAIN, DEV)
    )
    words = {word.lower() for path in (TRAIN, DEV) for one in conllu.read(path) for word in one.words}
    contents = {
        "train.txt": "".join(" ".join(one.words) + "\n" for one in train),
        "english.txt": "".join(" ".join(one.words) + "\n" for one in conllu.read(TRAIN)),
        "test.conllu": conllu.to_text(dev),
        "few.conllu": conllu.to_text(train[:20]),
        "lexicon.tsv": "".join(f"{word}\t{backwards(word)}\n" for word in sorted(words)),
    }
    for name, text in contents.items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.fixture
def keys(pretrained, files):
    keys = {"model": pretrained, "task": "pos", "data.max_length": 32, "train.batch_size": 8, "train.steps": 120}
    keys |= {"train.learning_rate": 2e-3, "pretrain.train.steps": 1, "data.test": files / "test.conllu"}
    return keys | {"translations.source": TRAIN, "translations.target": files / "train.txt"}


def test_with_no_annotation_it_learns_from_a_source_that_it_annotates(keys, files, cli):
    keys |= {"translations.source": files / "english.txt", "translations.train": TRAIN}
    adapt = command("adapt", "adapt", run := files / "run", keys)
    assert "train a model on translations.train" in cli(*adapt, "--dry_run").out and not run.exists()
    assert "There is no gold dev score" in cli(*adapt).err
    assert results(run)["test"]["upos"] > 65
    assert "There is no gold dev score" in (run / "report.html").read_text()
    assert "has already finished" in cli(*adapt).err
    (files / "train.txt").write_text((files / "train.txt").read_text().upper())
    assert "translations.target" in cli(*adapt, status=2).err


def test_a_few_gold_sentences_train_and_choose(keys, files, cli, monkeypatch):
    def stop(self):
        assert self._has_gold_dev
        raise KeyboardInterrupt

    monkeypatch.setattr("glossax.studies.adapt.search._Search.finish", stop)
    cli(*command("adapt", "adapt", files / "run", keys | {"data.train": files / "few.conllu"}), status=130)
    gold, dev, train = (
        {tuple(one.words) for one in conllu.read(files / name)}
        for name in ("few.conllu", "run/translations/held-out.conllu", "run/translations/projected.conllu")
    )
    assert (len(dev), gold - train, len(train) > 200) == (6, dev, True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"translations.target": None}, "give both translations.source and translations.target"),
        ({"translations.source": SAMPLE / "raw.txt"}, "is not annotated; give translations.model"),
        ({"translations.source": DEV}, "40 sentences and 320"),
        ({"task": "qa"}, "the task is qa"),
    ],
)
def test_mistakes_are_found_before_anything_is_written(changes, message, keys, files, cli):
    assert message in cli(*command("adapt", "adapt", files / "run", keys | changes), status=2).err
    assert not (files / "run").exists()


def test_translate_train_and_translate_test_beat_zero_shot(pretrained, study, files):
    keys = {
        "model": pretrained,
        "train.steps": 120,
        "train.learning_rate": 2e-3,
        "targets.xx.test": files / "test.conllu",
    }
    keys |= {"targets.xx.translated_train": files / "train.txt", "targets.xx.lexicon": files / "lexicon.tsv"}
    study("transfer", run := files / "run", keys)
    english, translated = (cell["targets"] for cell in results(run)["cells"])
    assert (list(english), list(translated)) == (["xx", "xx, translate-test"], ["xx"])
    assert min(english["xx, translate-test"]["upos"], translated["xx"]["upos"]) > english["xx"]["upos"] + 20


def test_classes_and_entities_carry_over_and_back(files):
    (origin := files / "reviews.tsv").write_text("text\tlabel\nThe boat, unknown.\tsea\nThe bread\tfood\n")
    (path := files / "reviews.txt").write_text("Le bateau\nLe pain\n")
    task = find_task("classify")
    examples = task.read(origin)
    rows = list(map(json.loads, Translation.from_file(task, origin, examples, path).annotated(Aligner())))
    assert rows == [{"text": "Le bateau", "label": "sea"}, {"text": "Le pain", "label": "food"}]
    assert Translation.by_lexicon(task, examples, files / "lexicon.tsv", False).others[0].texts == [
        "Eht taob, unknown."
    ]
    with pytest.raises(glossax.UserError, match=r"has 2 rows of 1 text, but .* has 1 row"):
        Translation.from_file(task, origin, examples[:1], path)

    (origin := files / "entities.txt").write_text("Eht O\ntaob B-SHIP\n")
    task = find_task("ner")
    both = Translation.by_lexicon(task, gold := task.read(origin), files / "lexicon.tsv", True)
    assert list(both.inputs()[0].words) == ["The", "boat"]
    assert task.score(gold, both.carried_back(gold, Aligner()))["f1"] == 100
