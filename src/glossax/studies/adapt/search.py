"""`adapt`: try treatments for a language, and train the best.

The winner's run is the folder itself, which makes it a model source. Everything else is in `adapt/` within it. A trial
is finished when its results exist, and each choice follows from stored scores. So to resume, the search runs again
from the start and skips the finished trials.
"""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from glossax.configs import PRESETS, baselines
from glossax.configs.keys.words import FROZEN
from glossax.devices import allocator, hosts
from glossax.messages import UserError, each_warning_once, hiding, note, warn
from glossax.report.pages import adapt_page, run_page
from glossax.report.render import page
from glossax.storage import files
from glossax.storage.run_layout import ADAPT
from glossax.storage.versions import FORMAT_VERSION, read_versioned
from glossax.studies.adapt import diagnosis, planning, projecting, recipe, treatments, verdicts
from glossax.studies.adapt.planning import Inputs, Plan
from glossax.studies.adapt.treatments import OWN_ENCODER, SCRATCH, SCRATCH_EPOCHS, TRIAL_DEV_EXAMPLES, Treatment
from glossax.studies.adapt.verdicts import Entry
from glossax.studies.cells.plan import digest
from glossax.text.corpus import documents
from glossax.train.folder.run_folder import RunFolder
from glossax.workflows import settings
from glossax.workflows.defaults import Defaults
from glossax.workflows.embeddings.learning import Learner
from glossax.workflows.settings import Values
from glossax.workflows.shrinking import distill
from glossax.workflows.training import resuming, segmenters
from glossax.workflows.training.finetune import finetune
from glossax.workflows.training.pretrain import pretrain

_TEXT, _VECTORS = "text.txt", "words.vec"
_TEACHER = "teacher"

# The rounds that add raw text to a frozen encoder. That usually helps, but often by less than a dev set can prove.
# The own encoder is not among them: it replaces the pretrained one, and its lead shrinks in a run of full length.
_ADDING_RAW_TEXT = (adapt_page.TUNING, adapt_page.VECTORS)

# An upper bound on the mean length of a piece. It limits how much text MLM-tuning has to tokenise.
_BYTES_A_PIECE = 10

_MOST_BYTES_FOR_VECTORS = 20_000_000


@each_warning_once()
def adapt(config: ConfigDict, workdir: str | os.PathLike[str]) -> dict[str, Any]:
    run = RunFolder(files.local_path(workdir).absolute())
    values = recipe.anchored(settings.checked_values(config, "adapt"))
    if projection := projecting.find(values, run):
        projection.finish()
    inputs, plan = _open(values, projection, run)
    if plan and run.has_finished:
        results = files.read_json(run.results)
        if "treatment" in results:  # otherwise only the winner's run has finished, and the report is still to write
            note(f"{workdir} has already finished")
            return results

    allocator.keep_freed_memory()
    hosts.start()
    if hosts.are_several():
        raise UserError("adapt runs on one host, with all of that host's devices")
    if plan is None:
        given = {key: value for key, value in inputs.values.items() if value is not None}
        record = {"format_version": FORMAT_VERSION, "config": given, "data_checksums": inputs.checksums}
        with tempfile.TemporaryDirectory(prefix="glossax-") as scratch:
            plan = planning.make_plan(inputs, Path(scratch) / _TEXT)
            presets = (given["task"], "mlm_tune", SCRATCH, OWN_ENCODER, *baselines().values())
            record["defaults"] = {preset: inputs.defaults.of(preset) for preset in presets}
            files.write_json(Path(scratch) / run.adapt_plan.name, record | plan.to_json())
            with files.replacing(run.path / ADAPT) as draft:
                shutil.copytree(scratch, draft, copy_function=shutil.move)
                shutil.copymode(run.path, draft)
    note("\n".join(planning.describe(plan, inputs.values)))
    try:
        return _Search(inputs, plan, run, has_gold_dev=not projection or projection.has_gold_dev).finish()
    except KeyboardInterrupt:
        raise KeyboardInterrupt("the same command resumes it") from None


def describe_plan(config: ConfigDict, workdir: str) -> str:
    run = RunFolder(files.local_path(workdir).absolute())
    values = recipe.anchored(settings.checked_values(config, "adapt"))
    projection = projecting.find(values, run)
    if projection and not projection.has_finished:
        return projection.describe()
    inputs, plan = _open(values, projection, run)
    with tempfile.TemporaryDirectory(prefix="glossax-") as scratch:
        allocator.keep_freed_memory()
        return "\n".join(planning.describe(plan or planning.make_plan(inputs, Path(scratch) / _TEXT), inputs.values))


def _open(values: Values, projection: projecting.Projection | None, run: RunFolder) -> tuple[Inputs, Plan | None]:
    """The checked inputs, and the plan that the folder has stored for them, if it has begun."""
    stored = read_versioned(run.adapt_plan, run.path) if run.is_adaptation else None
    values, defaults = values | (projection.keys() if projection else {}), Defaults(stored)
    if stored and not values["model"] and stored["config"].get("model") == defaults.of("adapt")["model"]:
        values["model"] = stored["config"].get("model")
    inputs = Inputs(values, defaults, projection.hours if projection else 0)
    if stored is None:
        planning.check_unused(run)
        return inputs, None
    before = dict.fromkeys(inputs.values) | stored["config"]
    if differences := resuming.differences(before, inputs.values, stored["data_checksums"], inputs.checksums):
        advice = "Use a new folder"
        if (run.path / recipe.NAME).exists():
            advice += f"; to train its winner on new data: glossax finetune --config={run.path / recipe.NAME}"
        raise UserError("\n  ".join([f"{run.path} holds a different adaptation:", *differences]) + f"\n{advice}")
    return inputs, Plan.from_json(stored)


class _Search:
    def __init__(self, inputs: Inputs, plan: Plan, run: RunFolder, has_gold_dev: bool) -> None:
        self._has_gold_dev = has_gold_dev
        self._inputs, self._values, self._defaults = inputs, inputs.values, inputs.defaults
        self._plan, self._run, self._folder = plan, run, run.path / ADAPT
        self._outcome: dict[str, Any] = {"rounds": []}

    def finish(self) -> dict[str, Any]:
        winner = self._with_related(self._or_own_encoder(self._with_vectors(self._choose())))
        compared = self._compare(winner) if self._values["compare"] else {}
        self._record(winner=str(winner))

        keys = self._finetuning(winner) | self._final_length()
        if compared:
            keys |= self._plan.dev_keys  # the winner is one of the systems compared
        for other in map(RunFolder, self._folder.glob("*/")):
            if str(other.path) != keys["model"] and other.path.name != _TEACHER:
                other.remove_model()
        whole = self._defaults.resolve(self._values["task"], keys).values
        outdated = {key: whole[key] for key in self._defaults.outdated(self._values["task"])}
        if not (self._run.path / recipe.NAME).exists():  # the user may have edited it before resuming
            recipe.write(self._run.path, self._values["task"], outdated | keys)
        if epochs := self._plan.lengths.self_training_for(has_own_encoder=winner.pretraining_steps > 0):
            results = self._self_trained(winner, keys, epochs)
        else:
            note(f"\n== the winner: {winner}")
            results = self._train(self._values["task"], keys, self._run.path) | {"treatment": str(winner)}

        if compared:
            own = files.read_json(self._run.findings)
            entries = {name: entry or Entry(name, "..", own) for name, entry in compared.items()}
            baseline, _, plain, tuned, *_ = entries.values()
            results["category"], reason = verdicts.categorize(baseline, plain, tuned, self._plan.metric)
            rows = [entry.row(baseline) for entry in entries.values()]
            self._record(comparison={"entries": rows, "category": results["category"], "reason": reason})
            note(f"{results['category']}. {reason}")
        if not self._has_gold_dev:
            results["dev_annotation"] = "projected, not gold"
            warn(adapt_page.NO_GOLD)
        page.write(run_page.build(self._run.path, results), self._run.path)
        files.write_json(self._run.results, results)
        note(f"recipe: {self._run.path / recipe.NAME}")
        return results

    def _self_trained(self, winner: Treatment, keys: Values, epochs: float) -> dict[str, Any]:
        """Train the winner as a teacher, and then distil it into itself on the raw text.

        A run that trains on keeps its initial model unless it improves on dev, so it never ends below the teacher.
        """
        teacher = self._trial_folder(_TEACHER)
        if not teacher.has_finished:
            note(f"\n== the winner: {winner}")
            self._train(self._values["task"], keys | self._without_test(), teacher.path)
            teacher.remove_checkpoints()

        note("\n== self-training")
        student_keys, lengths = settings.preset_values("distill"), self._plan.lengths
        own = treatments.finetuning(self._values, winner, str(teacher.path))
        student_keys |= {key: value for key, value in own.items() if key in student_keys}
        student_keys |= {"teacher": str(teacher.path), "train.epochs": float(epochs)}
        student_keys |= {"data.raw": str(self._folder / _TEXT), "data.max_raw_words": lengths.self_training_words}
        results = distill.train_student(student_keys, self._run.path, with_linear=True)
        teacher.remove_model()

        student = winner.but(self_trained=True)
        entries = [
            self._finished(str(winner), _TEACHER),
            Entry(str(student), "..", files.read_json(self._run.findings)),
        ]
        best, reason = (student, "it gains on dev") if results["best_step"] else (winner, "self-training gains nothing")
        decided = {"title": adapt_page.SELF_TRAINING, "winner": str(best), "reason": reason, "is_in_full": True}
        decided["entries"] = [entry.row(entries[0]) for entry in entries]
        self._record(rounds=[*self._outcome["rounds"], decided], winner=str(best))
        return results | {"treatment": str(best)}

    def _choose(self) -> Treatment:
        plan, lengths = self._plan, self._plan.lengths
        # Simplest first, since that wins a close trial. A model that cannot read the text goes last.
        ordered = sorted(
            plan.readings,
            key=lambda one: (
                one.unknown_rate > diagnosis.UNREADABLE,
                len(one.treatment.steps),
                one.treatment.added is not None,
            ),
        )
        options = [reading.treatment for reading in ordered]
        if not lengths.trial_epochs:
            return options[0]
        reference = plan.readings[0].treatment
        best = self._round(adapt_page.SCRIPT, options, reference) if len(options) > 1 else options[0]
        if not lengths.tuning_steps:
            return best

        extended = best.but(added=self._values["vocab.add"])
        if extended.added is None:
            extended = best.but(added=diagnosis.pieces_to_add(plan.raw.words))
        tuned = best if best.added is None else extended
        if lengths.short_tuning_steps and best.added is None:
            short = [one.but(tuning_steps=lengths.short_tuning_steps) for one in (best, extended)]
            tuned = self._round(adapt_page.VOCABULARY, short, short[0])
        # Once they are tuned, the top layers may be worth keeping after all.
        depths = dict.fromkeys([None, best.dropped])
        last = [tuned.but(tuning_steps=lengths.tuning_steps, dropped=dropped) for dropped in depths]
        return self._round(adapt_page.TUNING, [best, *last], best)

    def _or_own_encoder(self, best: Treatment) -> Treatment:
        if not (steps := self._plan.lengths.own_encoder_steps):
            return best
        scheme = best.transliteration if self._values["transliteration"] else None
        return self._round(
            adapt_page.OWN_ENCODER, [best, Treatment(OWN_ENCODER, scheme, pretraining_steps=steps)], best
        )

    def _with_vectors(self, best: Treatment) -> Treatment:
        if not self._plan.lengths.vector_trials:
            return best
        if not (self._folder / _VECTORS).exists():
            note("\n== word vectors")
            try:
                _learn_vectors(self._folder / _TEXT, self._folder / _VECTORS)
            except UserError as error:
                warn(f"going on without word vectors: {str(error).partition('; ')[0]}")
                return best
        return self._round(adapt_page.VECTORS, [best, best.but(has_vectors=True)], best)

    def _with_related(self, best: Treatment) -> Treatment:
        """Adds each related data set in turn, and keeps it if it gains more than noise."""
        for name in self._plan.related[: len(self._plan.related) - len(self._plan.untried)]:
            title = f"{adapt_page.RELATED}: {name}"
            options = [best, best.but(related=(*best.related, name))]
            best = self._round(title, options, best, self._plan.lengths.related_trial_epochs)
        return best

    def _round(self, title: str, options: Sequence[Treatment], reference: Treatment, epochs: float = 0) -> Treatment:
        """Return the best of `options`, which come simplest first. Gains are against `reference`.

        `epochs` is for trials that are longer than the usual ones.
        """
        entries = {option: self._trial(option, epochs) for option in options}
        any_lead_wins = self._plan.recipe == FROZEN and title in _ADDING_RAW_TEXT
        index, reason = verdicts.choose(list(entries.values()), self._plan.metric, any_lead_wins)
        note(f"\nchosen: {options[index]}; {reason}")
        rows = [entries[one].row(entries[reference]) for one in sorted(options, key=lambda one: one != reference)]
        decided: Values = {"title": title, "entries": rows, "winner": str(options[index]), "reason": reason}
        decided |= {"epochs": epochs} if epochs else {}
        self._record(rounds=[*self._outcome["rounds"], decided])
        return options[index]

    def _trial(self, treatment: Treatment, longer: float) -> Entry:
        epochs = longer or self._plan.lengths.trial_epochs
        keys = self._without_test() | {"train.eval_every": 10**9, "train.keep_every": None}
        keys |= {"train.checkpoint_every": self._values["train.checkpoint_every"] or 200}
        keys["data.max_dev_examples"] = min(self._values["data.max_dev_examples"] or 10**9, TRIAL_DEV_EXAMPLES)
        if self._plan.recipe == FROZEN:
            # Equal steps, as in the final run. With equal epochs, related data would win by training longer.
            steps = epochs * max(one.steps_per_epoch for one in self._plan.readings)
            keys |= {"head.members": 1, "train.steps": max(round(steps), 1)}
        else:
            keys["train.epochs"] = epochs
        return self._entry(str(treatment), _name("long_trial" if longer else "trial", treatment), treatment, keys)

    def _without_test(self) -> Values:
        return {key: None for key, value in self._values.items() if key.endswith(".test") and value}

    def _compare(self, winner: Treatment) -> dict[str, Entry | None]:
        """Train the systems of thesis chapter 8 for the first model. The winner, which trains later, gets None."""
        task, data = self._values["task"], treatments.only_data(self._values) | self._plan.dev_keys
        entries: dict[str, Entry | None] = {}
        self._side_run(baselines()[task], data | {"task": task, "model": "none"}, "baseline", "the baseline")
        entries["baseline"] = self._finished("non-contextual baseline", "baseline")

        if not self._is_done("scratch"):
            keys = treatments.from_scratch(self._values, str(self._folder / _TEXT), self._plan.lengths.scratch_steps)
            self._side_run(SCRATCH, keys, "scratch-pretraining", "pretraining from scratch")
            keys = {"model": str(self._folder / "scratch-pretraining"), "train.learning_rate": 1e-3}
            self._side_run(task, data | keys | {"train.epochs": SCRATCH_EPOCHS}, "scratch", "the model from scratch")
        entries["scratch"] = self._finished(f"from scratch ({SCRATCH})", "scratch")

        first = self._plan.readings[0].treatment.model
        schemes = [one.treatment.transliteration for one in self._plan.readings if one.treatment.model == first]
        for scheme in dict.fromkeys([None, *schemes]):
            for steps in (0, self._plan.lengths.tuning_steps):
                one = Treatment(first, scheme, None, steps)
                entries[str(one)] = (
                    None if one == winner else self._entry(str(one), _name("full", one), one, self._final_length())
                )
        return entries

    def _entry(self, label: str, name: str, treatment: Treatment, keys: Values) -> Entry:
        if (first := _pretraining_name(treatment)) and not self._is_done(name):
            self._pretrain(treatment, first)
            if self._trial_folder(first).failure.exists():
                return Entry(label, first, None)
        keys = self._finetuning(treatment) | self._plan.dev_keys | keys
        self._side_run(self._values["task"], keys, name, f"{name.partition('-')[0].replace('_', ' ')}: {label}")
        return self._finished(label, name)

    def _pretrain(self, treatment: Treatment, name: str) -> None:
        text = self._folder / _TEXT
        if steps := treatment.pretraining_steps:
            preset, title = treatment.model, f"pretraining {treatment.model}"
            keys = treatments.from_scratch(self._values, str(text), steps)
            keys["transliteration"] = treatment.transliteration
            rows = self._defaults.of(preset)["auto.batch_size"]
        else:
            preset, title, steps = "mlm_tune", f"MLM-tuning for {treatment.but(dropped=None)}", treatment.tuning_steps
            keys = treatments.tuning(self._values, treatment, str(text), self._defaults)
            rows = keys.get("train.batch_size") or 4
        if text.stat().st_size > (most_bytes := max(_BYTES_A_PIECE * steps * rows * 128, 10**7)):
            keys["data.max_bytes"] = most_bytes
        self._side_run(preset, keys, name, title)

    def _finetuning(self, treatment: Treatment) -> Values:
        first = _pretraining_name(treatment)
        keys = treatments.finetuning(self._values, treatment, first and str(self._folder / first))
        if self._plan.recipe:
            keys["head.recipe"] = self._plan.recipe
        if treatment.has_vectors:
            keys["data.vectors"] = str(self._folder / _VECTORS)
        return treatments.with_related(keys | self._plan.related_keys, self._plan.related, treatment.related)

    def _final_length(self) -> Values:
        if steps := self._values["train.steps"]:
            return {"train.steps": steps}
        lengths = self._plan.lengths
        keys: Values = {"head.members": lengths.final_members} if lengths.final_members else {}
        return keys if lengths.final_is_usual else keys | {"train.epochs": float(lengths.final_epochs)}

    def _side_run(self, preset: str, keys: Values, name: str, title: str) -> None:
        """Train a run other than the winner's. Only a pretraining run keeps its model, for later runs to use."""
        run = self._trial_folder(name)
        if segmenters.KEY in self._defaults.of(preset):
            keys = keys | {segmenters.KEY: False}
        if not self._is_done(name):
            note(f"\n== {title}")
            try:
                self._train(preset, keys, run.path)
            except FloatingPointError as error:
                warn(f"going on without {title}: {str(error).partition('. ')[0]}")
                run.failure.write_text(str(error), encoding="utf-8")
        run.remove_checkpoints()
        if PRESETS[preset] == "finetune":
            run.remove_model()

    def _train(self, preset: str, keys: Values, folder: Path) -> dict[str, Any]:
        try:
            if PRESETS[preset] == "pretrain":
                return pretrain(self._defaults.resolve(preset, keys), folder)
            return finetune(self._defaults.resolve(preset, keys), folder, with_linear=folder == self._run.path)
        finally:
            jax.clear_caches()
            allocator.release()

    def _trial_folder(self, name: str) -> RunFolder:
        return RunFolder(self._folder / name)

    def _is_done(self, name: str) -> bool:
        run = self._trial_folder(name)
        return run.has_finished or run.failure.exists()

    def _finished(self, label: str, name: str) -> Entry:
        run = self._trial_folder(name)
        return Entry(label, name, None if run.failure.exists() else files.read_json(run.findings))

    def _record(self, **parts: Any) -> None:
        self._outcome |= parts
        files.write_json(self._run.adapt_outcome, self._outcome)


def _name(stage: str, treatment: Treatment) -> str:
    return f"{stage}-{digest(treatment.identity)}"


def _pretraining_name(treatment: Treatment) -> str | None:
    """The folder of the run on raw text that the treatment's fine-tuning starts from, if there is one."""
    if not (treatment.tuning_steps or treatment.pretraining_steps):
        return None
    stage = "tuning" if treatment.tuning_steps else "pretraining"
    return _name(stage, treatment.but(dropped=None, related=(), has_vectors=False))


def _learn_vectors(text: Path, target: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="glossax-") as scratch, hiding(scratch):
        sample = Path(scratch) / text.name
        paragraphs = documents.sample_paragraphs([text], _MOST_BYTES_FOR_VECTORS, seed=0)
        files.write_output((f"{line}\n" for _, line in paragraphs), sample)
        files.write_output(Learner().learn([sample]).lines(), target)
