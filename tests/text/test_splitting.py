import pytest

from glossax.text import conllu, sentence_ends, splitting
from glossax.text.splitter import Splitter
from glossax.text.splitting import Token
from tests.samples import awkward


def tokens(text):
    """`|` parts tokens with no space between them, and `=` gives a token's words."""
    found = []
    for run in text.split():
        for index, part in enumerate(parts := run.split("|"), start=1):
            form, _, words = part.partition("=")
            found.append(Token(form, words.split("+") if words else [form], index == len(parts)))
    return found


@pytest.mark.parametrize(
    ("training", "expected"),
    [
        ("", "I don't know|, see https://a.org/b?c or @me|."),
        ("l'|eau d'|ici aujourd'hui l'|air du=de+le port", "L'|homme Du=De+le jour d’|aujourd'hui"),
        ("we do|n't go", "I do|n't know"),
        ("il-|kelb u l-|qattus", "id-|dar"),
        ("a well-known boat", "an ill-made net"),
    ],
)
def test_text_is_split_as_the_training_data_is(training, expected):
    wanted = tokens(expected)
    text = "".join(token.form + " " * token.space_after for token in wanted)
    assert splitting.split_tokens(text, splitting.learn([tokens(training)])) == wanted


@pytest.mark.parametrize(
    "sentences",
    [
        ['He said "Go."', "It cost 3.5 pounds, etc. or so!", "Why?"],
        ["渡船走了。", "“他来了。”", "好。"],
        ["J. R. Vole and A.B. Reed row.", "So do I.", "She is 25.", "Nobody minds."],
        ["1. Am 3. Oktober fuhr das 2. Boot.", "„Halt!“", "Er rief: »Los.«", "»Gut.«", "Bis 4. Mai."],
        ["Il dit : « Partons. »", "« Oui ! »", "Bien."],
        ["เรือข้ามฟาก ออกจากท่าเวลาเก้าโมงและกลับมาก่อนที่น้ำจะเปลี่ยนทิศทางทุกวัน", "ไม่มีใครสนใจฝน"],
    ],
)
def test_sentences_end_at_their_marks(sentences):
    text = ("" if "。" in sentences[0] else " ").join(sentences)
    found = sentence_ends.split_sentences(splitting.split_tokens(text, {}))
    assert ["".join(token.form + " " * token.space_after for token in one).strip() for one in found] == sentences


@pytest.mark.parametrize("text", ["and so on " * 3000, "渡船" * 3000])
def test_text_with_no_punctuation_is_cut_into_sentences_that_a_parser_takes(text):
    lengths = list(map(len, sentence_ends.split_sentences(found := splitting.split_tokens(text, {}))))
    assert (max(lengths) <= 1000, sum(lengths)) == (True, len(found))


def test_tokens_go_to_conllu_and_back():
    for sentence in conllu.read(awkward("04")):
        again = conllu.Sentence.from_tokens(sentence.tokens, path="", line_number=1)
        assert (again.words, again.tokens) == (sentence.words, sentence.tokens)


def test_no_rule_that_is_handed_on_has_part_of_a_number():
    public = {"1 l' eau": True, "2 covid -0": False, "3 0- ish": False, "4 0- 0": False, "5 0 -": False}
    private = {"3 -0 -7788": False, "3 0- 7788": False, "2 555- 0-": False, "1 tel: 5": True, "2 ٥٥٥ -0": False}
    assert splitting.without_private({"cuts": public | private})["cuts"] == public


@pytest.mark.parametrize(
    ("first", "later", "lengths"),
    [("a nana|.", "", [3, 3]), ("A nana|.", "", [6]), ("A nana|.", "a nana|.", [3, 3]), ("ገና መጣ|።", "", [6])],
)
def test_a_sentence_may_begin_in_lower_case_if_those_in_training_do(first, later, lengths):
    rules = splitting.learn([tokens(first)])
    if later:
        rules = splitting.joined(rules, splitting.learn([tokens(later)]))
    (found,) = Splitter.by_rules(rules).sentences(["ne taara. i nana?"])
    assert list(map(len, found)) == lengths
