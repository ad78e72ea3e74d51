"""The report of a benchmark: models' means as in XTREME (Hu et al. 2020), their gaps, and whom they serve."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from glossax.messages import plural
from glossax.report import bootstrap
from glossax.report.blocks import Block, Cell, Finding, Heading, Note, Number, Table
from glossax.report.pages import outcomes
from glossax.report.pages.outcomes import Row
from glossax.text.languages import in_words

Suite = Mapping[str, Any]  # as the study's record has it

_XTREME = {"nli": "sentence pairs", "pos": "tagging", "ner": "entities", "qa": "questions", "retrieval": "retrieval"}
_INTERVALS = "Brackets are 95% bootstrap intervals over the examples."


@dataclasses.dataclass(frozen=True, kw_only=True)
class Score:
    """Of one model on one test set. The arrays are from `bootstrap.resample`."""

    task: str
    language: str
    script: str
    draws: np.ndarray
    baseline: float


def utility(scores: Mapping[str, float], speakers: Mapping[str, int], tau: float) -> float:
    """The mean score, with each language weighted by its speakers to the power `tau` (Blasi et al. 2022)."""
    return float(np.average(list(scores.values()), weights=[float(speakers[code]) ** tau for code in scores]))


def gini(values: Sequence[float]) -> float:
    """0 if all are equal, and near 1 if one has everything."""
    ranks = 2 * np.arange(1, len(values) + 1) - len(values) - 1
    return float(ranks @ np.sort(values) / max(len(values) * sum(values), 1e-9))


def benchmark(rows: Sequence[Row], suite: Suite) -> Iterator[Block]:
    groups = outcomes.grouped(rows, ["task", "source"])
    models = {label or group[0].where["model"]: _scores(group, suite) for label, group in groups.items()}
    # A model's runs may be unfinished, and means over different sets do not compare.
    shared = [name for name in suite["sets"] if all(name in own for own in models.values())]
    if not shared:
        return
    every = {model: [own[name] for name in shared] for model, own in models.items()}
    by_task = {model: _by_task(own) for model, own in every.items()}
    means = {model: _mean(map(_mean_of_values, own.values())) for model, own in by_task.items()}
    best, *others = order = sorted(models, key=lambda model: -means[model][0])
    tasks, source = list(by_task[best]), suite["source"]
    failed = {model: _failed(every[model], source) for model in order}

    lead = f"its mean over {plural(len(tasks), 'task')} is {bootstrap.estimate(means[best])}"
    if others:
        gain = bootstrap.estimate(means[best] - means[others[0]], signed=True)
        is_clear = gain.interval and gain.interval[0] > 0
        yield Finding(
            f"Start from {best}: {lead}, which is {gain} over {others[0]}{'' if is_clear else ', and so within noise'}."
        )
    else:
        yield Finding(f"{best} is the only model: {lead}.")
    for model in order:
        listed = sorted(f"{in_words(code)} ({', '.join(own)})" for code, own in failed[model].items())
        total = plural(len({one.language for one in every[model]}), "language")
        yield Finding(f"{model} fails {len(listed)} of {total}{': ' if listed else ''}{', '.join(listed)}.")
    yield Note(
        f"Models train on {in_words(source)} alone. A model fails a language on a task if it keeps less than half of "
        f"its gain in {in_words(source)} over a trivial baseline. On retrieval, or with no score in that language, "
        "the gain is that of the best language."
    )
    yield from _limits(tasks, [name for name in suite["sets"] if name not in shared])

    yield Heading("Scores")
    trivial = _by_task([dataclasses.replace(one, draws=np.array([one.baseline])) for one in every[best]])
    baselines = {task: float(_mean_of_values(own)[0]) for task, own in trivial.items()}
    table: list[list[Cell]] = [
        [
            task,
            len(by_task[best][task]),
            Number(baselines[task]),
            *(bootstrap.estimate(_mean_of_values(by_task[model][task])) for model in order),
        ]
        for task in tasks
    ]
    overall = Number(float(_mean(baselines.values())))
    table.append(["mean", None, overall, *(bootstrap.estimate(means[model]) for model in order)])
    caption = (
        "Each task is a mean over its languages, and questions count as the mean of F1 and exact match. The baseline "
        f"is a trivial guess, such as the most frequent label. {_INTERVALS}"
    )
    yield Table("Means", ["task", "languages", "baseline", *order], table, caption)
    table = [
        [task, *(_gap(by_task[model][task], source) for model in order)]
        for task in tasks
        if source in by_task[best][task] and len(by_task[best][task]) > 1
    ]
    if table:
        yield Table(
            "Transfer gap",
            ["task", *order],
            table,
            f"The score in {in_words(source)}, less the mean of the others. {_INTERVALS}",
        )
    yield _grouped("script", lambda one: one.script, every, order)
    if suite["families"]:
        yield _grouped("family", lambda one: suite["families"].get(one.language, "not in WALS"), every, order)
    yield from _equity(by_task, order, suite)

    yield Heading("Each language")
    codes = {one.language for one in every[best]}
    for task in tasks:
        table = [
            [
                name.removeprefix(f"{task}_"),
                in_words(one.language),
                Number(one.baseline),
                *(bootstrap.estimate(models[model][name].draws) for model in order),
            ]
            for name in shared
            if (one := models[best][name]).task == task
        ]
        missing = codes - set(by_task[best][task]) - ({source} if task == "retrieval" else set())
        caption = _INTERVALS + (f" There is no data, and so no score, for {_names(missing)}." if missing else "")
        yield Table(f"Scores on {task}", ["test set", "language", "baseline", *order], table, caption, heat="scores")


def _scores(rows: Sequence[Row], suite: Suite) -> dict[str, Score]:
    scores = {}
    for name, facts in suite["sets"].items():
        role = "retrieval" if facts["task"] == "retrieval" else "scores"
        if found := next(filter(None, (row.measured(role, name) for row in rows)), None):
            metrics = ["f1", "exact_match"] if "exact_match" in found[0]["tallies"] else [found[0]["metric"]]
            own, trivial = (
                [outcomes.draws(found, metric, is_baseline) for metric in metrics] for is_baseline in (False, True)
            )
            if own[0] is not None and bootstrap.direction(found[0]) > 0:
                scores[name] = Score(**facts, draws=_mean(own), baseline=0 if trivial[0] is None else _mean(trivial)[0])
    return scores


def _mean(arrays: Iterable[Any]) -> np.ndarray:
    return np.asarray(np.mean(list(arrays), axis=0))


def _mean_of_values(by_name: Mapping[str, np.ndarray]) -> np.ndarray:
    return _mean(by_name.values())


def _by_task(scores: Sequence[Score]) -> dict[str, dict[str, np.ndarray]]:
    """By task and language. A language with several test sets counts once."""
    found: dict[str, dict[str, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
    for one in scores:
        found[one.task][one.language].append(one.draws)
    return {task: {code: _mean(own) for code, own in by_language.items()} for task, by_language in found.items()}


def _failed(scores: Sequence[Score], source: str) -> dict[str, list[str]]:
    """The tasks on which each language fails. One that is no better than the baseline always does."""
    gains = _by_task([dataclasses.replace(one, draws=one.draws[:1] - one.baseline) for one in scores])
    failed = defaultdict(list)
    for task, own in gains.items():
        reference = own[source][0] if source in own else max(gain[0] for gain in own.values())
        for code, gain in own.items():
            if gain[0] < reference / 2 or gain[0] <= 0:
                failed[code].append(task)
    return failed


def _gap(by_language: Mapping[str, np.ndarray], source: str) -> Number:
    others = _mean(own for code, own in by_language.items() if code != source)
    return bootstrap.estimate(by_language[source] - others, signed=True)


def _names(codes: Iterable[str]) -> str:
    return ", ".join(sorted(set(map(in_words, codes))))


def _limits(tasks: Sequence[str], unscored: Sequence[str]) -> Iterator[Note]:
    present = {task.partition("_")[0] for task in tasks}
    absent = [name for task, name in _XTREME.items() if task not in present]
    lacks = f" This suite has no {' or '.join(absent)}." if absent else ""
    yield Note(
        f"The mean is not the XTREME score, which has nine fixed data sets in forty languages.{lacks} Each task's "
        "table, below, names the languages that have no data for it."
    )
    if unscored:
        yield Note(
            f"Left out, since not every model has a score there that rises with quality: {', '.join(unscored)}.",
            is_warning=True,
        )


def _grouped(
    kind: str, key: Callable[[Score], str], every: Mapping[str, Sequence[Score]], order: Sequence[str]
) -> Table:
    tasks, several = list(dict.fromkeys(one.task for one in every[order[0]])), len(order) > 1
    table: list[list[Cell]] = []
    for group in sorted(set(map(key, every[order[0]]))):
        for model in order:
            own = _by_task(members := [one for one in every[model] if key(one) == group])
            means = [Number(_mean_of_values(own[task])[0]) if task in own else None for task in tasks]
            table.append([group, _names(one.language for one in members), *([model] if several else []), *means])
    columns = [kind, "languages", *(["model"] if several else []), *tasks]
    return Table(f"By {kind}", columns, table, "Means over the languages that have each task.", heat="scores")


def _equity(
    by_task: Mapping[str, Mapping[str, Mapping[str, np.ndarray]]], order: Sequence[str], suite: Suite
) -> Iterator[Block]:
    speakers, world = suite["speakers"], suite["world"]
    yield Heading("Whom it serves")
    table: list[list[Cell]] = []
    for task in by_task[order[0]]:
        for model in order:
            scores = {code: float(own[0]) for code, own in by_task[model][task].items()}
            table.append([task, model, Number(gini(list(scores.values())), digits=3)])
            if counted := {code: value for code, value in scores.items() if code in speakers}:
                by_language, by_speaker = (utility(counted, speakers, tau) for tau in (0, 1))
                shares = len(counted) / world["languages"], sum(speakers[code] for code in counted) / world["speakers"]
                table[-1] += map(Number, (by_language, by_speaker, by_language * shares[0], by_speaker * shares[1]))
            elif speakers:
                table[-1] += [None] * 4
    columns, caption = ["task", "model", "Gini"], "The Gini coefficient is 0 if all scored languages do equally well."
    if speakers:
        columns += ["by language", "by speaker", "world, by language", "world, by speaker"]
        caption += (
            " The next two are means over the scored languages, weighted equally (τ = 0) and by speakers (τ "
            "= 1). The last two are "
            f"over all {world['languages']:,} languages of the table, and count each unscored one as zero."
        )
        if missing := {one["language"] for one in suite["sets"].values()} - set(speakers):
            yield Note(
                f"The table of speakers lacks {_names(missing)}, so the weighted means leave them out.",
                is_warning=True,
            )
    else:
        caption += " Give the key speakers, to weight languages by their speakers."
    yield Table("Utility and equity", columns, table, caption)
