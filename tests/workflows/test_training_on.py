"""Training on from a model that has a head: the head is kept, and grows."""

import itertools
import json

import pytest

import glossax
from glossax.models import huggingface
from glossax.models.model import HeadInfo
from glossax.tasks.registry import find_task
from glossax.text import conllu
from glossax.workflows.settings import preset_values
from glossax.workflows.training import automatic
from tests import made_up
from tests.samples import SAMPLE, command, results

SENTENCES = ["the baker sees Tom in Port Ellen", "Ann iz at da harbour with 2 boats"]


def train_on(cli, preset, model, train, folder, keys=()):
    keys = {"model": model, "data.train": train, "data.max_length": 32, "train.batch_size": 8, **dict(keys)}
    preset = made_up.PRESET_OF.get(preset, preset)
    return cli(*command("finetune", preset, folder, keys | ({"segmenter.train": False} if preset == "ud" else {})))


def head_of(run):
    (head,) = huggingface.read_heads(run / "model").values()
    return head


@pytest.fixture
def batch(data, tmp_path):
    """Eight sentences that the model has not seen, with a new tag, relation, feature, lemma script and word."""
    first, *others = conllu.read(data["ud"]["dev"])[:8]
    new = {"form": "Geese", "upos": "BIRD", "deprel": "flock", "feats": "Wild=Yes", "lemma": "goose"}
    changed = first.with_columns({name: [value, *first.column(name)[1:]] for name, value in new.items()})
    (path := tmp_path / "batch.conllu").write_text(conllu.to_text([changed, changed, *others[1:]]))
    return path


def test_two_steps_on_eight_new_sentences_cost_under_a_point(trained, data, batch, cli, tmp_path):
    (test := tmp_path / "test.conllu").write_text(conllu.to_text(conllu.read(data["ud"]["dev"])[8:]))
    (before,) = json.loads(cli("evaluate", f"--model={trained('ud')}", f"--input={test}", "--json").out).values()
    train_on(cli, "ud", trained("ud"), batch, run := tmp_path / "run", {"train.steps": 2, "data.test": test})
    for metric, score in before.items():
        assert results(run)["test"][metric] > score - 1, metric

    earlier, grown = head_of(trained("ud")), head_of(run)
    assert grown.labels["tags"] == [*earlier.labels["tags"], "BIRD"]
    assert grown.labels["relations"] == [*earlier.labels["relations"], "flock"]
    assert grown.labels["root_only_relations"] == ["root"]
    assert len(grown.labels["lemma"]) == len(earlier.labels["lemma"]) + 1
    assert grown.tables["lexicon"]["feats"].keys() > earlier.tables["lexicon"]["feats"].keys()
    assert grown.tables["lexicon"]["feats"]["geese\tBIRD"] == {"Wild=Yes": 2}


@pytest.mark.parametrize(
    ("preset", "name", "text", "added"),
    [
        ("ud_lstm", None, None, {"tags": "BIRD", "words": "geese"}),
        ("ud_frozen", None, None, {"tags": "BIRD", "words": "geese"}),
        ("ner_lstm", "new.txt", "Æsa B-per\nsails O\nÆgir B-SHIP\n", {"tags": "I-SHIP", "letters": "Æ"}),
        ("classify", "new.csv", "text,label\nfine,Praise\nso so,doubt\n", {"classes": "doubt"}),
        ("normalize", "new.norm", "gr8\tgreat\nsea\tsea\n", {}),
    ],
)
def test_a_grown_head_starts_by_predicting_as_before(preset, name, text, added, trained, batch, cli, tmp_path):
    if name:
        (batch := tmp_path / name).write_text(text)
    still = {"train.steps": 1, "train.learning_rate": 0, "train.head_learning_rate": 0}
    train_on(cli, preset, trained(preset), batch, run := tmp_path / "run", still)
    after, before = (glossax.load(model).predict(SENTENCES) for model in (run, trained(preset)))
    if preset == "ud_frozen":
        # Its parser reads the tags' probabilities, of which a new tag takes a little. That may turn a close decision.
        pairs = zip(itertools.chain(*after), itertools.chain(*before), strict=True)
        assert sum(one != other for one, other in pairs) <= 1
    else:
        assert after == before
    for kind, label in added.items():
        assert label in set(head_of(run).labels[kind]) - set(head_of(trained(preset)).labels[kind])
    assert not {"B-per", "Praise"} & {label for labels in head_of(run).labels.values() for label in labels}


def test_the_initial_model_is_kept_if_training_on_only_harms_it(trained, data, batch, cli, tmp_path):
    harmful = {"train.steps": 2, "train.learning_rate": 0.1, "train.min_warmup_steps": 0, "data.dev": data["ud"]["dev"]}
    train_on(cli, "ud", trained("ud"), batch, tmp_path / "run", harmful)
    assert results(tmp_path / "run")["best_step"] == 0
    assert results(tmp_path / "run")["dev"]["las"] == pytest.approx(results(trained("ud"))["dev"]["las"])


def fitted(name, path, tokenizer, **options):
    task = find_task(name).but(options=options)
    examples = task.read(path)
    return task.but(labels=task.learn_labels(examples)).fit(examples, tokenizer), examples


def test_a_column_that_the_new_data_lacks_is_kept_only_within_a_language(data, tokenizer, tmp_path):
    earlier = fitted("ud", data["ud"]["train"], tokenizer, morphology=True)[0].info
    for path, is_same in ((SAMPLE / "dev.conllu", True), (made_up.in_georgian(SAMPLE / "dev.conllu", tmp_path), False)):
        task, examples = fitted("ud", path, tokenizer, morphology=True)
        assert "lemma" not in task.labels
        assert ("lemma" in task.grow(earlier, examples).labels) == is_same
        assert task.is_known_to(earlier, examples) == is_same


@pytest.mark.parametrize(
    ("name", "labels"), [("classify", {"classes": ["sport", "news"]}), ("ner", {"tags": ["O", "S-PER", "B-PER"]})]
)
def test_a_head_for_other_classes_or_another_scheme_starts_afresh(name, labels, data, tokenizer):
    task, examples = fitted(name, data[name]["dev"], tokenizer)
    assert task.grow(HeadInfo(task=name, labels=labels), examples) is None


def test_a_trained_model_gets_no_floor_under_its_steps():
    assert automatic.length(preset_values("ud_plain"), steps_per_epoch=1, trains_on=True) == {"train.epochs": 10}
