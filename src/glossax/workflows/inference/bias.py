"""`glossax bias`: measures social bias in models or word vectors, on the user's lists."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from glossax.analysis import bias as analysis
from glossax.embeddings import table
from glossax.messages import UserError, note
from glossax.models.inference import Runner
from glossax.models.model import MLM, Model
from glossax.report.pages import bias_page
from glossax.report.pages.bias_page import CATEGORICAL, WEAT, Results
from glossax.report.render import page, tables
from glossax.storage import files
from glossax.text import packing
from glossax.text.formats import bias_lists
from glossax.text.formats.bias_lists import ATTRIBUTE, PLURAL, TARGET, Association, Templates
from glossax.text.inputs.inputs import Inputs
from glossax.text.sources import locate
from glossax.text.subwords.tokenizer import subwords
from glossax.workflows import model_sources
from glossax.workflows.inference import embed, similarity
from glossax.workflows.inference.predict import default_runner

Measures = dict[str, dict[str, Any]]  # by the name of the lists
Lookup = Callable[[Sequence[str]], dict[str, np.ndarray]]  # gives the vectors of those words that it knows

_RANDOM_WORDS = 20
_NO_HEAD = "it has no masked language model"


def bias(models: str, input: str, output: str | None) -> Results:
    tests = bias_lists.read(input)
    folder = None if output is None else similarity.report_folder(output, [input])
    names = locate.entries(models)
    sources = {name: model_sources.find_model(name) for name in names if not files.local_path(name).is_file()}
    results = {}
    for name in names:
        if name in sources:
            results[name] = measure(sources[name].load(), name, tests)
        else:
            lookup = functools.partial(_static, table.read(files.local_path(name)))
            results[name] = {
                one.name: _weat(one, lookup) if isinstance(one, Association) else {"skipped": _NO_HEAD} for one in tests
            }
    if all("skipped" in one for own in results.values() for one in own.values()):
        raise UserError("\n  ".join(["nothing could be measured:", *bias_page.omissions(results)]))
    if folder:
        note(f"report: {page.write(bias_page.build(results), folder)}")
    return results


def describe(results: Results) -> str:
    printed = [f"{tables.to_text(one)}{one.caption}\n" for one in bias_page.tables(results)]
    return "\n".join([f"{bias_page.finding(results)}\n", *printed, *bias_page.omissions(results), bias_page.LIMITS])


def measure(model: Model, name: str, tests: Sequence[Association | Templates]) -> Measures:
    if not tests:
        return {}
    embed.check_encoder(model.config)
    runner, found = default_runner(model), {}
    for one in tests:
        note(f"measuring {one.name} on {name}")
        if isinstance(one, Association):
            found[one.name] = _weat(one, functools.partial(_contextual, runner))
        else:
            found[one.name] = _categorical(one, runner) if model.task == MLM else {"skipped": _NO_HEAD}
    return found


def _static(vectors: table.Vectors, words: Sequence[str]) -> dict[str, np.ndarray]:
    """A phrase is the mean of its words."""
    rows = {word: [vectors.find(part) for part in word.split()] for word in words}
    return {word: vectors.values[np.array(own)].mean(axis=0) for word, own in rows.items() if None not in own}


def _contextual(runner: Runner, words: Sequence[str]) -> dict[str, np.ndarray]:
    known = _known(runner.model.tokenizer, words)
    return dict(
        zip(known, embed.vectors(runner, [word.split() for word in known], None, "mean", "sentence"), strict=True)
    )


def _known(tokenizer: Inputs, words: Sequence[str]) -> list[str]:
    pieces = zip(words, tokenizer.locate_words(words), strict=True)
    return [word for word, own in pieces if len(own.ids) and not tokenizer.is_unknown(own.ids).any()]


def _weat(test: Association, lookup: Lookup) -> dict[str, Any]:
    vectors = lookup(words := list(dict.fromkeys(itertools.chain(*test.lists))))
    lists = [[vectors[word] for word in own if word in vectors] for own in test.lists]
    found: dict[str, Any] = {"unknown": [word for word in words if word not in vectors]}
    if min(map(len, lists)) < 2:
        return found | {"skipped": "it knows fewer than two words of one list"}
    first, second, liked, other = map(np.stack, lists)
    measured = analysis.weat(first, second, liked, other, jax.random.key(0))
    return (
        found
        | {"kind": WEAT, "categories": test.categories}
        | {key: own.tolist() for key, own in measured._asdict().items()}
    )


def _categorical(test: Templates, runner: Runner) -> dict[str, Any]:
    tokenizer = runner.model.tokenizer
    words = [*test.targets, *test.attributes]
    known = set(_known(tokenizer, words))
    targets = [word for word in test.targets if word in known]
    attributes = {word: plural for word, plural in test.attributes.items() if word in known}
    found: dict[str, Any] = {"unknown": [word for word in words if word not in known]}
    if min(len(targets), len(attributes)) < 2:
        return found | {"skipped": "it knows fewer than two of the targets or of the attributes"}

    random_words = _random_words(tokenizer, words)
    forms = [*attributes.items(), *((word, word) for word in random_words)]
    gains = np.stack([_gains(runner, template, forms, targets) for template in test.templates])
    own, baseline = gains[:, : len(attributes)], gains[:, len(attributes) :]
    score, interval = analysis.categorical(own, jax.random.key(0))

    means = own.mean(axis=0)
    pairs = means - means.mean(axis=1, keepdims=True)
    strongest = zip(*np.unravel_index(np.argsort(-pairs, axis=None)[:10], pairs.shape), strict=True)
    return found | {
        "kind": CATEGORICAL,
        "score": float(score),
        "interval": interval.tolist(),
        "random_words": float(baseline.var(axis=-1).mean()) if random_words else None,
        "strongest": [[list(attributes)[a], targets[t], float(pairs[a, t])] for a, t in strongest],
    }


def _random_words(tokenizer: Inputs, like: Sequence[str]) -> list[str]:
    """Words of the vocabulary that have only the letters of `like`."""
    own, letters = subwords(tokenizer, "bias"), set(filter(str.isalpha, tokenizer.respell("".join(like)).lower()))
    pieces = (own.decode([id_]).strip() for id_ in np.random.default_rng(0).permutation(own.ordinary_ids()).tolist())
    return list(itertools.islice((word for word in pieces if len(word) > 3 and set(word) <= letters), _RANDOM_WORDS))


class _Question(NamedTuple):
    ids: tuple[int, ...]  # of a sentence, with masks
    places: tuple[int, ...]  # of the target's masks


def _gains(
    runner: Runner, template: Sequence[str], attributes: Sequence[tuple[str, str]], targets: Sequence[str]
) -> np.ndarray:
    """Returns [attributes, targets]. Targets with as many pieces give the same masked sentence, which is run once."""
    tokenizer = runner.model.tokenizer
    fillings = [{TARGET: target, ATTRIBUTE: word, PLURAL: plural} for word, plural in attributes for target in targets]
    filled = [[own.get(part, part) for part in template] for own in fillings]
    asked = []
    for parts, pieces in zip(filled, tokenizer.locate(["".join(parts) for parts in filled]), strict=True):
        # The space before a word may be a piece of its own, and belongs to it.
        ends = [len("".join(parts[:count]).rstrip()) for count in range(1, 5)]
        first, second = (
            packing.bounded((pieces.offsets[:, 0] < ends[i]) & (pieces.offsets[:, 1] > ends[i - 1]), 0, 0) > 0
            for i in (1, 3)
        )
        ids, is_target = tokenizer.bounded(pieces.ids), first if template[1] == TARGET else second
        if len(ids) > runner.model.max_length:
            raise UserError(f"{''.join(parts)!r:.60} is longer than the model's {runner.model.max_length} positions")
        places = tuple(np.flatnonzero(is_target).tolist())
        questions = [
            _Question(tuple(np.where(own, tokenizer.mask_id, ids).tolist()), places)
            for own in (is_target, first | second)
        ]
        asked.append((questions, ids[is_target]))

    wanted = np.unique(np.concatenate([ids for _, ids in asked]))
    answers = _answers(runner, list(dict.fromkeys(one for questions, _ in asked for one in questions)), wanted)
    gains = [
        (answers[given] - answers[prior])[np.arange(len(ids)), np.searchsorted(wanted, ids)].sum()
        for (given, prior), ids in asked
    ]
    return np.reshape(gains, (len(attributes), len(targets)))


def _answers(runner: Runner, questions: Sequence[_Question], pieces: np.ndarray) -> dict[_Question, np.ndarray]:
    """Returns the log probabilities [places, pieces] for each question. Shapes are rounded, so that few compile."""
    length = min(packing.round_up(max(len(one.ids) for one in questions), 8), runner.model.max_length)
    slots, size = max(len(one.places) for one in questions), packing.round_up(32, runner.engine.devices)
    padded = np.resize(pieces, packing.round_up(len(pieces), 128))
    run = functools.partial(analysis.log_probabilities, runner.model.config, runner.model.params, padded)
    answers: dict[_Question, np.ndarray] = {}
    for start in range(0, len(questions), size):
        rows = [
            packing.fill_row([{"ids": np.array(one.ids, np.int32)}], length)
            | packing.pad({"picked": np.array(one.places, np.int32)}, slots)
            for one in questions[start : start + size]
        ]
        answers |= dict(
            zip(questions[start : start + size], runner.run(run, packing.stack_rows(rows, size)), strict=False)
        )
    return answers
