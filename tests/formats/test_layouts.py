"""Files as other tools write them. Each expected value was counted from the file."""

import csv
import json
import re

import pytest
from pyarrow import parquet
from python_calamine import CalamineWorkbook

from glossax import UserError
from glossax.tasks.registry import TASKS
from glossax.text import conllu
from glossax.text.corpus import documents
from glossax.text.subwords.vocabulary import VocabularyOptions, train_tokenizer
from glossax.workflows.data import inspection
from tests.formats import writers
from tests.samples import INPUTS, ROOT

LAYOUTS = INPUTS / "layouts"
THREE = {"PER": 1, "LOC": 1, "ORG": 1}


def layout(start):
    (path,) = LAYOUTS.glob(f"{start}*")
    return path


@pytest.fixture
def inspect(cli):
    def run(task, start, *flags):
        outcome = cli("inspect", f"--task={task}", f"--input={layout(start)}", "--json", *flags)
        found = json.loads(outcome.out)
        assert outcome.err.count(": read as ") == 1
        return found["examples"], found["words"], found["word_types"], next(iter(found["labels"].values()), None)

    return run


@pytest.fixture
def predict(cli, trained):
    return lambda preset, start, *flags, status=0: cli(
        "predict", f"--model={trained(preset)}", f"--input={layout(start)}", *flags, status=status
    )


@pytest.mark.parametrize("start", ["01a", "01b", "01c", "02a", "06a", "06c", "06e", "06f", "07a", "10c", "10d"])
def test_many_layouts_hold_the_same_entities(start, inspect):
    assert inspect("ner", start) == (2, 11, 10, THREE)


@pytest.mark.parametrize(
    ("task", "start", "expected"),
    [
        ("ner", "02b", (3, 13, 11, THREE)),
        ("ner", "07c", (3, 13, 11, THREE)),
        ("ner", "06d", (1, 6, 6, {"PER": 1, "LOC": 1})),
        ("ner", "10a", (2, 8, 8, {"PER": 1, "LOC": 1})),
        ("ner", "10b", (2, 11, 10, {"PER": 1, "LOC": 1, "Trade body": 1})),
        ("classify", "04a", (4, 27, None, {"yes": 2, "no": 2})),
        ("classify", "04b", (8, None, None, {"good": 4, "bad": 4})),
        ("classify", "07b", (4, None, None, {"good": 2, "bad": 2})),
        ("classify", "11a", (4, None, None, {"good": 2, "bad": 2})),
        ("classify", "review_id", (2, 8, 8, {"neg": 1, "pos": 1})),
        ("classify", "qid", (2, 8, 8, {"neg": 1, "pos": 1})),
        ("classify", "textlen", (2, 8, 8, {"neg": 1, "pos": 1})),
        ("classify", "floats", (5, 10, 10, {"1": 2, "0": 2})),
        ("nli", "11c", (3, None, None, {"entailment": 1, "neutral": 1, "contradiction": 1})),
        ("ud", "12a", (1, 3, 3, None)),
        ("text", "05a", (3, 15, None, None)),
        ("text", "05b", (5, 17, None, None)),
        ("text", "05c", (3, 15, None, None)),
    ],
)
def test_a_layout_gives_its_examples_words_and_labels(task, start, expected, inspect):
    found = inspect(task, start)
    assert tuple(None if wanted is None else value for value, wanted in zip(found, expected, strict=True)) == expected


@pytest.mark.parametrize(
    ("start", "task"),
    [
        *((start, "ner") for start in ("01a", "02a", "06a", "06c", "06d", "06e", "07a", "07c", "10a", "10c")),
        *((start, "classify") for start in ("04b", "07b", "11a", "11b_pandas")),
        *((start, "text") for start in ("05a", "05b", "05c", "lines", "nfd", "15a")),
        *(("11c", "nli"), ("12a", "ud"), ("09b", "qa")),
    ],
)
def test_the_task_of_a_file_is_recognised(start, task, cli):
    assert list(json.loads(cli("inspect", f"--input={layout(start)}", "--json").out)["files"].values()) == [task]


@pytest.mark.parametrize(
    ("task", "gold", "system", "metric"),
    [
        ("ner", "01d_spreadsheet", "01d_clean", "f1"),
        ("ner", "06f", "06a", "f1"),
        ("classify", "11b_pandas", "11b_system", "accuracy"),
        ("qa", "qa_gold", "qa_nfd", "exact_match"),
    ],
)
def test_two_spellings_of_the_same_answers_score_fully(task, gold, system, metric, cli):
    scores = cli("score", f"--task={task}", f"--gold={layout(gold)}", f"--system={layout(system)}", "--json").out
    assert json.loads(scores)[metric] == 100


@pytest.mark.parametrize(
    ("task", "start", "message"),
    [("text", "05d", "is an archive; unpack it"), ("ner", "06b", "are numbers; write their names")],
)
def test_a_refusal_says_what_to_do(task, start, message, cli):
    assert message in cli("inspect", f"--task={task}", f"--input={layout(start)}", status=2).err


def test_numbered_tags_are_named_by_a_file_beside_them(tmp_path, cli):
    (path := tmp_path / "a.jsonl").write_text('{"tokens": ["Mira", "Vole", "rows"], "ner_tags": [1, 2, 0]}')
    (tmp_path / "tags.names").write_text("O\nB-PER\nI-PER\n")
    assert json.loads(cli("inspect", f"--input={path}", "--json").out)["labels"] == {"Entities": {"PER": 1}}


@pytest.mark.parametrize(
    ("task", "start", "warning"),
    [("ner", "09a", "09a_space_as_word.tsv:5: left out a blank word"), ("qa", "09b", "from 20 to 19")],
)
def test_a_blemish_is_mended_and_located(task, start, warning, cli):
    outcome = cli("inspect", f"--task={task}", f"--input={layout(start)}", "--json")
    assert json.loads(outcome.out)["examples"] == 2
    assert warning in outcome.err


@pytest.mark.parametrize(
    ("faults", "count", "is_read"), [(5, 20, True), (6, 600, True), (7, 600, False), (2, 3, False)]
)
def test_only_rare_faults_are_skipped(faults, count, is_read, tmp_path, cli):
    good, bad = ({"tokens": ["Mira", "rows"], "ner_tags": tags} for tags in (["B-PER", "O"], ["O"]))
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, [good] * (count - faults) + [bad] * faults)))
    outcome = cli("inspect", f"--input={path}", "--task=ner", status=0 if is_read else 2)
    assert f"{faults} of {count} sentences" in outcome.err
    assert f"a.jsonl:{count - faults + 1}: 1 tags for 2 words" in outcome.err


@pytest.mark.parametrize(
    ("task", "text", "flags"),
    [
        ("ner", "Mira B-PER B-NAME\nrows O O\nOban B-LOC B-CITY\n", ["1,2", "1,3"]),
        ("tag", "word\tgloss\tlanguage\ncat\tCAT\ten\nchat\tTALK\tfr\n", ["word,gloss", "word,language"]),
        ("classify", "title,body,label\nA dull film,I left early,bad\n", ["title,label", "body,label"]),
        ("classify", "text,topic,sentiment\nA dull film,art,bad\n", ["text,topic", "text,sentiment"]),
    ],
)
def test_two_readings_are_both_shown_and_neither_is_picked(task, text, flags, tmp_path, cli):
    (path := tmp_path / "a.txt").write_text(text)
    command = ("score", f"--task={task}", f"--gold={path}", f"--system={path}")
    error = cli(*command, status=2).err
    for flag in flags:
        assert f"--columns={flag}" in error
        assert " 100.00" in cli(*command, f"--columns={flag}").out


EXAMPLES = re.findall(
    r"^```text (\w+) (\S+)\n(.*?)^```", (ROOT / "docs/formats.md").read_text(), re.DOTALL | re.MULTILINE
)


@pytest.mark.parametrize(("task", "name", "text"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_each_example_in_the_manual_is_recognised_and_has_no_blemish(task, name, text, tmp_path, cli):
    (path := tmp_path / name).write_text(text)
    outcome = cli("inspect", f"--input={path}", "--json")
    assert json.loads(outcome.out)["files"] == {str(path): task}
    assert outcome.err.count("\n") == 1


def test_an_unfinished_chinese_fraction_is_transliterated(cli):
    (line,) = cli("transliterate", "--scheme=uroman", f"--input={layout('08a')}").out.splitlines()
    assert line.isascii()
    assert "30" in line


def test_lines_with_sentencepieces_own_marker_reach_the_tokenizer():
    options = VocabularyOptions(size=400, algorithm="bpe", coverage=1.0, sample_lines=10_000)
    tokenizer = train_tokenizer(layout("15a").read_text().splitlines(), options, seed=0)
    assert tokenizer.unk_id not in tokenizer.encode_text(["жук"])[0].ids


def test_lists_and_lines_of_words_are_annotated_as_sentences(predict, tmp_path):
    records = [json.loads(line) for line in predict("ner", "03a").out.splitlines()]
    assert [(one["tokens"][0], len(one["ner_tags"])) for one in records] == [("Mira", 3), ("It", 3)]
    for start, lengths in (("03a", [3, 3]), ("03b", [3, 3]), ("03d", [2])):
        predict("ud", start, f"--output={(out := tmp_path / 'out.conllu')}")
        assert [len(sentence) for sentence in conllu.read(out)] == lengths
        assert all(None not in sentence.heads for sentence in conllu.read(out))


@pytest.mark.parametrize(
    ("preset", "start", "separator"),
    [
        *(("classify", start, "\t") for start in ("03c", "id_text")),
        *(("classify", start, ",") for start in ("twolabels", "catonly", "onecol")),
        ("ner", "chunks_only", " "),
    ],
)
def test_a_prediction_is_added_beside_columns_that_are_not_the_models(preset, start, separator, predict):
    given, written = (
        [row for row in csv.reader(text.splitlines(keepends=True), delimiter=separator) if row]
        for text in (layout(start).read_text(), predict(preset, start).out)
    )
    assert [row[:-1] for row in written] == given
    assert {row[-1] for row in written[1:]} <= {"praise", "blame", "O", "B-PER", "I-PER", "B-LOC", "I-LOC"}


def test_a_line_of_text_is_never_a_header_and_an_id_is_never_a_word(predict):
    texts = [json.loads(line)["text"] for line in predict("classify", "lines").out.splitlines()]
    assert texts == layout("lines").read_text().splitlines()
    lines = predict("ner", "idtext").out.splitlines()
    assert [line.partition("\t")[0] for line in lines[:3]] == ["# column_1 = a17", "Jean", "Dupont"]


def test_a_model_of_single_texts_refuses_pairs(predict):
    assert "this file has pairs" in predict("classify", "pair", status=2).err


@pytest.mark.parametrize(
    ("text", "task"),
    [
        ("Contents\n\nPage\tTopic\n\nOne lesson\nAnother, longer lesson\nThe end\n\n1\tBoats\n2\tGulls\n", "text"),
        (
            "genre\tlabel\tsentence1_sw\tsentence2_sw\n"
            + "".join(f"a\t{n % 3}x\tIt is\tIt is {n} m\n" for n in range(40)),
            "nli",
        ),
        ('[{"tid": "1", "input": ["u", "ok"]}]', "normalize"),
    ],
    ids=range(3),
)
def test_a_file_that_resembles_another_tasks_is_recognised(text, task, tmp_path):
    (path := tmp_path / "a.txt").write_text(text)
    assert inspection.recognize(path) == task


def test_text_with_tabs_but_no_header_or_id_is_kept_whole(tmp_path):
    lines = [f"The boats of the north\tpage {n}" for n in range(12)]
    (path := tmp_path / "a.txt").write_text("\n".join(lines))
    assert [text for _, text in documents.read_paragraphs([path])] == lines


def test_a_word_in_quotation_marks_keeps_them_far_down_a_file(tmp_path):
    (path := tmp_path / "a.norm").write_text("u\tyou\n\n" * 600 + '"rich"\t"rich"\n')
    assert TASKS["normalize"].read(path)[-1].words == ['"rich"']


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sentence_id,tag\n1,B-PER\n1,O\n2,O\n", "found no column of tags"),
        (layout("06e").read_text().replace("\n1-1\t", "\n 1-1\t"), "expected a word's id"),
    ],
    ids=["ids alone", "indented word"],
)
def test_words_are_never_made_up_or_lost(text, message, tmp_path):
    (path := tmp_path / "a.txt").write_text(text)
    with pytest.raises(UserError, match=message):
        TASKS["ner"].read(path)


def test_names_of_columns_may_have_spaces(tmp_path):
    (path := tmp_path / "a.csv").write_text("Review Id,Review Body,Label\nr1,It was late,bad\nr2,It was fine,good\n")
    assert [row.texts for row in TASKS["classify"].read(path)] == [["It was late"], ["It was fine"]]


def test_a_first_tag_in_lower_case_is_no_header(tmp_path):
    (path := tmp_path / "a.tsv").write_text("Mira\tper\nVole\tPER\nrows\tO\n")
    assert TASKS["ner"].read(path)[0].words == ["Mira", "Vole", "rows"]


def test_parquet_and_workbooks_are_written_back_with_their_text_as_text(trained, tmp_path, cli):
    records = [{"id": 7, "text": '=SUM(1) is, "good"'}, {"id": 8, "text": 'The boat is, "cold"'}]
    expected = [records[0] | {"label": "praise"}, records[1] | {"label": "blame"}]
    for name in ("records.parquet", "sheet.xlsx"):
        (tmp_path / name).write_bytes(writers.TABLES[name](records))
        flags = (f"--model={trained('classify')}", f"--input={tmp_path / name}")
        cli("predict", *flags, f"--output={tmp_path / f'out-{name}'}")
    assert parquet.read_table(tmp_path / "out-records.parquet").to_pylist() == expected
    sheet = CalamineWorkbook.from_path(tmp_path / "out-sheet.xlsx").get_sheet_by_index(0)
    assert sheet.to_python()[-3:] == writers.table(expected)
    assert "'=SUM(1)" in cli("predict", *flags).out
    assert "the output is text" in cli("predict", *flags, f"--output={tmp_path / 'out.parquet'}", status=2).err


@pytest.mark.parametrize("name", ["records.jsonl", "records.parquet", "commas.csv", "leipzig-sentences.txt", "wiki_00"])
def test_each_format_of_raw_text_is_annotated(name, trained, tmp_path, cli):
    records = [{"id": 7, "text": "The boat leaves, slowly."}, {"id": 8, "text": "She waits for Tom."}]
    (path := tmp_path / name).write_bytes(writers.RAW_TEXT[name](records))
    for preset in ("ud", "ner"):
        output = tmp_path / f"{preset}.out"
        cli("predict", f"--model={trained(preset)}", f"--input={path}", "--raw", f"--output={output}")
        found = [" ".join(sentence.words) for sentence in TASKS[preset].read_system(output)]
        assert found == ["The boat leaves , slowly .", "She waits for Tom ."]
