import io
import json

import pytest
from scipy.spatial.distance import jensenshannon

from glossax.text.corpus import statistics
from glossax.text.subwords.tokenizer import Tokenizer
from tests.samples import awkward


@pytest.mark.parametrize(
    ("number", "kind", "examples", "labels"),
    [
        ("05", "ud", 3, ("UPOS", {"NOUN": 2, "VERB": 2, "PUNCT": 1, "ADJ": 1})),
        ("09", "ner", 3, ("Entities", {"PER": 1, "ORG": 2, "LOC": 2, "SPORTS-TEAM": 1})),
        ("12", "nli", 6, ("Labels", {"entailment": 2, "contradiction": 2, "neutral": 1})),
        ("13", "qa", 4, None),
        ("14", "normalize", 2, ("Edits", {"kept": 4, "replaced": 4, "split": 1, "merged": 1})),
        ("15", "text", 9, None),
    ],
)
def test_each_format_is_recognised_and_its_labels_counted(number, kind, examples, labels, cli):
    found = json.loads(cli("inspect", f"--input={awkward(number)}", "--json").out)
    assert (found["files"], found["examples"]) == ({str(awkward(number)): kind}, examples)
    assert next(iter(found["labels"].items()), None) == labels


def test_scripts_and_distance_of_a_worked_example(tmp_path, cli, pretrained):
    (own := tmp_path / "a.txt").write_text("a b a b\nжж 12\n")
    (other := tmp_path / "b.txt").write_text("a b c\n")
    found = json.loads(cli("inspect", f"--input={own}", f"--against={other}", "--json").out)
    assert (found["words"], found["word_types"], found["longest_example"]) == (6, 4, 4)
    assert found["scripts"] == pytest.approx({"Latin": 200 / 3, "Cyrillic": 100 / 3})
    assert found["against"] == pytest.approx(
        {
            "oov_rate": 50,
            "oov_token_rate": 100 / 3,
            "unigram_jsd": jensenshannon([2, 2, 1, 1, 0], [1, 1, 0, 0, 1], 2) ** 2,
            "bigram_jsd": jensenshannon([2, 1, 1, 0], [1, 0, 0, 1], 2) ** 2,
        }
    )
    out = cli("inspect", f"--input={own}", f"--against={other}", f"--model={pretrained}").out
    assert "2  U+0436 CYRILLIC SMALL LETTER ZHE  'ж'" in out


def test_coverage_blames_the_character_that_makes_a_word_unknown():
    found = statistics.coverage({"ab": 5, "abb": 1, "aŋb": 3, "ba": 1}, Tokenizer.from_pieces(["a", "b", "##b"]))
    assert (found["pieces_per_word"], found["unknown_rate"]) == (1.7, 40)
    assert found["unknown_character_rate"] == pytest.approx(1100 / 24)
    assert [(one["character"], one["count"]) for one in found["worst_characters"]] == [("ŋ", 3), ("a", 1)]
    assert [one["word"] for one in found["worst_words"]] == ["aŋb", "ba"]


def test_a_terminal_without_the_letters_gets_their_codes(tmp_path, cli, monkeypatch):
    (path := tmp_path / "a.csv").write_text("text,label\nfine,été\n", encoding="utf-8")
    monkeypatch.setattr("sys.stdout", terminal := io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
    cli("inspect", f"--input={path}")
    assert rb"\xe9t\xe9 1" in terminal.buffer.getvalue()


@pytest.mark.parametrize(("label", "kind"), [("B-PER", "ner"), ("good", "classify")])
def test_under_a_header_that_suits_two_tasks_the_rows_decide(label, kind, tmp_path, cli):
    (path := tmp_path / "a.csv").write_text(f"text,label\nAnn,{label}\n")
    assert json.loads(cli("inspect", f"--input={path}", "--json").out)["files"] == {str(path): kind}
