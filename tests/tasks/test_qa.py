import itertools
import json

import numpy as np
import pytest

import glossax
from glossax import UserError
from glossax.tasks.qa import answering, qa_scores
from glossax.tasks.registry import TASKS
from glossax.text.formats.squad import Answer, Question
from tests.samples import awkward

QA = TASKS["qa"]


def test_offsets_count_code_points():
    spans = {q.id: (q.answers[0].start, q.answers[0].start + len(q.answers[0].text)) for q in QA.read(awkward("13"))}
    assert spans == {"zh": (10, 14), "th": (26, 37), "shift": (46, 49), "far": (3710, 3730)}


def test_scripts_without_spaces_are_scored_by_character():
    assert qa_scores.f1(["青石码头"], "码头") == pytest.approx(2 / 3)
    assert qa_scores.f1(["the old quay", "a pier"], "The quay!") == pytest.approx(2 / 3)
    assert (qa_scores.exact_match([], ""), qa_scores.f1([], "pier"), qa_scores.f1(["pier"], "")) == (1, 0, 0)


def test_only_windows_that_hold_the_answer_point_at_it(tokenizer):
    far = QA.read(awkward("13"))[3]
    segments = QA.encode([far], tokenizer, 64)
    ends = [[int(segment[name].argmax()) for name in ("gold_starts", "gold_ends")] for segment in segments]
    assert ends[:-2] == [[0, 0]] * (len(segments) - 2)
    expected = tokenizer.encode_text(["behind the barometer"])[0].ids
    assert segments[-1]["ids"][ends[-1][0] : ends[-1][1] + 1].tolist() == expected.tolist()


def test_the_best_span_equals_brute_force():
    rng = np.random.default_rng(0)
    for count, longest in itertools.product((1, 2, 9), (1, 3, 30)):
        starts, ends = rng.normal(size=(2, count))
        allowed = [(a, b) for a in range(count) for b in range(a, min(a + longest, count))]
        assert answering.best_span(starts, ends, longest) == max(
            allowed, key=lambda span: starts[span[0]] + ends[span[1]]
        )


def test_squad_2_and_the_layout_of_the_datasets_library_are_alike(tmp_path):
    asked = [
        {"id": "a", "question": "Who?", "answers": [{"text": "Ann", "answer_start": 3}], "is_impossible": False},
        {"id": "b", "question": "Why?", "answers": [], "is_impossible": True, "plausible_answers": []},
    ]
    (nested := tmp_path / "a.json").write_text(
        json.dumps({"data": [{"paragraphs": [{"context": "By Ann", "qas": asked}]}]})
    )
    columns = [{"text": ["Ann"], "answer_start": [3]}, {"text": [], "answer_start": []}]
    lines = [json.dumps(one | {"context": "By Ann", "answers": a}) for one, a in zip(asked, columns, strict=True)]
    (flat := tmp_path / "a.jsonl").write_text("\n".join(lines))
    for path in (nested, flat):
        assert [(question.id, question.answers) for question in QA.read(path)] == [("a", [("Ann", 3)]), ("b", [])]

    (system := tmp_path / "answers.json").write_text('{"b": "Ann", "a": "by Ann"}')
    assert QA.score(QA.read(flat), QA.read_system(system)) == pytest.approx({"exact_match": 0, "f1": 100 / 3})


def ask(path, *questions):
    path.write_text("\n".join(json.dumps({"question": "Who?", "context": "By Ann"} | one) for one in questions))
    return QA.read(path)


@pytest.mark.parametrize(
    ("given", "answers"),
    [
        ({"answers": [{"text": "", "answer_start": 0}]}, None),
        ({"answers": {"text": [" "], "answer_start": [2]}}, None),
        ({"answers": [{"text": "", "answer_start": -1}]}, []),
        ({"answers": [{"text": "", "answer_start": 0}], "is_impossible": True}, []),
        ({"answers": {"text": ["", "Ann"], "answer_start": [0, 3]}}, [("Ann", 3)]),
    ],
)
def test_a_blank_answer_is_no_annotation_unless_it_is_marked_impossible(given, answers, tmp_path):
    assert ask(tmp_path / "a.jsonl", given)[0].answers == answers


def test_hidden_answers_are_not_scored_as_wrong(tmp_path):
    hidden, shown = ({"answers": [{"text": text, "answer_start": start}]} for text, start in (("", 0), ("Ann", 3)))
    with pytest.raises(UserError, match="missing or blank"):
        QA.review(ask(tmp_path / "a.jsonl", hidden, hidden), "a.jsonl")
    gold, system = ask(tmp_path / "a.jsonl", hidden, shown), ask(tmp_path / "b.jsonl", shown, shown)
    assert QA.score(gold, system) == {"exact_match": 100, "f1": 100}


def test_an_answer_whose_place_is_uncertain_is_skipped_and_located(tmp_path, capsys):
    (path := tmp_path / "a.json").write_text(awkward("13").read_text().replace('start": 46', 'start": 44'))
    assert [question.id for question in QA.read(path) if question.answers is None] == ["shift"]
    assert "question 'shift': at answer_start 44 the context has" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (('"question": "What', '"query": "What'), "question 'shift': question is missing"),
        (('"title": "harbour",', '"title": "harbour"'), ":6: not JSON"),
    ],
)
def test_a_malformed_file_is_explained(change, message, tmp_path):
    (path := tmp_path / "a.json").write_text(awkward("13").read_text().replace(*change))
    with pytest.raises(UserError, match=message):
        QA.read(path)


def test_questions_that_share_an_id_each_keep_their_answer(tmp_path, capsys):
    (path := tmp_path / "a.json").write_text(awkward("13").read_text().replace('"th"', '"zh"').replace('"far"', '"zh"'))
    assert list(json.loads("".join(QA.write(QA.read(path))))) == ["zh", "zh#2", "shift", "zh#4"]
    assert capsys.readouterr().err.count("ids repeat") == 1


@pytest.mark.parametrize(
    ("text", "cut", "whole"),
    [
        ("behind the barometer.", "hind the bar", "behind the barometer"),
        ("in 1914-18", "19", "1914"),
        ("Ann's boat", "Ann", "Ann"),
        ("यह किताब है", "ता", "किताब"),
        ("渔民在码头修网", "码头", "码头"),
        ("서울은 크다", "서울", "서울"),
    ],
)
def test_an_answer_is_widened_to_whole_words_where_spaces_mark_them(text, cut, whole):
    assert answering.widened(text, Answer(cut, text.index(cut))) == (whole, text.index(whole))


@pytest.mark.parametrize(("answer", "cuts_words"), [("Ankara", True), ("Ankarada", False)])
def test_answers_may_cut_words_if_those_in_training_do(answer, cuts_words, tokenizer):
    question = Question(id="1", question="Nerede?", context="Ankarada .", place="", answers=[Answer(answer, 0)])
    assert QA.fit([question], tokenizer).tables["cuts_words"] == cuts_words


@pytest.mark.parametrize(
    ("language", "answer", "guess", "by_mlqa", "by_squad"),
    [
        ("de", "der alte Hafen", "\u201ealte Hafen\u201c", 1, 0),
        ("es", "a la costa", "costa", 2 / 3, 2 / 3),
        ("es", "el puerto", "\u00bfpuerto?", 1, 0),
        ("hi", "the \u0918\u0930\u0964", "\u0918\u0930", 2 / 3, 0),
        ("ar", "\u0627\u0644\u0628\u062d\u0631", "\u0628\u062d\u0631", 1, 0),
    ],
)
def test_a_file_that_names_its_language_is_scored_by_mlqas_rules(language, answer, guess, by_mlqa, by_squad, tmp_path):
    row = {"id": "1", "question": "?", "context": answer, "answers": [{"text": answer, "answer_start": 0}]}
    (system := tmp_path / "system.json").write_text(json.dumps({"1": guess}))
    for name, more, expected in (
        (f"test-context-{language}-question-en.json", {}, by_mlqa),
        ("rows.json", {"language": language.upper()}, by_mlqa),
        (f"xquad.{language}.json", {}, by_squad),
    ):
        (tmp_path / name).write_text(json.dumps([row | more]))
        assert glossax.score("qa", tmp_path / name, system)["f1"] == pytest.approx(100 * expected)
