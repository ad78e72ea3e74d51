"""Reports, in headless Chromium."""

import dataclasses
import shutil

import pytest

from glossax.report.blocks import Page
from glossax.report.pages import run_page
from glossax.report.render import page
from glossax.tasks import findings
from glossax.tasks.registry import TASKS
from glossax.text.conllu import Sentence
from glossax.text.formats.texts.labelled import Labelled
from glossax.text.formats.words.tagged import Tagged
from tests.samples import SAMPLE

HOSTILE = '</td><img src=x onerror="document.title=1">{{7*7}}&amp;'
UYGHUR = ["Tom", "كىتاب", "ئوقۇدى", "ھەم", "كەتتى", "."]


@pytest.fixture
def show(browser, tmp_path):
    """Opens a copy of a report with nothing beside it, and checks that it needs nothing and fits the window."""

    def show(folder):
        (alone := tmp_path / "alone").mkdir(exist_ok=True)
        shutil.copy(folder / "report.html", alone)
        tab, requests, complaints = browser.new_page(offline=True, viewport={"width": 800, "height": 600}), [], []
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("console", lambda message: complaints.append(message.text))
        tab.goto(url := (alone / "report.html").as_uri())
        assert ([one for one in requests if not one.startswith("data:")], complaints) == ([url], [])
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 200)")
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return tab

    return show


@pytest.fixture
def errors(show, tmp_path):
    def errors(task, gold, system):
        found = findings.gather(TASKS[task], [gold], [system])
        page.write(Page(HOSTILE, "", list(run_page.error_blocks(found, "dev"))), tmp_path)
        return show(tmp_path)

    return errors


def tree(words, heads, label="dep"):
    columns = {"upos": [label] * len(words), "head": list(map(str, heads)), "deprel": [label] * len(words)}
    return Sentence.from_words(words, path="", line_number=1).with_columns(columns)


def boxes(tab, selector):
    return [one.bounding_box() for one in tab.locator(selector).all()]


def test_runs_and_studies_have_their_figures(pretrained, finetuned, study, show, tmp_path):
    assert show(pretrained).locator("figure h3").all_inner_texts() == ["Loss", "Dev scores"]
    assert show(finetuned).locator(".sample .arc.above").count() > 20

    keys = {"model": pretrained, "task": "pos", "train.steps": 5, "layers": "1", "data.test": SAMPLE / "dev.conllu"}
    study("random_init", tmp_path / "study", keys)
    tab = show(tmp_path / "study")
    assert tab.locator("table.changes td[style]").first.is_visible()
    tab.get_by_text("All runs").click()
    links = [link.get_attribute("href") for link in tab.get_by_role("link").all()]
    assert [(tmp_path / "study" / link).exists() for link in links] == [True, True]


@pytest.mark.parametrize(("words", "step"), [(["Tom", "read", "a", "remarkably", "old", "book"], 1), (UYGHUR, -1)])
def test_a_tree_runs_the_way_of_its_script_and_its_arcs_meet_its_words(words, step, errors):
    tab = errors("ud", tree(words, [3, 3, 0, 5, 3, 3]), tree(words, [3, 5, 0, 5, 3, 3]))
    middles = [box["x"] + box["width"] / 2 for box in boxes(tab, ".word")]
    assert middles == sorted(middles)[::step]
    for selector, ends in ((".above.wrong", (1, 4)), (".below", (1, 2))):
        (arc,) = boxes(tab, selector)
        assert [arc["x"], arc["x"] + arc["width"]] == pytest.approx(sorted(middles[end] for end in ends), abs=6)


def test_entities_run_right_to_left_with_their_errors_marked(errors):
    gold = Tagged(words=UYGHUR, path="", tags=["B-PER", "O", "O", "B-LOC", "O", "O"])
    tab = errors("ner", gold, dataclasses.replace(gold, tags=["B-PER", "O", "O", "O", "O", "O"]))
    person, place, _ = boxes(tab, "mark")
    assert person["x"] > place["x"]
    assert tab.locator("mark.wrong").all_inner_texts() == ["ھەم LOC"]


def test_a_users_text_stays_text(errors):
    row = Labelled(texts=[HOSTILE], label=HOSTILE, place="")
    tagged = Tagged(words=[HOSTILE], path="", tags=["B-<i>"])
    for task, example in (("ud", tree([HOSTILE], [0], HOSTILE)), ("ner", tagged), ("classify", row)):
        tab = errors(task, example, example)
        assert tab.title() == HOSTILE
        assert HOSTILE in tab.locator(".sample").inner_text()
        assert tab.locator("img, i").count() == 0
