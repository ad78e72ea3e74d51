import numpy as np
import pytest

from glossax.analysis import probes, relatedness
from glossax.analysis.relatedness import Profile
from glossax.studies.typology import probing


def test_each_telling_dimension_is_the_best_by_brute_force():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=300)
    vectors = (rng.normal(size=(300, 9)) + rng.normal(size=(3, 9))[labels]) @ rng.normal(size=(9, 9))
    means = np.stack([vectors[labels == label].mean(axis=0) for label in range(3)])[labels]
    within, between = np.cov((vectors - means).T, bias=True), np.cov(means.T, bias=True)
    within += 0.01 * np.diag(np.diag(within))

    def separation(columns):
        return np.trace(np.linalg.solve(within[np.ix_(columns, columns)], between[np.ix_(columns, columns)]))

    chosen = []
    for _ in range(5):
        chosen.append(max(set(range(9)) - set(chosen), key=lambda column: separation([*chosen, column])))
    assert probes.telling_dimensions(vectors, labels, 3, 5).tolist() == chosen


def test_a_planted_feature_is_found_and_one_that_only_marks_families_is_not():
    rng, names = np.random.default_rng(0), [f"language{number}" for number in range(60)]
    families = {name: f"family{number // 3}" for number, name in enumerate(names)}
    planted = dict(zip(names, rng.choice(["a", "b"], 60), strict=True))
    by_family = dict(zip(names, rng.permutation(["a", "b"] * 10).repeat(3), strict=True))
    centres = 3 * rng.normal(size=(20, 24)).repeat(3, axis=0) + rng.normal(size=(60, 24))
    centres[:, 0] = [8 if planted[name] == "a" else -8 for name in names]
    vectors = {name: centre + rng.normal(size=(1, 20, 24)) for name, centre in zip(names, centres, strict=True)}

    found = probing.of_typology(vectors, families, planted, 0)
    assert np.mean(found["probe"]) > 0.95
    assert [np.mean(found[key]) for key in ("control", "without_mean")] == pytest.approx([0.5, 0.5], abs=0.15)
    assert np.mean(probing.of_typology(vectors, families, by_family, 0)["probe"]) < 0.7


def test_sources_rank_by_their_letters_and_word_order():
    def profile(text, tags):
        return Profile.of([text.split()] * 9, [tags.split()] * 9)

    target = profile("the old boat", "DET ADJ NOUN")
    sources = {
        "far": profile("qux wyz jik", "NOUN ADJ DET"),
        "same order": profile("qux wyz jik", "DET ADJ NOUN"),
        "same": profile("The OLD boat", "DET ADJ NOUN"),
    }
    ranked = relatedness.ranked({name: relatedness.between(target, own) for name, own in sources.items()})
    assert list(ranked.items()) == [("same", 0), ("same order", pytest.approx(0.5)), ("far", pytest.approx(1))]
    assert relatedness.ranked({"a": {"tags": 0.2, "wals": 0.6}, "b": {"tags": 0.4}}) == pytest.approx(
        {"a": 0.4, "b": 0.5}
    )
