"""The server's page in Chromium, a client that was written for UDPipe, and spaCy."""

import json

import pytest
import spacy
from spacy.tokens import Doc
from udapi.core.root import Root
from udapi.tool.udpipeonline import UDPipeOnline

import glossax
from glossax.serving import served, spacy_component
from glossax.text import conllu
from tests.serving.running import running

HOSTILE = '<img src=x onerror="document.title=1">{{7*7}}&amp;'
UYGHUR = "Tom كىتاب ئوقۇدى ھەم كەتتى."
TEXT = "The  boat leaves.\nTom stays in Oban."


@pytest.fixture(scope="module")
def models(untrained_export):
    return served.load([f"tiny={untrained_export}"])


@pytest.fixture(scope="module")
def address(models):
    with running(models, max_bytes=20_000) as client:
        yield str(client.base_url)


@pytest.fixture
def tab(browser, address):
    """The page at a phone's width. It must ask nothing of another site, and log no error."""
    tab, requests, complaints = browser.new_page(viewport={"width": 360, "height": 700}), [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", complaints.append)
    tab.goto(address)
    tab.wait_for_selector("#ask")
    yield tab
    assert ([url for url in requests if not url.removeprefix("blob:").startswith((address, "data:"))], complaints) == (
        [],
        [],
    )
    tab.close()


def annotate(tab, task, text, second=None):
    tab.select_option("#task", f"tiny: {task}")
    tab.fill("#text", text)
    if second:
        tab.fill("#second", second)
    tab.click("#annotate")
    tab.wait_for_selector("#result")
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def downloaded(tab, action):
    with tab.expect_download() as download:
        action()
    return download.value.path().read_text()


@pytest.mark.parametrize(
    ("task", "fields", "drawn"),
    [
        ("ud", {}, ".arc"),
        ("ner", {}, "mark"),
        ("classify", {}, "dd"),
        ("nli", {"pair": "b"}, "dd"),
        ("qa", {"question": "b"}, "dd.doubt"),
    ],
)
def test_each_kind_of_task_is_drawn_as_text_and_downloaded(task, fields, drawn, tab, untrained_export):
    annotate(tab, task, HOSTILE, *fields.values())
    assert (tab.title(), tab.locator("#drawn img").count(), tab.locator(f"#drawn {drawn}").count() > 0) == (
        "glossax",
        0,
        True,
    )
    assert "onerror" in tab.inner_text("#drawn")
    expected = glossax.load(untrained_export)(glossax.Document(HOSTILE, **fields), task=task)
    assert json.loads(downloaded(tab, lambda: tab.click("#json"))) == [expected.to_dict()]


def test_right_to_left_text_starts_at_the_right_and_doubts_are_shaded(tab):
    annotate(tab, "ud", UYGHUR)
    places = [word.bounding_box()["x"] for word in tab.locator(".word").all()]
    assert (len(places), places) == (6, sorted(places, reverse=True))
    assert (
        tab.locator(".word.doubt").first.evaluate("word => getComputedStyle(word).backgroundColor")
        == "rgb(255, 243, 196)"
    )


def test_the_keyboard_alone_annotates_scrolls_a_long_tree_and_downloads(tab):
    for _ in range(3):
        tab.keyboard.press("Tab")
    tab.keyboard.insert_text("the boat and " * 60)
    tab.keyboard.press("Control+Enter")
    tab.wait_for_selector("#result")
    for _ in range(3):
        tab.keyboard.press("Tab")
    sentences = conllu.parse(downloaded(tab, lambda: tab.keyboard.press("Enter")), "download")
    assert sum(map(len, sentences)) == tab.locator(".word").count() == tab.locator(".arc").count() == 180
    for key in ("Tab", "Tab", "ArrowRight"):
        tab.keyboard.press(key)
    tab.wait_for_function("() => document.querySelector('.sample').scrollLeft > 0")


@pytest.mark.parametrize(
    ("contents", "status"),
    [
        ("We go.\r\nIt rains.".encode("utf-16"), "Annotated 2 sentences."),
        (("1\tWe.Go." + "\t_" * 8 + "\n").encode(), "Annotated 1 sentence."),
        ("café".encode("latin-1"), "not text in UTF-8"),
        (b"a" * 20_001, "The limit is 20,000 bytes"),
    ],
    ids=["utf-16", "conllu", "latin-1", "large"],
)
def test_a_dropped_file(contents, status, tab):
    drop = """bytes => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "a.txt"));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
    }"""
    tab.evaluate(drop, list(contents))
    tab.wait_for_selector(f"#status:has-text('{status}')")
    assert tab.is_visible("#result") == status.startswith("Annotated")


def test_the_openapi_page_loads_from_the_server_alone(tab):
    tab.click("text=API")
    tab.wait_for_selector(".opblock")
    assert "/annotate" in tab.inner_text("body")


def test_the_page_asks_for_a_token(browser, models):
    with running(models, token="sesame") as client:
        tab = browser.new_page()
        tab.goto(str(client.base_url))
        tab.fill("#token", "sesame")
        tab.press("#token", "Enter")
        annotate(tab, "ud", "We go.")
        assert tab.locator(".word").count() == 3
        tab.close()


def test_udapis_client_for_udpipe_annotates_a_text(address, untrained_export, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    client, root = UDPipeOnline("tiny", server=address), Root()
    root.text = TEXT
    nodes = [
        node for tree in client.tokenize_tag_parse_tree(root, resegment=True, ranges=True) for node in tree.descendants
    ]
    assert [(node.form, node.upos, node.parent.ord, node.misc["TokenRange"]) for node in nodes] == [
        (word.form, word.upos, word.head, f"{word.start}:{word.end}")
        for word in glossax.load(untrained_export)(TEXT).words
    ]
    assert (client.list_models(), client.segment_text("We go. It rains.")) == (["tiny"], ["We go.", "It rains."])
    assert client.perform_request({"data": "Café!", "tokenizer": "", "output": "horizontal"}) == "Café !\n"


def test_spacy_finds_the_component_and_gets_the_models_annotation(untrained_export, tmp_path):
    model = str(untrained_export)
    nlp = spacy.blank("xx", config={"nlp": {"tokenizer": {"@tokenizers": "glossax", "model": model}}})
    nlp.add_pipe("glossax", config={"model": model})
    nlp.add_pipe("glossax", "entities", config={"model": model, "task": "ner"})
    nlp.to_disk(tmp_path)
    doc, empty = spacy.load(tmp_path).pipe([TEXT, " "])

    loaded = glossax.load(model)
    expected = loaded(loaded(TEXT, task="ud"), task="ner")
    assert (doc.text, len(empty), [one.text.strip() for one in doc.sents]) == (TEXT, 1, TEXT.split("\n"))
    assert [(token.idx, token.pos_, token.lemma_, token.head.idx) for token in doc if not token.is_space] == [
        (word.start, word.upos, word.lemma, sentence.words[(word.head or word.id) - 1].start)
        for sentence in expected.sentences
        for word in sentence.words
    ]
    assert [(one.text, one.label_) for one in doc.ents] == [(one.text, one.type) for one in expected.entities]

    given = nlp(Doc(nlp.vocab, ["We go.", "It", "rains"], sent_starts=[True, False, True]))
    assert [[token.text for token in one] for one in given.sents] == [["We go.", "It"], ["rains"]]


def test_a_multiword_token_takes_the_place_of_its_word_nearest_to_the_root(tmp_path):
    rows = [
        "1 Vient venir VERB _ _ 0 root",
        "2-3 du _ _ _ _ _ _",
        "2 de de ADP _ _ 3 case",
        "3 le le PRON _ Case=Acc 1 obl",
    ]
    (tmp_path / "a.conllu").write_text("".join("\t".join([*row.split(), "_", "_"]) + "\n" for row in rows))
    doc = spacy.blank("xx")("Vient du")
    spacy_component._fill(doc, glossax.Document.read(tmp_path / "a.conllu"))
    assert (doc[1].pos_, doc[1].dep_, doc[1].head.i, str(doc[1].morph)) == ("PRON", "obl", 0, "Case=Acc")
    assert [word["form"] for word in doc[1]._.glossax] == ["de", "le"]
