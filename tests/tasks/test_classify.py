import dataclasses

import pytest

from glossax import UserError
from glossax.tasks.registry import TASKS
from glossax.text import packing
from glossax.text.formats.texts.labelled import Labelled
from tests.samples import awkward

NLI = TASKS["nli"]


def test_quotes_are_text_and_a_dash_is_no_label(tokenizer, capsys):
    rows = NLI.read(awkward("12"))
    assert [row.label and row.label[0] for row in rows] == ["e", "c", None, "n", "c", "e"]
    assert (rows[0].texts[0], rows[5].texts[1]) == ('"Hold the rope, said the skipper.', "None")
    assert f"skipping 1 of 6 rows with no label, first {awkward('12')}:4" in capsys.readouterr().err
    labels = NLI.learn_labels(rows)
    assert labels == {"classes": ["contradiction", "entailment", "neutral"]}
    assert len(NLI.but(labels=labels).encode(rows, tokenizer, 128)) == 5


def test_scores_of_a_worked_example():
    gold = NLI.read(awkward("12"))
    system = [dataclasses.replace(row, label="ENTAILMENT") for row in gold]
    assert NLI.score(gold, system) == pytest.approx({"accuracy": 40, "f1": 400 / 7 / 3})


@pytest.mark.parametrize(("first", "second"), [(0, 0), (3, 40), (40, 3), (25, 60), (5, 5), (0, 30), (30, 0)])
def test_the_windows_of_a_pair_fit_a_row_and_leave_nothing_out(first, second):
    pairs = packing.pair_windows(first, second, 10)
    assert all(a.end - a.start + b.end - b.start <= 10 for a, b in pairs)
    for side, count in enumerate((first, second)):
        assert {piece for pair in pairs for piece in range(pair[side].start, pair[side].end)} == set(range(count))


def test_likely_slips_in_a_table_are_pointed_out(tmp_path, capsys):
    (path := tmp_path / "a.csv").write_text("text,label\nfine,good\n,bad\nnice,Good.\n")
    TASKS["classify"].learn_labels(TASKS["classify"].read(path))
    warnings = capsys.readouterr().err
    assert f"1 row with a label but an empty text, first {path}:3" in warnings
    assert "'Good.' and 'good' are taken as two labels" in warnings


def test_an_accent_encoded_in_two_ways_makes_one_label(tmp_path):
    (path := tmp_path / "a.csv").write_text("text,label\nfine,sant\u00e9\nbad,sport\nnice,sante\u0301\n")
    assert [row.label for row in TASKS["classify"].read(path)] == ["sant\u00e9", "sport", "sant\u00e9"]


def test_the_training_rows_of_a_file_with_several_splits_are_never_scored(tmp_path):
    (path := tmp_path / "all.tsv").write_text("text\tlabel\tsplit\none\ta\ttrain\ntwo\tb\ttest\n")
    assert [row.texts for row in TASKS["classify"].read(path)] == [["two"]]
    with pytest.raises(UserError, match=r"several splits \(test, train\), but none is dev"):
        TASKS["classify"].read(path, "dev")


@pytest.mark.parametrize(
    ("labels", "inventory", "names"),
    [
        (["1.0", "0.0", "1"], "classes", ["0", "1"]),
        (["4,5", "1", "2,25"], "score", ["score"]),
        (["art|sport", "sport", "sport|art"], "label_set", ["art", "sport"]),
        (["1,2", "1", "2"], "label_set", ["1", "2"]),
        (["Arts, crafts", "Sport", "Sport"], "classes", ["Arts, crafts", "Sport"]),
    ],
)
def test_the_labels_show_what_to_learn(labels, inventory, names, tmp_path):
    (path := tmp_path / "a.tsv").write_text("text\tlabel\n" + "".join(f"It sank\t{label}\n" for label in labels))
    assert TASKS["classify"].learn_labels(TASKS["classify"].read(path)) == {inventory: names}


@pytest.mark.parametrize(
    ("gold", "system", "expected"),
    [
        (
            [("a", "b"), "a", ()],
            ["a", "a", "c"],
            {"precision": 200 / 3, "recall": 200 / 3, "f1": 200 / 3, "macro_f1": 100 / 3, "accuracy": 100 / 3},
        ),
        (["0.5", "1.5", "2.5"], ["0.5", "2.5", "1.5"], {"pearson": 50, "spearman": 50, "mae": 2 / 3}),
    ],
)
def test_worked_examples_of_several_labels_and_of_scores(gold, system, expected):
    gold, system = ([Labelled(texts=["x"], label=label, place="") for label in side] for side in (gold, system))
    assert TASKS["classify"].score(gold, system) == pytest.approx(expected)


def test_inference_refuses_to_learn_scores_as_classes():
    with pytest.raises(UserError, match="the labels are scores"):
        NLI.learn_labels([Labelled(texts=["x", "y"], label=label, place="") for label in ("4.5", "1")])
