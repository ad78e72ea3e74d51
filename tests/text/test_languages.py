import collections

import numpy as np
import pytest

from glossax.text.corpus import balancing, decontamination, tokenizing
from glossax.text.corpus.tokenized import Corpus


@pytest.mark.parametrize(
    ("exponent", "shares"), [(1, [100 / 111, 10 / 111, 1 / 111]), (0.5, [0.7061, 0.2233, 0.0706]), (0, [1 / 3] * 3)]
)
def test_shares_of_an_epoch_follow_the_exponent(exponent, shares, tokenizer, tmp_path, monkeypatch):
    monkeypatch.setattr(tokenizing, "SHARD_CHARACTERS", 1000)
    monkeypatch.setattr("loky.cpu_count", lambda: 1)
    parts = []
    for word, lines in [("the", 10_000), ("of", 1000), ("in", 100)]:
        (path := tmp_path / word).write_text((f"{word} " * 6 + "\n") * lines)
        parts.append(tokenizing.Tokenizing(tokenizing.Text(paths=[path]), tokenizer, 8).load())
    blend = Corpus.joined(balancing.sampled(parts, exponent, seed=0))
    drawn = np.array([count for _, count in collections.Counter(row["ids"][1] for row in blend).items()])
    assert drawn / drawn.sum() == pytest.approx(shares, abs=1e-3)
    assert blend.piece_count == 8 * drawn.sum()


def test_lines_are_repeated_a_fractional_number_of_times():
    assert "".join(balancing.repeated("abcd", 1.5)) == "abbcdd"


@pytest.mark.parametrize(
    ("line", "is_found"),
    [
        ("THE FERRY doesn't leave before noon", True),
        ("It rained. The ferry does n't leave before noon! So we sat.", True),
        ("Yes!", True),
        ("Tickets are sold on the north pier.", True),
        ("Yes, it does.", False),
        ("The ferry doesn't leave.", False),
        ("...", False),
    ],
)
def test_held_out_sentences_are_found_in_raw_text(line, is_found):
    texts = ["The ferry does n't leave before noon .", "yes .", "!", "Hurry up. Tickets are sold on the north pier."]
    assert decontamination.HeldOut(texts).occurs_in(line) == is_found
