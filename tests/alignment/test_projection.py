import random

import pytest

from glossax.alignment import projection


def test_a_compound_takes_the_annotation_of_its_head():
    heads = [2, 3, 0, 3]  # energy policy changed today
    links = {(0, 1), (1, 1), (2, 0), (3, 2), (3, 3)}  # änderte Energiepolitik heute Tag
    taken = projection.origins(links, 4, projection.depths(heads))
    assert taken == [2, 1, None, None]
    assert projection.heads(heads, links, taken) == [0, 1, None, None]
    assert projection.origins(links, 4) == [2, None, None, None]


@pytest.mark.parametrize("seed", range(20))
def test_any_links_give_a_forest_with_at_most_one_root(seed):
    rng = random.Random(seed)
    order, given = rng.sample(range(8), 8), [0] * 8
    for place, word in enumerate(order[1:], start=1):
        given[word] = 1 + rng.choice(order[:place])
    links = {(rng.randrange(8), rng.randrange(5)) for _ in range(9)}
    heads = projection.heads(given, links, projection.origins(links, 5, projection.depths(given)))
    assert heads.count(0) <= 1
    for head in heads:
        for _ in heads:
            head = head and heads[head - 1]
        assert not head


def test_a_tag_that_is_unusual_for_its_word_is_dropped_unless_the_spelling_is_the_same():
    pairs = [(["le"], ["bi"])] * 9 + [(["chat"], ["Bi"]), (["bi"], ["bi"])]
    found = projection.tags(pairs, [["DET"]] * 9 + [["NOUN"], ["X"]], [[0]] * 11)
    assert found == [["DET"]] * 9 + [["_"], ["X"]]


def test_punctuation_links_only_to_punctuation():
    assert projection.plausible((["a", ","], ["b", "."]), {(0, 0), (0, 1), (1, 0), (1, 1)}) == {(0, 0), (1, 1)}


@pytest.mark.parametrize(
    ("links", "expected"),
    [
        ({(0, 3), (1, 1), (3, 0)}, "B-LOC B-PER I-PER I-PER O O"),
        ({(0, 1), (2, 2)}, "_ B-PER O _ _ _"),  # the place has no link
        ({(0, 0), (1, 2), (3, 1), (2, 4)}, "_ _ _ _ O _"),  # they clash
        ({(0, 0), (1, 5), (3, 2)}, "_ _ B-LOC _ _ _"),  # the person would be too long
    ],
)
def test_entities(links, expected):
    assert projection.entities(["B-PER", "I-PER", "O", "B-LOC"], links, 6) == expected.split()
