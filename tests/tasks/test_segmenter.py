import json
import random
import unicodedata

import hypothesis
import pytest
from hypothesis import strategies

import glossax
from glossax.cli import main
from glossax.tasks.segment import edits
from glossax.text import conllu
from glossax.text.splitting import Token
from glossax.workflows import model_sources
from tests import bucket, made_up
from tests.samples import INPUTS, SAMPLE, command, finetune_command, results

pytestmark = pytest.mark.slow

STEMS = "山川海船港雨風朝夜魚網島橋塩石"


def unspaced(rng):
    """A made-up language. A word is one to three stems and an ending, and a verb may have the clitic 們, for 我 們."""
    tokens = []
    for _ in range(rng.randint(2, 6)):
        word = "".join(rng.choices(STEMS, k=rng.randint(1, 3))) + rng.choice("のを")
        tokens.append(Token(f"{word}們", [word, "我們"], False) if rng.random() < 0.3 else Token(word, [word], False))
    sentence = conllu.Sentence.from_tokens([*tokens, Token("。", ["。"], False)], path="", line_number=1)
    return sentence.with_columns({"upos": ["PRON" if word == "我們" else "X" for word in sentence.words]})


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("unspaced"), random.Random(0)
    for split, count in {"train": 150, "dev": 20, "test": 30}.items():
        english = conllu.read(SAMPLE / "train.conllu")[:100] if split == "train" else []
        (folder / f"{split}.conllu").write_text(conllu.to_text([*english, *(unspaced(rng) for _ in range(count))]))
    return {f"data.{split}": folder / f"{split}.conllu" for split in ("train", "dev", "test")}


@pytest.fixture(scope="module")
def tagger(pretrained, files):
    run = pretrained.parent / "with_segmenter"
    assert (
        main(finetune_command(pretrained, run, files | {"segmenter.train": None, "segmenter.steps": 120}, "pos")) == 0
    )
    return run


@pytest.fixture(scope="module")
def model(tagger):
    return glossax.load(tagger)


def test_it_finds_words_with_no_spaces_and_clitics_in_forms_that_it_has_never_seen(tagger, files):
    known = {token.form for sentence in conllu.read(files["data.train"]) for token in sentence.tokens}
    multiword = [token for one in conllu.read(files["data.test"]) for token in one.tokens if len(token.words) > 1]
    assert sum(token.form not in known for token in multiword) > len(multiword) / 2
    (scores,) = glossax.evaluate(tagger, files["data.test"], raw=True).values()
    assert min(scores["words"], scores["sentences"]) > 98
    assert results(tagger / "segmenter")["dev"]["words"] > 98


@hypothesis.given(
    strategies.text(
        strategies.sampled_from(f"{STEMS[:3]}の們。 \t\n\u00a0.„“Aeé\u0301\u200d😀İ가\u1100\u1161-"), max_size=600
    )
)
def test_no_character_is_lost_or_changed_and_offsets_lead_back(model, text):
    document = model(text)
    tokens = [(form, words[0]) for sentence in document.sentences for form, words in sentence.tokens]
    assert "".join(form for form, _ in tokens) == "".join(text.split())
    assert all("".join(text[word.start : word.end].split()) == form for form, word in tokens)
    assert all(text[one.start : one.end] == one.text for one in document.sentences)


def test_decomposed_text_is_split_as_composed_text_is(model):
    text = "The café is naïve. 海の港を們。The 한국 boat left."
    composed, decomposed = (model(unicodedata.normalize(form, text)).words for form in ("NFC", "NFD"))
    assert [unicodedata.normalize("NFC", word.form) for word in decomposed] == [word.form for word in composed]


@pytest.mark.parametrize(("name", "count"), [("13a", 2), ("13b", 2), ("13c", 1)])
def test_what_training_never_showed_is_left_to_the_rules(name, count, model):
    (path,) = INPUTS.glob(f"layouts/{name}*")
    assert len(model(path.read_text()).sentences) == count
    assert "https://a.org/b?c=d" in [word.form for word in model("We saw https://a.org/b?c=d today.").words]


def test_any_model_borrows_it_and_an_export_keeps_it(tagger, trained, cli, tmp_path):
    (text := tmp_path / "text.txt").write_text("海の港を們。山の。")
    found = cli("predict", f"--model={trained('ner')}", f"--input={text}", f"--segmenter={tagger}").out
    assert [line.split("\t")[0] for line in found.splitlines()] == ["海の", "港を們", "。", "", "山の", "。", ""]

    glossax.export(trained("ud"), tmp_path / "export", segmenter=tagger / "segmenter")
    assert [word.form for word in glossax.load(tmp_path / "export")("港を們。").words] == ["港を", "我們", "。"]
    assert "in the segmenter" in (tmp_path / "export/README.md").read_text()


def test_a_segmenter_alone_writes_conllu(tagger, cli, tmp_path):
    (text := tmp_path / "text.txt").write_text("海の港を們。山の。")
    cli("predict", f"--model={tagger / 'segmenter'}", f"--input={text}", f"--output={tmp_path / 'split.conllu'}")
    assert [one.words for one in conllu.read(tmp_path / "split.conllu")] == [
        ["海の", "港を", "我們", "。"],
        ["山の", "。"],
    ]


def test_training_on_keeps_it(tagger, files, cli, tmp_path):
    said = cli(*finetune_command(tagger, tmp_path, files | {"segmenter.train": None, "train.steps": 2}, "pos")).err
    assert "keeping that of the model" in said
    stored = [json.loads((run / "model/glossax.json").read_text())["segmenter"] for run in (tagger, tmp_path)]
    assert stored[0] == stored[1] is not None


def test_the_rules_stay_where_they_do_better(pretrained, cli, tmp_path):
    keys = {"segmenter.train": None, "segmenter.steps": 1, "train.steps": 2}
    assert "rules do better" in cli(*finetune_command(pretrained, tmp_path / "dev", keys, "pos")).err
    said = cli(*finetune_command(pretrained, tmp_path / "none", keys | {"data.dev": "none"}, "pos")).err
    assert "no dev data and rules find" in said
    assert not any(json.loads(path.read_text())["segmenter"] for path in tmp_path.glob("*/model/glossax.json"))


def test_a_run_in_a_bucket_trains_one(pretrained, cli, tmp_path, monkeypatch):
    bucket.install(tmp_path, monkeypatch)
    (train := tmp_path / "train.conllu").write_text(made_up.UNSPACED)
    keys = {"data.train": train, "data.dev": "none", "train.steps": 2, "segmenter.train": None, "segmenter.steps": 2}
    cli(*finetune_command(pretrained, "bucket://b/run", keys, "pos"))
    stored, own = (model_sources.find_model(f"bucket://b/run{part}").segmenter() for part in ("", "/segmenter"))
    assert stored.info.tables["tokens"] == sorted(["渡船", "走了", "老水手", "来"])
    assert stored.params["cuts"]["kernel"].tolist() == own.params["cuts"]["kernel"].tolist()


def test_it_stores_nothing_private(cli, tmp_path):
    secret = [Token("ann@sea.org", ["ann@sea.org"]), Token("0123456", ["01234", "56"]), Token("rain", ["rain"])]
    (train := tmp_path / "train.conllu").write_text(
        conllu.to_text([conllu.Sentence.from_tokens(secret, path="", line_number=1)] * 3)
    )
    cli(*command("finetune", "segment", tmp_path / "run", {"data.train": train, "train.steps": 1}))
    stored = json.dumps(json.loads((tmp_path / "run/model/glossax.json").read_text())["heads"])
    assert ("rain" in stored, "sea" in stored, "1234" in stored) == (True, False, False)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("form", "words"),
    [
        ("du", "de le"),
        ("للبيت", "ل البيت"),
        ("مدرسته", "مدرسة ه"),
        ("בבית", "ב ה_ בית"),
        ("zum", "zu dem"),
        ("m", "in dem"),
    ],
)
def test_the_edits_of_a_token_give_its_words(form, words):
    assert edits.applied(form, edits.between(form, words.split())) == words.split()
