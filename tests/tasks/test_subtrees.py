import numpy as np

from glossax.tasks.ud.subtrees import Subtrees
from glossax.text import conllu, packing
from glossax.text.packing import IGNORE
from tests.samples import SAMPLE, is_tree


def segment(words, heads, relations):
    arrays = {"words": words, "gold_heads": heads, "gold_relations": relations}
    return {name: packing.bounded(np.array(values), IGNORE, IGNORE) for name, values in arrays.items()}


def test_a_subtree_is_replaced_by_one_with_its_relation_and_length_but_another_shape():
    # "big dogs bark", and "sleep cats black": the subjects have their adjectives on different sides.
    barking, sleeping = segment([1, 2, 3], [2, 3, 0], [5, 6, 7]), segment([11, 12, 13], [0, 1, 2], [7, 6, 4])
    row = packing.fill_row([barking], 6)
    new = Subtrees([sleeping]).exchanged(row, 1.0, np.random.default_rng(0))
    assert [new[name][1:4].tolist() for name in barking] == [[12, 13, 3], [3, 1, 0], [6, 4, 7]]
    assert row["words"][1:4].tolist() == [1, 2, 3]


def test_exchanged_rows_hold_trees_whose_words_keep_their_relations():
    sentences = conllu.read(SAMPLE / "dev.conllu")
    relations = sorted({relation for sentence in sentences for relation in sentence.column("deprel")})
    segments, relation_of = [], []
    for sentence in sentences:
        own = [relations.index(relation) for relation in sentence.column("deprel")]
        segments.append(segment(len(relation_of) + np.arange(len(own)), sentence.heads, own))
        relation_of += own
    row = packing.fill_row(segments, 500)
    for seed in range(10):
        new = Subtrees(segments).exchanged(row, 0.5, np.random.default_rng(seed))
        assert 0.2 < np.mean((new["words"] != row["words"])[row["gold_heads"] != IGNORE]) < 0.8
        for number in range(1, len(segments) + 1):
            words, heads, labels = (new[name][new["segments"] == number][1:-1] for name in segments[0])
            assert is_tree(heads.tolist())
            assert labels.tolist() == [relation_of[word] for word in words]


def test_a_sentence_with_a_missing_head_is_left_alone():
    whole, partial = segment([1, 2, 3], [2, 3, 0], [5, 6, 7]), segment([4, 5, 6], [IGNORE, 3, 0], [IGNORE, 6, 7])
    row = packing.fill_row([partial], 5)
    np.testing.assert_equal(Subtrees([whole]).exchanged(row, 1.0, np.random.default_rng(0)), row)
