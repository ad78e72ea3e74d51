import tracemalloc

import pytest

from glossax.text.corpus import holding_out
from glossax.text.corpus.documents import Paragraph


def numbered(count, copies=1):
    """Of 100 characters each."""
    return (Paragraph(n, f"{n:08} {'boat ' * 18}.") for _ in range(copies) for n in range(count))


@pytest.mark.parametrize(
    ("count", "copies", "sample_size", "expected"),
    [
        (9, 1, None, 0),
        (9, 500, None, 0),
        (200, 1, None, 20),
        (1000, 1, None, 50),
        (5000, 1, None, 100),
        (5000, 3, None, 100),
        (5000, 1, 20_000, 20),
        (50_000, 1, None, pytest.approx(1000, rel=0.05)),
    ],
)
def test_how_many_distinct_paragraphs_are_held_out(count, copies, sample_size, expected):
    chosen = holding_out.choose(numbered(count, copies), sample_size)
    assert len(set(chosen)) == len(chosen) == expected
    assert chosen == sorted(chosen)


def test_the_choice_is_spread_over_the_text_whatever_its_order():
    chosen = holding_out.choose(numbered(5000))
    assert holding_out.choose(reversed(list(numbered(5000)))) == chosen[::-1]
    assert {document // 1000 for document, _ in chosen} == {0, 1, 2, 3, 4}


def test_a_large_text_is_not_held_in_memory(monkeypatch):
    monkeypatch.setattr(holding_out, "MOST", 10_000)
    tracemalloc.start()
    chosen = holding_out.choose(numbered(20_000))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(chosen) == 100
    assert peak < 200_000  # a tenth of the text
