"""Sets up the probes of typology and of morphology: their labels, what is held out, and their controls."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from glossax.analysis import probes
from glossax.models.inference import Runner
from glossax.text.composing import lowered
from glossax.text.conllu import Sentence
from glossax.workflows.inference import embed

_FOLDS, _CONTROLS = 5, 5
_POINTS = 16  # for each language, each the mean of some of its sentences
_MOST_WORDS, _FEWEST_WORDS = 3000, 20  # of a feature; of one of its values
_FEWEST_LEMMAS = 10  # among the test words, since the intervals resample them
_DIMENSIONS = 50


def of_typology(
    vectors: Mapping[str, np.ndarray], families: Mapping[str, str], values: Mapping[str, str], seed: int
) -> dict[str, Any]:
    """Probes one feature at each hidden state. `vectors` [states, sentences, width] has the texts that have a value.

    Returns each text's accuracy, from the probe that saw none of its family. The control permutes the values.
    """
    names, classes = list(values), sorted(set(values.values()))
    if len(classes) < 2 or len({families[name] for name in names}) < 3:
        return {"skipped": "it needs two values, and languages of three families"}
    rng, folds = np.random.default_rng(seed), _folds([families[name] for name in names])
    gold = np.array([classes.index(values[name]) for name in names])
    labels = np.stack([gold, *(rng.permutation(gold) for _ in range(_CONTROLS))])

    points = np.stack([_means(vectors[name]) for name in names], axis=1)  # [states, texts, points, width]
    without_mean = points - points.mean(axis=2, keepdims=True) + points.mean(axis=(1, 2), keepdims=True)
    count = folds.max() + 1
    by_point = labels.repeat(count, axis=0).repeat(_POINTS, axis=1)
    is_training = np.tile(folds != np.arange(count)[:, None], (len(labels), 1)).repeat(_POINTS, axis=1)

    accuracies = []
    for pair in zip(points, without_mean, strict=True):
        own, others = (one.reshape(-1, one.shape[-1]) for one in pair)
        guesses = np.asarray(probes.predictions(own, others, by_point, is_training, len(classes)))
        held_out = guesses.reshape(2, len(labels), count, len(names), _POINTS)[:, :, folds, np.arange(len(names))]
        accuracies.append((held_out == labels[..., None]).mean(axis=-1))
    found = np.array(accuracies)  # [states, 2, labellings, texts]
    return {
        "texts": names,
        "probe": found[:, 0, 0].tolist(),
        "control": found[:, 0, 1:].mean(axis=1).tolist(),
        "without_mean": found[:, 1, 0].tolist(),
        "majority": [
            int(np.bincount(gold[folds != fold]).argmax() == own) for fold, own in zip(folds, gold, strict=True)
        ],
    }


def _means(vectors: np.ndarray) -> np.ndarray:
    groups = np.array_split(np.arange(max(vectors.shape[1], _POINTS)) % vectors.shape[1], _POINTS)
    return np.stack([vectors[:, group].mean(axis=1, dtype=np.float32) for group in groups], axis=1)


def _folds(families: Sequence[str]) -> np.ndarray:
    """Gives each family, from the largest, to the fold that is smallest so far."""
    sizes, places = np.zeros(_FOLDS), {}
    for family, size in Counter(families).most_common():
        places[family] = sizes.argmin()
        sizes[places[family]] += size
    return np.array([places[family] for family in families])


def of_morphology(runner: Runner, sentences: Sequence[Sentence], features: Sequence[str], seed: int) -> dict[str, Any]:
    """Probes each feature of FEATS on the words that have it. No lemma is in both the training and the test words."""
    words = [(number, index) for number, sentence in enumerate(sentences) for index in range(len(sentence))]
    columns = {name: [cell for one in sentences for cell in one.column(name)] for name in ("form", "lemma", "feats")}
    lemmas = [
        lowered(form if lemma == "_" else lemma) for form, lemma in zip(columns["form"], columns["lemma"], strict=True)
    ]
    is_test = np.array([random.Random(f"{seed} {lemma}").random() < 0.3 for lemma in lemmas])
    by_word = [dict(part.lower().partition("=")[::2] for part in cell.split("|")) for cell in columns["feats"]]

    found: dict[str, Any] = {}
    states: list[np.ndarray] = []
    for feature in features:
        values = [own.get(feature.lower()) for own in by_word]
        classes = sorted(value for value, count in Counter(values).items() if value and count >= _FEWEST_WORDS)
        chosen = [index for index, value in enumerate(values) if value in classes][:_MOST_WORDS]
        tested = [lemmas[index] for index in chosen if is_test[index]]
        trained = {values[index] for index in chosen if not is_test[index]}
        if len(trained) < 2 or len(tested) < _FEWEST_WORDS or len(set(tested)) < _FEWEST_LEMMAS:
            found[feature] = {"skipped": f"it has no two values with {_FEWEST_WORDS} words each, over enough lemmas"}
            continue
        states = states or embed.hidden_states(runner, [one.words for one in sentences], "mean")
        vectors = np.stack([states[words[index][0]][:, words[index][1]] for index in chosen], axis=1)
        labels = np.array([classes.index(values[index] or "") for index in chosen])
        found[feature] = _of_words(vectors, labels, is_test[chosen], [lemmas[index] for index in chosen])
    return found


def _of_words(vectors: np.ndarray, labels: np.ndarray, is_test: np.ndarray, lemmas: Sequence[str]) -> dict[str, Any]:
    """Returns tallies for each test lemma. The dimensions are chosen two thirds of the way up."""
    classes, state = int(labels.max()) + 1, round(2 * (len(vectors) - 1) / 3)
    owners = np.unique(np.array(lemmas)[is_test], return_inverse=True)[1]

    def hits(guesses: np.ndarray) -> list[int]:
        return [int(count) for count in np.bincount(owners, (guesses == labels)[is_test])]

    def probed(own: np.ndarray) -> list[int]:
        return hits(np.asarray(probes.predictions(own, own, labels[None], ~is_test[None], classes))[0, 0])

    width = vectors.shape[-1]
    dimensions = probes.telling_dimensions(
        vectors[state, ~is_test], labels[~is_test], classes, min(_DIMENSIONS, width // 4)
    )
    return {
        "words": np.bincount(owners).tolist(),
        "probe": list(map(probed, vectors)),
        "majority": hits(np.full_like(labels, np.bincount(labels[~is_test]).argmax())),
        "state": state,
        "width": width,
        "dimensions": dimensions.tolist(),
        "few": probed(vectors[state][:, np.asarray(dimensions)]),
    }
