"""Benchmarks publish test sets with their answers left out or replaced, and a score on those must not pass as real."""

import pytest

from glossax import UserError
from glossax.workflows.inference.evaluate import score


@pytest.mark.parametrize(
    ("task", "name", "text"),
    [
        ("normalize", "a.norm", "u\nok\n"),
        ("normalize", "a.json", '[{"input": ["u", "ok"]}]'),
        ("qa", "a.json", '{"question": "Who?", "context": "Ann", "answers": [{"text": "", "answer_start": 0}]}'),
        ("nli", "a.tsv", "premise\thypothesis\tlabel\nIt rains\tIt is wet\t-1\n"),
        ("ud", "a.conllu", "1\tAnn\t_\t_\t_\t_\t_\t_\t_\t_\n"),
    ],
)
def test_a_file_with_no_answers_is_refused(task, name, text, tmp_path):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=r"no \w+ has .*(gold|normal form)"):
        score(task, str(path), str(path))


@pytest.mark.parametrize(
    ("task", "name", "text", "real"),
    [
        ("normalize", "a.norm", "u\tu\nok\tok\n", "r\tare\n"),
        ("ner", "a.tsv", "Ann\tO\nsails\tO\n", "Oslo\tB-LOC\n"),
        ("classify", "a.csv", "text,label\nfine,good\nawful,good\n", "dull,bad\n"),
    ],
)
def test_a_file_with_one_answer_throughout_is_pointed_out(task, name, text, real, tmp_path, capsys):
    for content, is_suspect in ((text, True), (text + real, False)):
        (path := tmp_path / name).write_text(content)
        score(task, str(path), str(path))
        assert ("are its answers hidden?" in capsys.readouterr().err) == is_suspect
