import numpy as np
import pytest
from scipy import special, stats

from glossax.tasks import soft_targets
from glossax.tasks.registry import TASKS
from glossax.tasks.soft_targets import CLASSES, LOGITS
from glossax.text import conllu
from glossax.text.packing import IGNORE
from tests.samples import SAMPLE

TEACHER, STUDENT = np.random.default_rng(0).normal(0, 2, (2, 3, 6)).astype(np.float32)
GOLD = np.array([0, IGNORE, 0])


def loss(student, teacher, temperature):
    kept = soft_targets.likeliest("x", teacher)
    return float(soft_targets.divergence(student, kept[CLASSES + "x"], kept[LOGITS + "x"], GOLD, temperature))


@pytest.mark.parametrize("temperature", [1.0, 2.0])
def test_the_loss_is_the_scaled_divergence_and_a_perfect_student_has_none(temperature):
    wanted, found = (special.softmax(one[[0, 2]] / temperature, axis=-1) for one in (TEACHER, STUDENT))
    assert loss(STUDENT, TEACHER, temperature) == pytest.approx(
        temperature**2 * stats.entropy(wanted, found, axis=-1).sum(), 1e-4
    )
    assert loss(TEACHER + 3, TEACHER, temperature) == pytest.approx(0, abs=1e-5)


def test_each_of_several_labels_is_its_own_choice():
    wanted, found = (special.expit(one[[0, 2]] / 2) for one in (TEACHER, STUDENT))
    expected = 4 * (special.rel_entr(wanted, found) + special.rel_entr(1 - wanted, 1 - found)).sum()
    assert float(soft_targets.binary_divergence(STUDENT, TEACHER, GOLD, 2.0)) == pytest.approx(expected, 1e-4)


def test_the_teachers_heads_follow_their_words_into_pieces_and_windows(tokenizer):
    sentences = conllu.read(SAMPLE / "dev.conllu")[:20]
    task = TASKS["parse"].but(temperature=2.0)
    task = task.but(labels=task.learn_labels(sentences))
    scores = []
    for one in sentences:
        relations = [task.indices["relations"][name] for name in one.column("deprel")]
        scores.append(
            soft_targets.likeliest("heads", 9 * np.eye(1 + len(one))[one.heads])
            | soft_targets.likeliest("relations", 9 * np.eye(len(task.labels["relations"]))[relations])
        )
    taught, gold = task.encode_taught(sentences, scores, tokenizer, 12), task.encode(sentences, tokenizer, 12)
    assert len(taught) > len(sentences)
    for own, expected in zip(taught, gold, strict=True):
        has_head = expected["gold_heads"] != IGNORE
        np.testing.assert_array_equal(own["gold_relations"], expected["gold_relations"])
        np.testing.assert_array_equal(own[CLASSES + "heads"][has_head, 0], expected["gold_heads"][has_head])
        is_possible = own[LOGITS + "heads"][has_head] > soft_targets.IMPOSSIBLE
        heads = own[CLASSES + "heads"][has_head][is_possible]
        assert ((heads == 0) | (own["is_word"][heads] == 1)).all()
