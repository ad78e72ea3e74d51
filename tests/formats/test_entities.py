import pytest

from glossax import UserError
from glossax.tasks.registry import find_task
from glossax.text.formats.words import iob
from tests.samples import INPUTS, awkward

SPANS = [[(0, 2, "PER"), (3, 4, "ORG"), (4, 5, "ORG")], [(3, 6, "LOC")], [(0, 1, "LOC"), (1, 2, "SPORTS-TEAM")]]


NER = find_task("ner")


def content(path, columns=None):
    return [(list(sentence.words), iob.find(sentence.tags)) for sentence in find_task("ner", columns).read(path)]


@pytest.mark.parametrize(("number", "last"), [("09", "12:30"), ("10", "half past"), ("11", "12:30")])
def test_three_layouts_and_schemes_hold_the_same_entities(number, last):
    words, found = zip(*content(awkward(number)), strict=True)
    assert list(map(len, words)) == [7, 8, 2]
    assert (words[1][:2], words[1][-1]) == (["#", "#tide"], last)
    assert list(found) == SPANS


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\t", ","),
        lambda text: text.replace("\t", ";").replace("\n\n", "\n;\n"),
        lambda text: text.replace("\t", "   "),
        lambda text: text.replace("\n", "\t\t\n"),
        lambda text: "Harbour news\n\nWord\tTag\n" + text,
        lambda text: text.replace("B-", "b-").replace("\tO", "\to"),
    ],
    ids=["windows", "commas", "semicolons", "aligned", "padded", "title and header", "lower case"],
)
def test_a_resaved_file_reads_like_the_clean_one(resave, tmp_path):
    (path := tmp_path / "a.txt").write_bytes(resave(awkward("11").read_text()).encode())
    assert content(path) == content(awkward("11"))


def test_universal_ner_has_its_tag_third_and_comments(tmp_path):
    text = "# sent_id = 1\n# text = # Oban\n1\t#\tO\t-\t-\n2\tOban\tB-LOC\tB-ORG\tx\n\n"
    (path := tmp_path / "a.iob2").write_text(text)
    assert content(path) == [(["#", "Oban"], [(1, 2, "LOC")])]
    assert content(path, "2,3") == content(path)
    assert "".join(NER.write(NER.read(path))) == text


def test_a_word_without_a_tag_is_refused_as_gold():
    with pytest.raises(UserError, match=r"ner_missing_tag.tsv:5: a word without a tag"):
        NER.read(INPUTS / "bad" / "ner_missing_tag.tsv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "no sentences"),
        ("Just some running text.\n", "no column of tags"),
        ("Tom B-PER\nReed I-PER\nOban LOC\n", ":3: 'LOC' is not a tag"),
        ("a O\nb O\nPort Ellen B-LOC\n", ":3: 3 columns where other lines have 2"),
        ("a O\n" * 100_001, ":1: a sentence of more than 100,000 words"),
    ],
    ids=range(5),
)
def test_a_malformed_file_is_explained(text, message, tmp_path):
    (path := tmp_path / "a.txt").write_text(text)
    with pytest.raises(UserError, match=message):
        NER.read(path)


def test_an_accent_encoded_in_two_ways_makes_one_type(tmp_path):
    (path := tmp_path / "a.tsv").write_text("New\tB-\u00c9TAT\nYork\tI-E\u0301TAT\n")
    assert content(path) == [(["New", "York"], [(0, 2, "\u00c9TAT")])]
