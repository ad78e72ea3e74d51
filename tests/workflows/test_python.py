import json
import subprocess
import sys

import jax
import numpy as np
import pytest

import glossax
from glossax import Document
from glossax.text import conllu
from tests.samples import SAMPLE, awkward, losses

TEXT = "Tom  sells the bread in\nPort Ellen.\n\nThe boat <b>leaves</b>."


def test_a_treebank_goes_to_a_document_and_back(tmp_path):
    document, original = Document.read(awkward("04")), conllu.read(awkward("04"))
    (path := tmp_path / "again.conllu").write_text(document.to_conllu())
    for again, sentence in zip(conllu.read(path), original, strict=True):
        assert again.tokens[:-1] == sentence.tokens[:-1]
        assert all(again.column(name) == sentence.column(name) for name in conllu.COLUMNS[:8])
    assert all(
        document.text[words[0].start : words[0].end] == form for one in document.sentences for form, words in one.tokens
    )
    assert json.loads(json.dumps(document.to_dict()))["sentences"][0]["words"][0]["form"] == original[0].words[0]


def test_joined_documents_keep_their_offsets_and_get_distinct_ids():
    one = Document.read(SAMPLE / "dev.conllu")
    joined = Document.join([one, Document.from_words([["Row", "!"]]), one])
    assert all(joined.text[word.start : word.end] == word.form for word in joined.words)
    ids = [line for line in joined.to_conllu().splitlines() if line.startswith("# sent_id")]
    assert len(ids) == len(set(ids)) == 81


@pytest.mark.slow
def test_documents_need_no_jax():
    program = "import glossax, sys; glossax.Document.read(sys.argv[1])._repr_html_(); sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", program, awkward("04")], check=True)


def test_models_chain_on_a_document(trained):
    parser, finder, classifier = (glossax.load(trained(name)) for name in ("ud", "ner", "classify"))
    parsed = parser(TEXT, lines="wrapped")
    document = classifier(finder(parsed))

    assert [sentence.text for sentence in document.sentences] == TEXT.split("\n\n")
    assert [(one.type, TEXT[one.start : one.end]) for one in document.sentences[0].entities] == [
        ("PER", "Tom"),
        ("LOC", "Port Ellen"),
    ]
    assert all(0 < one.confidence <= 1 for one in (document, *document.entities))
    assert (document.label in ("praise", "blame"), parsed.entities) == (True, [])
    (expected,) = parser.predict([[word.form for word in document.sentences[0].words]])
    assert [(word.upos, word.head) for word in document.sentences[0].words] == [
        (x["upos"], x["head"]) for x in expected
    ]
    assert {"upos", "head", "ner"} <= set(document.words[0].confidence)

    page = document._repr_html_()
    assert all(
        part in page for part in ('class="arc above root"', "<mark><bdi>Port Ellen</bdi>", "&lt;", document.label)
    )
    assert "<b>" not in page
    assert list(parser.pipe(["", TEXT], lines="wrapped")) == [Document(""), parsed]


def test_questions_pairs_and_normal_forms_are_documents_too(trained):
    answered = glossax.load(trained("qa"))(Document("the boat and Ben wait", question="Who ?"))
    assert (answered.answer.text, answered.answer.start) == ("Ben", 13)
    nli = glossax.load(trained("nli"))
    assert nli(Document("The boat leaves", pair="It is not so")).label == "contradiction"
    with pytest.raises(glossax.UserError, match="pair="):
        nli("The boat leaves")
    assert [word.normal for word in glossax.load(trained("normalize"))("da boat.").words] == ["the", "boat", "."]


def test_data_in_memory_gives_what_its_file_gives(trained, data, cli):
    run, path = trained("ud"), data["ud"]["dev"]
    gold, (scores,) = (
        Document.read(path),
        json.loads(cli("evaluate", f"--model={run}", f"--input={path}", "--json").out).values(),
    )
    assert glossax.evaluate(run, gold) == {"input": scores}
    words = [sentence.words for sentence in conllu.read(path)]
    for system in (glossax.predict(run, words), glossax.load(run)(gold)):
        assert glossax.score("ud", path, system).items() >= scores.items()
    assert glossax.inspect(words)["words"] == glossax.inspect(path)["words"] == 329
    (curves,) = glossax.similarity(run, words, gold).values()
    assert curves["target"]["cka"] == pytest.approx([1, 1, 1], abs=1e-4)
    assert "Moskva" in glossax.transliterate("cyrillic", [["Москва", "."]])

    texts = ['The boat , "good"', 'The boat , "cold"']
    labelled = glossax.predict(trained("classify"), texts)
    assert [(one.text, one.label) for one in labelled] == list(zip(texts, ["praise", "blame"], strict=True))
    records = [{"text": text, "label": "praise"} for text in texts]
    assert glossax.score("classify", records, labelled)["accuracy"] == 50
    found = glossax.predict(trained("ner"), data["ner"]["dev"])
    assert glossax.score("ner", data["ner"]["dev"], found) == next(
        iter(glossax.evaluate(trained("ner"), data["ner"]["dev"]).values())
    )


def test_a_run_on_documents_equals_one_on_their_file_and_is_quiet_on_request(finetuned, pretrained, tmp_path, capsys):
    config = glossax.config("ud")
    stored = json.loads((finetuned / "config.json").read_text())["config"]
    config.update({name: stored[name] for name in ("model", "train", "segmenter")} | {"data": {"max_length": 32}})
    splits = {split: Document.read(SAMPLE / f"{split}.conllu") for split in ("train", "dev")}
    capsys.readouterr()
    with glossax.quiet():
        results = glossax.finetune(config, tmp_path, **splits)
        assert glossax.finetune(config, tmp_path, **splits) == results
    assert (capsys.readouterr().err, config.data.train, losses(tmp_path)) == ("", None, losses(finetuned))


def test_a_researcher_can_jit_and_differentiate_the_encoder(pretrained):
    model, sentences = glossax.load(f"{pretrained}@0"), ["The fisherman mends nets .", "Row !"]
    batch, by_word = model.batch(sentences), model.hidden_states(sentences)
    states = jax.jit(model.forward)(model.params, batch)
    assert by_word[0].shape == (3, 5, 128)
    np.testing.assert_allclose(states[:, 0, batch["words"][0] == 2].mean(axis=1), by_word[0][:, 1], atol=1e-4)
    gradients = jax.jit(jax.grad(lambda params: model.forward(params, batch)[1, ..., 0].sum()))(model.params)["encoder"]
    assert [bool(gradients[f"layer_{n}"]["mlp_in"]["kernel"].any()) for n in (1, 2)] == [True, False]

    vectors = glossax.embed(f"{pretrained}@0", sentences, layers=[2], unit="sentence")
    np.testing.assert_allclose(vectors, [own[2].mean(axis=0) for own in by_word], atol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: glossax.inspect([]), "not empty"),
        (lambda: glossax.inspect({"text": "a"}), "must be a path"),
        (lambda: glossax.inspect(["a", 3]), "item 2 of input"),
        (lambda: glossax.inspect([["a\tb"]]), "not a word"),
        (lambda: glossax.predict("m", ["a"], rwa=True), "rwa is no flag"),
        (lambda: glossax.finetune(glossax.config("ud"), "run", raw=["a"]), "raw= names no data"),
        (lambda: Document("a").to_conllu(), "no sentences yet"),
        (lambda: Document(["a"]), "must be a string"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(glossax.UserError, match=message):
        call()
