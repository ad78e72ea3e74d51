import csv
import json

import pytest

from glossax import UserError
from glossax.tasks.registry import TASKS
from glossax.tasks.task import Request

ROWS = [['"Go," she said; he went.', "None", "yes"], ['A 9" plank', "It is oak, I think.", "no"], ["x y", "z", "no"]]
PAIRS, ANY = TASKS["nli"], TASKS["classify"]


def content(path, task):
    return [[*row.texts, row.label] for row in task.read(path)]


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize(
    "top", [[], [["premise", "hypothesis", "label"]], [["My pairs"], [], ["Sentence 1", "Sentence 2", "GOLD_LABEL"]]]
)
def test_tables_as_spreadsheets_save_them(separator, quoting, top, tmp_path):
    with (path := tmp_path / "a.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([*top, ROWS[0], ["", "", ""], *ROWS[1:]])
    assert content(path, PAIRS) == ROWS


@pytest.mark.parametrize("separator", ",;|")
def test_rows_between_stray_quotation_marks_get_a_warning(separator, tmp_path, capsys):
    typed = 'text,label\nfine,pos\n"so bad,neg\n\ngood,pos\nonly 5",neg\n"dull,neg\nnice",pos\n'
    (path := tmp_path / "a.csv").write_text(typed.replace(",", separator))
    assert len(content(path, ANY)) == 3
    warning, _ = capsys.readouterr().err.splitlines()
    assert "a.csv:3: lines that look like rows of their own" in warning


def test_a_text_of_several_lines_gets_no_warning(tmp_path, capsys):
    (path := tmp_path / "a.csv").write_text('text,label\n"Good.\nWarm, too.",pos\n"a ""b""",neg\n')
    assert content(path, ANY) == [["Good.\nWarm, too.", "pos"], ['a "b"', "neg"]]
    assert "warning" not in capsys.readouterr().err.replace(str(path), "")


def test_json_lines_and_lists_are_alike_and_keep_their_other_keys(tmp_path):
    objects = [{"id": 7, "text": "a\nb", "label": 0}, {"text": "c", "label": "1"}]
    (lines := tmp_path / "a.jsonl").write_text("\n\n".join(map(json.dumps, objects)))
    (whole := tmp_path / "a.json").write_text(json.dumps(objects, indent=1))
    assert content(lines, ANY) == content(whole, ANY) == [["a\nb", "0"], ["c", "1"]]
    assert json.loads(next(ANY.write(ANY.read(lines)))) == objects[0] | {"label": "0"}


def test_other_columns_can_be_named_or_numbered(tmp_path):
    (path := tmp_path / "a.csv").write_text('Note,Avis,Date\nbon,"Très bien,\nmerci",lundi\nmal,Trop cher,mardi\n')
    with pytest.raises(UserError, match=r"is a label column; .* data.columns"):
        content(path, ANY)
    for columns in (["avis", "note"], ["2", "1"]):
        assert content(path, ANY.but(columns=columns)) == [["Très bien,\nmerci", "bon"], ["Trop cher", "mal"]]


def test_input_may_be_a_text_on_each_line(tmp_path):
    (path := tmp_path / "a.txt").write_text("Good, and cheap.\n\nSlow, but kind.\n")
    assert [row.texts for row in ANY.read_input(path, Request())] == [["Good, and cheap."], ["Slow, but kind."]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tsv", "text\tlabel\na\tb\nc\n", ":3: expected 2 columns, found 1"),
        ("a.csv", "text,label\na,b\nc, d,e\n", ":3: expected 2 columns, found 3"),
        ("a.csv", 'text,label\na,b\n"c,d\n', ":3: a quoted cell is malformed"),
        ("a.tsv", "text\tdate\na\t1\n", "is a label column"),
        ("a.tsv", "text_en\ttext_fr\tlabel\na\tb\tc\n", "text_en and text_fr could each be meant"),
        ("a.tsv", "text\tlabel\n", "no examples"),
        ("a.jsonl", '{"text": "a", "label": {"x": "y"}}', "a label must be text or a number"),
        ("a.jsonl", '{"text": "a", "label": 1}\n{"text": ', ":2: not JSON"),
    ],
)
def test_a_malformed_file_is_explained(name, text, message, tmp_path):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        content(path, ANY)
