"""Word features under a BiLSTM, with the encoder frozen or not, and ensembles of such heads."""

import dataclasses
import functools
import operator

import jax
import numpy as np
import optax
import pytest

from glossax.models.layers.attention import MASKED_LOGIT
from glossax.models.model import new_model
from glossax.tasks import growing, scorers
from glossax.tasks.heads import Heads
from glossax.tasks.registry import TASKS
from glossax.tasks.task import StepInfo, summed_cross_entropy
from glossax.tasks.ud import morphology
from glossax.tasks.ud.biaffine import Parser
from glossax.tasks.ud.network import Top
from glossax.text import conllu, packing
from glossax.workflows.inference.predict import default_runner
from tests.samples import SAMPLE

SENTENCES = conllu.read(SAMPLE / "dev.conllu")[:4]
NETWORK = {"features": "layers+letters+words", "pooling": "mean", "width": 8, "members": 1}
OPTIONS = NETWORK | {"recipe": "frozen", "smoothing": 0.0, "exchange": 0.0}


@pytest.fixture(scope="module")
def encoder(tokenizer):
    return new_model("tiny", tokenizer, 128, jax.random.key(0))


def ready(encoder, **options):
    """Returns a parser's task and a runner. No weight of the head is zero, so that each of them matters."""
    task = TASKS["ud"].but(options=OPTIONS | options)
    task = task.but(labels=task.learn_labels(SENTENCES)).fit(SENTENCES, encoder.tokenizer)
    task = task.precompute(lambda: default_runner(encoder), SENTENCES)
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: task.init_head(encoder.config, jax.random.key(0)))
    head = jax.tree.map(lambda shape: rng.normal(0, 0.1, shape.shape).astype(np.float32), shapes)
    return task, default_runner(dataclasses.replace(encoder, params=encoder.params | {"head": head}))


def in_order(scores):
    return [own for _, own in sorted(scores, key=operator.itemgetter(0))]


@pytest.mark.parametrize(("recipe", "pooling"), [("frozen", "mean"), ("unfrozen", "mean"), ("unfrozen", "first")])
def test_a_packed_training_row_scores_each_sentence_as_prediction_does_alone(recipe, pooling, encoder):
    task, runner = ready(encoder, recipe=recipe, pooling=pooling)
    segments = task.encode(SENTENCES, encoder.tokenizer, 128)
    batch = packing.stack_rows([packing.fill_row(segments, 128)], 1)
    logits = jax.jit(task.logits, static_argnums=0)(encoder.config, runner.model.params, batch)

    start = 0
    for sentence, segment in zip(SENTENCES, segments, strict=True):
        ((_, alone),) = task.scorer(runner, [sentence])(["tags", "heads"])
        nodes = slice(start, start + 1 + len(sentence))
        np.testing.assert_allclose(logits["tags"][0, nodes][1:], alone["tags"], atol=2e-3)
        np.testing.assert_allclose(logits["heads"][0, nodes, nodes][1:], alone["heads"], atol=2e-3)
        assert segment["gold_heads"][1 : 1 + len(sentence)].tolist() == list(sentence.heads)
        start += packing.length_of(segment)


def test_each_word_of_a_long_sentence_is_a_target_once_under_an_unfrozen_encoder(encoder):
    task, _ = ready(encoder, recipe="unfrozen")
    windows = task.encode(SENTENCES[:1], encoder.tokenizer, 6)
    tags = [task.labels["tags"][tag] for window in windows for tag in window["gold_tags"] if tag != packing.IGNORE]
    assert len(windows) > 2
    assert tags == list(SENTENCES[0].column("upos"))


def test_a_new_head_standardises_the_vectors_of_its_training_data(encoder):
    task, _ = ready(encoder)
    mix = task.init_head(encoder.config, jax.random.key(0))["features"]["layers"]
    standardised = (np.concatenate(list(task.vectors.values())) - mix["mean"]) * mix["scale"]
    np.testing.assert_allclose(standardised.mean(axis=0), 0, atol=1e-3)
    np.testing.assert_allclose(standardised.std(axis=0), 1, atol=1e-3)


@pytest.mark.parametrize("members", [1, 3])
def test_a_head_has_the_shapes_that_its_task_expects(members, encoder):
    task, runner = ready(encoder, members=members)
    expected = task.head_shapes(runner.model.config)
    assert jax.tree.map(np.shape, expected) == jax.tree.map(np.shape, runner.model.params["head"])


def test_an_ensemble_scores_the_mean_of_its_members_and_each_learns_alone(encoder):
    task, runner = ready(encoder, members=2)
    single, params = task.but(options=OPTIONS), runner.model.params
    members = [params | {"head": jax.tree.map(operator.itemgetter(index), params["head"])} for index in (0, 1)]
    runners = [default_runner(dataclasses.replace(runner.model, params=own)) for own in members]
    first, second = (in_order(single.scorer(own, SENTENCES)(["tags", "heads"])) for own in runners)
    for together, one, other in zip(
        in_order(task.scorer(runner, SENTENCES)(["tags", "heads"])), first, second, strict=True
    ):
        np.testing.assert_allclose(together["heads"], (one["heads"] + other["heads"]) / 2, atol=1e-6)

    row = packing.fill_row(task.encode(SENTENCES, encoder.tokenizer, 64), 64)
    row = Heads({"ud": task}).finish_row("ud", row, np.random.default_rng(0), StepInfo(0, 0))
    batch = packing.stack_rows([row | {"seeds": np.uint32(0)}], 1)
    together, alone = (jax.jit(functools.partial(Heads({"ud": own}).losses, encoder.config)) for own in (task, single))
    apart = [alone(own, batch | {"seeds": batch["seeds"] + index}) for index, own in enumerate(members)]
    for name, loss in together(params, batch).items():
        np.testing.assert_allclose(loss, (apart[0][name] + apart[1][name]) / 2, rtol=1e-5)


def test_a_set_of_features_scores_the_sum_of_its_features(encoder):
    sets = morphology.feature_sets(["Case=Nom", "Case=Nom|Number=Plur", "Number=Plur", "_"])
    top, batch = Top(encoder.config, (("feats", 4),), 0, 0.0, False, 0, sets), {"states": np.zeros((1, 1, 2))}
    params = top.init(jax.random.key(0), batch)["params"]
    params["each_feature"]["bias"] = np.array([1.0, 10, 100])
    assert top.apply({"params": params}, batch)["feats"].ravel().tolist() == [1, 11, 10, 100]


def test_a_head_grows_for_new_features_and_keeps_the_scores_of_the_old(encoder):
    def head(classes):
        task = TASKS["ud"].but(options=OPTIONS, labels={"tags": ["X"], "feats": classes})
        top = task.top(encoder.config)
        return task.labels, top, top.init(jax.random.key(len(classes)), batch)["params"]

    batch = {"states": np.ones((1, 1, 8))}
    (old_labels, old, before), (labels, new, fresh) = head(["A=1", "B=1"]), head(["A=1", "B=1", "A=2|B=2|C=1"])
    grown = growing.weights(before, fresh, old_labels, labels)
    np.testing.assert_allclose(
        new.apply({"params": grown}, batch)["feats"][..., :2], old.apply({"params": before}, batch)["feats"], atol=1e-6
    )


def test_scorers_that_yield_in_different_orders_are_averaged_by_sentence():
    def scorer(order, factor):
        return lambda wanted, decided: ((index, {"tags": np.array([factor * index])}) for index in order)

    found = in_order(scorers.averaged([scorer([0, 1, 2], 1), scorer([2, 0, 1], 3)])(["tags"]))
    assert [own["tags"].item() for own in found] == [0, 2, 4]


def test_smoothing_equals_that_of_optax_over_the_classes_that_are_not_masked():
    logits, targets = np.random.default_rng(0).normal(size=(3, 4)), np.array([2, packing.IGNORE, 0])
    smoothed = optax.smooth_labels(np.eye(4)[[2, 0]], 0.1)
    expected = optax.softmax_cross_entropy(logits[[0, 2]], smoothed).sum()
    masked = np.pad(logits, ((0, 0), (0, 2)), constant_values=MASKED_LOGIT)
    np.testing.assert_allclose(summed_cross_entropy(masked, targets, 0.1), expected, rtol=1e-5)


def test_distances_are_exact_when_short_and_do_not_apply_to_the_root():
    parser, states = Parser(1, 0.0, "float32", scores_distance=True), np.ones((1, 200, 2), np.float32)
    positions = np.arange(200)[None]
    params = parser.init(jax.random.key(0), states, positions, method="arcs")["params"]
    params["distance"]["bias"] = np.arange(-16.0, 17)
    (scores,) = parser.apply({"params": params}, states, positions, method="arcs")
    assert scores[100, [93, 99, 101, 108, 116, 132, 199, 1]].tolist() == [-7, -1, 1, 8, 11, 14, 16, -16]
    assert not scores[:, 0].any()
