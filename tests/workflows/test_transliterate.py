import json

import pytest

from tests.samples import INPUTS

ROW = "\t_\t0\troot\t_\tGloss=щи\n"


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "Щи  да\r\n\r\nкаша", "Shchi  da\n\nkasha\n"),
        (
            "a.conllu",
            f"# sent_id = щ\n# text = Щи\n1\tЩи\tщи\tNOUN\tсущ{ROW}\n",
            f"# sent_id = щ\n# text = Shchi\n1\tShchi\tshchi\tNOUN\tсущ{ROW}\n",
        ),
        ("a.txt", "ru:Ян S-ИМЯ\nru:ъ O\n\n", "ru:Yan S-ИМЯ\nru:ъ O\n\n"),
        ("a.csv", 'id,text,label\nщ,"щи, да",еда\n', 'id,text,label\nщ,"shchi, da",еда\n'),
        ("a.tsv", "premise\thypothesis\nщи\tда\n", "premise\thypothesis\nshchi\tda\n"),
        ("a.norm", "щас\tсейчас\nда\n\n", "shchas\tseychas\nda\n\n"),
    ],
)
def test_the_text_changes_and_the_annotation_stays(name, content, expected, cli, tmp_path):
    (path := tmp_path / name).write_text(content, newline="")
    assert cli("transliterate", "--scheme=cyrillic", f"--input={path}").out == expected


def test_answers_move_with_their_context(cli, tmp_path):
    question = {"id": "щ", "question": "Что?", "answers": [{"text": "каша", "answer_start": 6}]}
    (path := tmp_path / "a.json").write_text(
        json.dumps({"data": [{"paragraphs": [{"qas": [question], "context": "Щи да каша"}]}]})
    )
    cli("transliterate", "--scheme=cyrillic", f"--input={path}", f"--output={(out := tmp_path / 'b.json')}")
    assert json.loads(out.read_text())["data"][0]["paragraphs"] == [
        {
            "qas": [{"id": "щ", "question": "Chto?", "answers": [{"text": "kasha", "answer_start": 9}]}],
            "context": "Shchi da kasha",
        }
    ]


def test_mistakes_are_named_and_write_nothing(cli, tmp_path):
    bad, output = INPUTS / "bad" / "head_range.conllu", tmp_path / "out"
    assert ":9: head 9" in cli("transliterate", "--scheme=uyghur", f"--input={bad}", f"--output={output}", status=2).err
    assert "uyghur, sorani" in cli("transliterate", "--scheme=uygur", f"--input={bad}", status=2).err
    assert not output.exists()
    assert "changes nothing" in cli("transliterate", "--scheme=georgian", f"--input={INPUTS / '07_long.conllu'}").err
