"""The plan of `adapt`: what it will try, and for how long. It is made once and stored, so that it resumes exactly."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from glossax.configs import baselines
from glossax.configs.keys.runs import MBERT
from glossax.configs.keys.words import FROZEN, LINEAR, PLAIN
from glossax.messages import UserError, duration, plural
from glossax.models import huggingface
from glossax.models.backbone import Backbone
from glossax.models.config import EncoderConfig
from glossax.models.model import NO_ENCODER, SIZES
from glossax.storage import files
from glossax.storage.run_layout import ADAPT
from glossax.studies.adapt import diagnosis, related, stages, treatments
from glossax.studies.adapt.budget import Lengths
from glossax.studies.adapt.diagnosis import Reading
from glossax.studies.adapt.estimate import Estimate
from glossax.studies.adapt.recipe import NAME as RECIPE
from glossax.studies.adapt.treatments import OWN_ENCODER, Treatment
from glossax.studies.cells.corpora import listed
from glossax.tasks.pretraining.mlm import MaskedLanguageModel
from glossax.tasks.registry import find_task
from glossax.tasks.task import Task, TrainingScope
from glossax.tasks.words import WordTask
from glossax.text.corpus import decontamination, documents
from glossax.text.inputs import loading
from glossax.text.sources import locate
from glossax.train.folder.run_folder import RunFolder
from glossax.workflows import model_sources
from glossax.workflows.defaults import Defaults
from glossax.workflows.settings import NO_DEV, Settings, Values, check_one_length, declines_dev, section_of
from glossax.workflows.training import datasets, encoders, finetune, pretrain, recipes
from glossax.workflows.training.datasets import Dataset, joined
from glossax.workflows.training.run import data_paths, other_files
from glossax.workflows.training.start import checks


@dataclasses.dataclass(frozen=True, kw_only=True)
class Raw:
    lines: int = 0
    left_out: int = 0
    words: int = 0  # in the text for MLM-tuning, including those of the training set


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    metric: str
    readings: Sequence[Reading]
    raw: Raw
    lengths: Lengths
    seconds: float
    dev_keys: Values  # what the trials set, to have a dev set where the winner has none
    recipe: str | None  # of a word task
    related: Sequence[str]  # the names of the `joint` sets that are kept only if they help, nearest first
    untried: Sequence[str] = ()  # the last of those, for whose trials there is no time
    related_keys: Values  # what limits the size of each

    def to_json(self) -> dict[str, Any]:
        readings = [dataclasses.asdict(one) | {"label": str(one.treatment)} for one in self.readings]
        return dataclasses.asdict(self) | {"readings": readings}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Plan":
        return cls(
            metric=stored["metric"],
            readings=list(map(Reading.from_json, stored["readings"])),
            raw=Raw(**stored["raw"]),
            lengths=Lengths(**stored["lengths"]),
            seconds=stored["seconds"],
            dev_keys=stored.get("dev_keys", {}),
            recipe=stored.get("recipe"),
            related=stored.get("related", ()),
            untried=stored.get("untried", ()),
            related_keys=stored.get("related_keys", {}),
        )


class Inputs:
    """The config and files of `adapt`, checked as far as they can be without a model."""

    def __init__(self, values: Values, defaults: Defaults, hours_spent: float = 0) -> None:
        self.defaults, self.hours_spent = defaults, hours_spent
        self.values, self.models = values, list(dict.fromkeys(listed(values["model"])))
        options = {name: value for name, value in section_of(values, "head").items() if value is not None}
        if options.pop("recipe", None) == LINEAR:
            raise UserError(f"the recipe {LINEAR} has no encoder to adapt; use `glossax finetune`")
        if find_task(values["task"]).but(options=options).trains == TrainingScope.HEAD:
            raise UserError("adapt cannot train this head, which would freeze the encoder; use `glossax finetune`")
        for model in self.models:
            if model in (*SIZES, NO_ENCODER):
                raise UserError(f"adapt starts from a pretrained model, which {model} is not")
        check_one_length(values)
        if values["compare"] and not (values["data.raw"] and values["task"] in baselines()):
            raise UserError(f"compare needs data.raw, and a task that has a baseline: {', '.join(baselines())}")

        if values["compare"] and values["head.recipe"] not in (None, PLAIN):
            raise UserError(f"compare is the thesis's comparison, and needs the recipe {PLAIN}")

        scheme = values["transliteration"]
        first = self.models[0] if self.models else MBERT
        plainest = Treatment(first, None if str(scheme).lower() == diagnosis.NO_TRANSLITERATION else scheme)
        self.finetuning = defaults.resolve(values["task"], treatments.finetuning(values, plainest))
        tuning = treatments.tuning(values, plainest.but(tuning_steps=1), "text", defaults)
        self.tuning = defaults.resolve("mlm_tune", tuning)
        self.declared = datasets.declare(self.finetuning)
        self.paths = data_paths(self.finetuning.values, {one.section: one.reader.suffixes for one in self.declared})
        self.paths["data.raw"] = locate.resolve(values["data.raw"]) if values["data.raw"] else []
        self.raw = locate.without_notes(self.paths["data.raw"], values["data.raw"] or "")
        for key, paths in other_files(self.tuning.values).items():
            if f"pretrain.{key}" in values:
                self.paths[f"pretrain.{key}"] = paths
        self.checksums = {key: {str(path): files.checksum(path) for path in paths} for key, paths in self.paths.items()}


def check_unused(run: RunFolder) -> None:
    if run.read_any_record():
        raise UserError(f"{run.path} holds a run or a study; choose another --workdir")
    run.check_unused()
    if (run.path / RECIPE).exists() or (run.path / ADAPT).exists():
        raise UserError(f"{run.path} already has a {RECIPE} or a folder {ADAPT}; choose another --workdir")


def make_plan(inputs: Inputs, text: Path) -> Plan:
    """Make the plan. If there is raw text, also write the text for MLM-tuning to the file `text`."""
    values, run = inputs.values, inputs.finetuning
    dev_keys: Values = {"data.dev": None} if declines_dev(values, "data.dev") else {}
    names = related.names(inputs.declared, inputs.paths)
    run = run.but({f"joint.{name}.dev": NO_DEV for name in names})
    sets, tasks = finetune.read_data(inputs.declared, inputs.paths, run.but(dev_keys))
    if not sets[0].dev and not values["data.dev_share"]:
        dev_keys["data.dev_share"] = datasets.DEV_SHARE_FOR_CHOOSING
        sets, tasks = finetune.read_data(inputs.declared, inputs.paths, run.but(dev_keys))
    finetune.review(sets, tasks)
    if not sets[0].dev:
        raise UserError("adapt chooses by dev scores, and data.train is too small to hold any out; give data.dev")
    if inputs.raw:
        documents.check_text(inputs.raw)
        pretrain.read_pairs(inputs.tuning.values, section_of(inputs.paths, "pretrain"))

    models = inputs.models or ([MBERT] if values["compare"] else _both_encoders(sets[0]))

    def check(model: str, config: Backbone) -> None:
        if not config.layers:
            raise UserError(f"{model} has no encoder to adapt; to train it on, use `glossax finetune`")
        checks.check_backbone(run.values | {"model": model}, config)
        if inputs.raw and not MaskedLanguageModel.suits(config):
            raise UserError(
                f"{model} is {config.noun}, which adapt cannot MLM-tune on data.raw; tune it with `pretrain` first"
            )

    folders = {model: model_sources.find_model(model, check=functools.partial(check, model)).folder for model in models}
    names = related.nearest_first(names, sets)
    sets, related_keys = related.capped(sets, names, run.seed) if recipes.KEY in run.values else (sets, {})
    epochs, words_read = related.epoch_words(sets, names), None
    if recipes.KEY in run.values:
        own = run.values | {"model": models[0], "vocab.add": values["vocab.add"]}
        if values["compare"]:
            own[recipes.KEY] = PLAIN
        # The recipe must suit all the data, but runs are priced without the related sets, which may be left out.
        facts = recipes.Facts.of(own, sets)._replace(words=epochs[0])
        run = run.but(own | recipes.choose(own, facts))
        sets, tasks = finetune.redeclared(sets, tasks, run)
        if run.values[recipes.KEY] == FROZEN:
            words_read = functools.partial(recipes.words_read, own, facts)
    sets = [data for data in sets if data.declared.name not in names]
    recipe = run.values.get(recipes.KEY)
    configs = {model: huggingface.load_config(folder) for model, folder in folders.items()}
    for model, config in configs.items():
        checks.check_keys(run.values | {"model": model}, config.layers)
        if run.row_length > config.max_length:
            raise UserError(f"data.max_length is {run.row_length}, but {model} has only {config.max_length} positions")
    readings: list[Reading] = []
    for model, folder in folders.items():
        whole = list(diagnosis.readings(values, model, loading.load(folder), sets, tasks, run))
        readings += (
            whole
            if recipe == FROZEN or not isinstance(configs[model], EncoderConfig)
            else whole + diagnosis.halved(whole, configs[model].layers, values)
        )
    if recipe == FROZEN:
        readings = diagnosis.for_frozen(readings)
    raw = _write_text(inputs.raw, sets, text) if inputs.raw else Raw()

    task, growth = _task_to_price(tasks[sets[0].declared.head], sets, folders[models[0]], run, inputs)
    # Self-training is kept only if it gains, so the winner's own run needs dev data. It reads no `joint` set.
    may_self_train = not dev_keys and len(sets) == 1 and raw.words > 0
    values = values | {"hours": max(values["hours"] - round(inputs.hours_spent, 2), 0)}
    estimate = Estimate(values, run, inputs.tuning, sets, task, readings, raw.words, may_self_train)
    try:
        fit = stages.fit(estimate, configs, related.costs(epochs, words_read, growth))
    except UserError as error:
        if spent := inputs.hours_spent:
            raise UserError(
                f"projecting has taken {spent:.2f} of the hours, and the remaining {error}. "
                "The same command with more hours goes on from here"
            ) from None
        raise
    return Plan(
        metric=task.metric,
        readings=fit.readings,
        raw=raw,
        lengths=fit.lengths,
        seconds=fit.seconds,
        dev_keys=dev_keys,
        recipe=recipe,
        related=names,
        untried=names[fit.related_sets :],
        related_keys=related_keys,
    )


def _task_to_price(
    task: Task[Any], sets: Sequence[Dataset], folder: Path, run: Settings, inputs: Inputs
) -> tuple[Task[Any], float]:
    """The task with the labels of `sets` alone, and how many times as long related sets' labels make a step."""
    if not isinstance(task, WordTask):
        return task, 1
    main, tokenizer = sets[0].declared, loading.load(folder)
    given = [example for data in sets if data.declared.head == main.head for example in data.given]
    # The size of a head depends on its words.
    fitted = [one.fit(sets[0].train, tokenizer) for one in (task.but(labels=main.reader.learn_labels(given)), task)]
    own, whole = (one.but(tables=one.tables | finetune.given_tables(run, inputs.paths)) for one in fitted)
    if own.trains != TrainingScope.HEAD:
        return whole, 1
    config = huggingface.load_config(folder)
    return own, whole.head_flops(config, run.row_length) / own.head_flops(config, run.row_length)


def _both_encoders(data: Dataset) -> list[str]:
    return encoders.ranked(encoders.count_words(map(data.declared.reader.text, data.train)))


def describe(plan: Plan, values: Values) -> Iterator[str]:
    lengths, raw = plan.lengths, plan.raw
    yield "how each treatment reads the dev set:"
    for one in plan.readings:
        yield f"  {one.treatment}: {one.unknown_rate:.1f}% of words unknown, {one.pieces_per_word:.2f} pieces a word"
    if raw.lines:
        yield f"data.raw: leaving out {raw.left_out:,} of {raw.lines:,} lines, which have a sentence of dev or test"

    def steps(epochs: float) -> str:
        most = max(max(round(epochs * one.steps_per_epoch), 1) for one in plan.readings)
        return f"{epochs:.3g} epochs (up to {most:,} steps)"

    parts, tried = [], [name for name in plan.related if name not in plan.untried]
    if not lengths.trial_epochs:
        parts.append("skip the trials: in this time, they would be too short to tell what is best in the end")
    elif len(plan.readings) > 1:
        parts.append(f"try each of those for {steps(lengths.trial_epochs)}, and choose by dev {plan.metric}")
    elif lengths.has_treatments_to_try or (tried and not lengths.related_trial_epochs):
        parts.append(f"try that for {steps(lengths.trial_epochs)}, as the dev {plan.metric} to beat")
    if lengths.short_tuning_steps:
        parts.append(f"try the best with and without new pieces, MLM-tuned for {lengths.short_tuning_steps:,} steps")
    if lengths.tuning_steps:
        parts.append(f"MLM-tune the best for {lengths.tuning_steps:,} steps on {raw.words:,} words, and try that")
    if lengths.vector_trials:
        parts.append("learn word vectors from the raw text, and try the best with them")
    if lengths.own_encoder_steps:
        parts.append(f"pretrain {OWN_ENCODER} on the raw text for {lengths.own_encoder_steps:,} steps, and try that")
    if raw.words and not (lengths.has_treatments_to_try or lengths.self_training_epochs):
        parts.append("leave out the raw text, which there is no time to use")
    if tried:
        parts.append(f"try the best with and without the data of {', '.join(tried)}, and keep what helps")
    if plan.untried:
        parts.append(f"leave out the data of {', '.join(plan.untried)}, which there is no time to try")
    if values["compare"]:
        parts.append("train the baseline, a model from scratch, and the plain, tuned and transliterated models in full")
    on_all = ", on all of data.train" if plan.dev_keys and not values["compare"] else ""
    length = "as `finetune` would" if lengths.final_is_usual else f"for {steps(lengths.final_epochs)}"
    members = f", with {plural(lengths.final_members, 'BiLSTM')}" if lengths.final_members else ""
    parts.append(f"train the winner {length}{members}{on_all}")
    spans = [f"for {epochs:.3g} epochs"] if (epochs := lengths.self_training_epochs) else []
    spans += [f"for {epochs:.3g} epochs if it is {OWN_ENCODER}"] if (epochs := lengths.own_self_training_epochs) else []
    if spans:
        parts.append(
            f"let it annotate up to {lengths.self_training_words:,} words of the raw text, "
            f"and train on with that {', or '.join(spans)}"
        )
    yield f"plan, estimated at {duration(plan.seconds)} of at most {duration(3600 * values['hours'])}:"
    yield from (f"  {number}. {part}" for number, part in enumerate(parts, start=1))


def _write_text(paths: Sequence[Path], sets: Sequence[Dataset], target: Path) -> Raw:
    """Write the raw text and the training set's text to `target`, without lines that have a dev or test sentence."""
    scored = ((data.declared.reader, example) for data in sets for example in joined(data.dev) + joined(data.test))
    held_out = decontamination.HeldOut(text for reader, example in scored for text in reader.spellings(example))

    lines = left_out = words = previous = 0
    with files.replacing(target) as draft, draft.open("w", encoding="utf-8") as file:
        for document, line in documents.read_paragraphs(paths):
            lines += 1
            if held_out.occurs_in(line):
                left_out += 1
                continue
            if document != previous:
                file.write("\n")
            file.write(line + "\n")
            words, previous = words + len(line.split()), document
        if left_out == lines:
            raise UserError("every line of data.raw is also in the dev or test data, and so cannot be used")
        file.write("\n")
        for line in dict.fromkeys(" ".join(sets[0].declared.reader.text(one).split()) for one in sets[0].train):
            if not held_out.occurs_in(line):
                file.write(line + "\n")
                words += len(line.split())
    return Raw(lines=lines, left_out=left_out, words=words)
