import random
import textwrap

import pytest

from glossax.text import plain, wrapping
from glossax.text.splitter import Splitter, places
from tests.samples import INPUTS, SAMPLE

SENTENCES = [line for line in (SAMPLE / "raw.txt").read_text().splitlines() if line][:60]


def paragraphs(text, lines="auto"):
    return list(wrapping.paragraphs_of(text, lines))


@pytest.mark.parametrize("width", [32, 60, 79, 120])
def test_wrapped_paragraphs_are_joined_again(width):
    wanted = [" ".join(SENTENCES[start : start + 12]) for start in range(0, 60, 12)]
    assert paragraphs("\n\n".join(textwrap.fill(one, width, break_on_hyphens=False) for one in wanted)) == wanted


def test_a_title_above_a_wrapped_paragraph_stays_apart():
    body = " ".join(SENTENCES[:12])
    assert paragraphs(f"The ferry\r\n{textwrap.fill(body, 60)}") == ["The ferry", body]


def test_a_paragraph_of_more_lines_than_are_examined_at_once_is_joined():
    body = " ".join(SENTENCES * 2)
    assert paragraphs(textwrap.fill(body, 40, break_on_hyphens=False)) == [body]


@pytest.mark.parametrize("punctuated", [1, 0.5, 0.1, 0])
@pytest.mark.parametrize("seed", range(5))
def test_sentences_on_lines_of_their_own_stay_apart(seed, punctuated):
    rng = random.Random(seed)
    words = [word for sentence in SENTENCES for word in sentence.split() if word.isalpha()]
    lines = [" ".join(rng.choices(words, k=rng.randint(3, 20))) + "." * (rng.random() < punctuated) for _ in range(30)]
    assert paragraphs("\n".join(lines)) == lines


def test_lines_join_with_no_space_in_chinese_and_after_a_hyphen():
    chinese = "渡船在早上九点离开码头，并且在潮水转向之前回来。没有人在意下雨，因为大家都带了伞。"
    assert paragraphs("\n".join(textwrap.wrap(chinese, 17))) == [chinese]
    text = "The ferry leaves the quay with a well-\nknown crew."
    assert paragraphs(text) == ["The ferry leaves the quay with a well-known crew."]
    assert [text[a:b] for a, b in places(text, paragraphs(text)[0].split())][-2:] == ["well-\nknown", "crew."]


@pytest.mark.parametrize(
    ("name", "lines", "expected"),
    [
        ("13a", "auto", ["Sie rief: „Wir legen ab.“", "Dann regnete es."]),
        (
            "13b",
            "auto",
            ["The ferry leaves the quay at nine and comes back before the tide turns.", "Nobody minds the rain."],
        ),
        (
            "13b",
            "paragraphs",
            ["The ferry leaves the quay at nine and", "comes back before the tide turns.", "Nobody", "minds the rain."],
        ),
        (
            "13b",
            "sentences",
            ["The ferry leaves the quay at nine and", "comes back before the tide turns. Nobody", "minds the rain."],
        ),
        ("13c", "auto", ["The log was kept by M. T. Vole for years."]),
    ],
)
def test_the_reported_files_are_split_as_a_reader_would(name, lines, expected):
    (path,) = INPUTS.glob(f"layouts/{name}*")
    found = plain.read_sentences(path, Splitter(Splitter.by_rules({}).segment, lines))
    assert [sentence.lines[:2] for sentence in found] == [
        (f"# sent_id = {number}", f"# text = {text}") for number, text in enumerate(expected, start=1)
    ]


def test_wrapped_joins_short_lines_too():
    assert paragraphs("The ferry\nleft.\n\nWe\nwait.", "wrapped") == ["The ferry left.", "We wait."]
