"""The first stage of `adapt`, if it has translations: from these to training data in the language."""

import functools
import math
import time
from collections.abc import Sequence
from typing import Any

import jax

from glossax.alignment import projection
from glossax.alignment.links import Links
from glossax.devices import allocator
from glossax.messages import UserError, note, plural
from glossax.storage import files
from glossax.storage.run_layout import PROJECTION, TRANSLATIONS
from glossax.storage.versions import FORMAT_VERSION, read_versioned
from glossax.studies.adapt import planning, treatments
from glossax.tasks.tagging.taggers import Tagger
from glossax.tasks.task import Request
from glossax.tasks.ud.treebank import Treebank
from glossax.tasks.words import WordTask
from glossax.text import copies
from glossax.text.corpus import decontamination, documents
from glossax.text.sources import locate
from glossax.text.splitter import Splitter
from glossax.train.folder.run_folder import RunFolder
from glossax.workflows import model_sources
from glossax.workflows.data import inspection
from glossax.workflows.defaults import Defaults
from glossax.workflows.inference import predict, splitters
from glossax.workflows.settings import LENGTHS, Values, named_defaults, section_of
from glossax.workflows.training import datasets, recipes, resuming, segmenters, splits
from glossax.workflows.training.finetune import finetune
from glossax.workflows.translations import bitext, project
from glossax.workflows.translations.aligners import Aligner
from glossax.workflows.translations.bitext import Bitext

_MOST_WORDS = 50_000  # of the best aligned translations; the others would add more errors and time than knowledge
_LEAST_LINKED = 0.3
_ANNOTATOR_EPOCHS, _ANNOTATOR_EXAMPLES = 10.0, 2500
_EPOCHS = 20.0  # longer training would learn the errors of the projection by heart
_GOLD_SHARE = 0.15  # a few gold sentences are repeated until they are this share of the words


def find(values: Values, run: RunFolder) -> "Projection | None":
    """Returns the checked stage, or None if the config has no translations."""
    given = section_of(values, "translations")
    if not any(given.values()):
        return None
    if not (given["source"] and given["target"]):
        raise UserError("give both translations.source and translations.target")
    if given["model"] and given["train"]:
        raise UserError("give either translations.model or translations.train")
    if values["compare"]:
        raise UserError("compare is the thesis's comparison on gold data, and takes no translations")
    return Projection(values, run)


class Projection:
    def __init__(self, values: Values, run: RunFolder) -> None:
        self._values, self._run, self._folder = values, run, run.path / TRANSLATIONS
        self._given = section_of(values, "translations")
        self._inputs = planning.Inputs(
            values | {"data.train": values["data.train"] or self._given["target"]}, Defaults()
        )
        self._task = self._inputs.declared[0].reader
        if not isinstance(self._task, Tagger | Treebank):
            raise UserError(f"translations carry over tags, trees and entities, but the task is {values['task']}")

        paths = {key: locate.resolve(self._given[key]) for key in ("source", "target")}
        if len(paths["source"]) != len(paths["target"]):
            raise UserError("translations.source and translations.target must name the same number of files")
        self._pairs = list(zip(paths["source"], paths["target"], strict=True))
        paths["train"] = locate.resolve(self._given["train"], self._task.suffixes) if self._given["train"] else []
        checksums = resuming.checksums_of({f"translations.{key}": own for key, own in paths.items()})
        checksums |= {key: self._inputs.checksums[key] for key in ("data.dev", "data.test")}
        checksums["data.train"] = self._inputs.checksums["data.train"] if values["data.train"] else {}
        config = {key: values[key] for key in ("task", "translations.model")}
        self._record = {"format_version": FORMAT_VERSION, "config": config, "data_checksums": checksums}

        if (path := self._folder / "inputs.json").exists():
            stored = read_versioned(path, run.path)
            if differences := resuming.differences(stored["config"], config, stored["data_checksums"], checksums):
                raise UserError("\n  ".join([f"{run.path} holds a different adaptation:", *differences]))
        elif self._folder.exists():
            raise UserError(f"{run.path} already has a folder {TRANSLATIONS}; choose another --workdir")
        else:
            planning.check_unused(run)

    @property
    def has_finished(self) -> bool:
        return (self._run.path / PROJECTION).exists()

    @property
    def hours(self) -> float:
        return self._outcome["seconds"] / 3600

    @property
    def has_gold_dev(self) -> bool:
        return self._outcome["has_gold_dev"]

    def keys(self) -> Values:
        """The keys that give the rest of `adapt` the projected data."""
        keys: Values = {key: str(self._folder / name) for key, name in self._outcome["files"].items()}
        if "data.train" in keys:
            keys["data.columns"] = None
            if recipes.KEY in self._inputs.finetuning.values:
                keys["auto.epochs"] = self._values["auto.epochs"] or _EPOCHS
            if segmenters.KEY in self._inputs.finetuning.values and self._values[segmenters.KEY] is None:
                keys[segmenters.KEY] = False  # it could only learn the rules that split the translations
        else:
            keys = named_defaults(keys, "joint") | keys
        return keys | {"data.raw": self._values["data.raw"] or self._given["target"]}

    def describe(self) -> str:
        steps = ["train a model on translations.train"] if self._given["train"] else []
        steps += [f"align {plural(len(self._check()[0].target), 'pair')}, and project annotation across the best"]
        steps += ["plan the rest for that data, in the time that is left"]
        return "\n".join(["plan:", *(f"  {number}. {step}" for number, step in enumerate(steps, start=1))])

    def finish(self) -> None:
        if self.has_finished:
            return
        start, (text, examples) = time.monotonic(), self._check()
        files.write_json(self._folder / "inputs.json", self._record)
        model = self._trained() if self._given["train"] else self._given["model"]

        note("\n== projecting annotation")
        if model:
            source = model_sources.find_to_run(model)
            head, task = self._annotator(model)
            request = Request(raw=True, splitter=splitters.find(source, task.tables))
            text, _ = self._read(task.splitting_rules(request))
        links = list(map(projection.plausible, text.pairs, Aligner().align(text.pairs)))
        chosen = self._best(text, links)
        pairs, links = len(text.target), [links[index] for index in chosen]
        text = text.only(chosen)
        if model:
            runner = predict.with_checked_head(predict.load_runner(source).with_head(head), task, model)
            examples = predict.predict_all(task, runner, list(map(task.from_sentence, text.source)))
        else:
            examples = [examples[index] for index in chosen]

        outcome = self._write(project.carried(self._task, examples, text, links))
        outcome |= {"pairs": pairs, "sentences": len(chosen), "seconds": time.monotonic() - start}
        files.write_json(self._run.path / PROJECTION, outcome)
        note(f"projecting has taken {plural(math.ceil(outcome['seconds'] / 60), 'minute')} of the time")
        jax.clear_caches()
        allocator.release()

    @functools.cached_property
    def _outcome(self) -> dict[str, Any]:
        return files.read_json(self._run.path / PROJECTION)

    @functools.cached_property
    def _gold(self) -> dict[str, list[Any]]:
        paths = dict(self._inputs.paths)
        if not self._values["data.train"]:
            paths["data.train"] = []
        return {
            split: [one for path in paths[f"data.{split}"] for one in self._task.read(path, split)]
            for split in ("train", "dev", "test")
        }

    def _check(self) -> tuple[Bitext, list[Any]]:
        """Reads every input, so that a mistake in one is found before anything is trained or written."""
        if self._gold["train"]:
            self._task.learn_labels(self._gold["train"])
        if self._inputs.paths["data.raw"]:
            documents.check_text(self._inputs.raw)
        for model in self._inputs.models:
            model_sources.find_model(model)
        if self._given["model"]:
            self._annotator(self._given["model"])
        return self._read(None)

    def _annotator(self, model: str) -> tuple[str, WordTask[Any]]:
        heads, wanted = model_sources.find_to_run(model).heads, self._task.name
        if wanted in ("pos", "parse") and not any(info.task == wanted for info in heads.values()):
            wanted = "ud"
        head, task = predict.choose_task(heads, model, wanted)
        assert isinstance(task, WordTask)
        return head, task

    def _read(self, splitter: Splitter | None) -> tuple[Bitext, list[Any]]:
        """Returns all pairs, and the examples of their source side if that is annotated already."""
        parts, examples, reader = [], [], self._task.but(columns=())
        for source, target in self._pairs:
            if self._given["model"] or self._given["train"]:
                own, sentences = [], project.split_sentences(source, splitter)
            elif inspection.recognize(source, None) in project.TASKS:
                own = reader.read(source)
                reader.review(own, str(source))
                sentences = project.as_sentences(reader, own)
            else:
                raise UserError(f"{source} is not annotated; give translations.model or translations.train")
            parts.append(bitext.paired(sentences, project.split_sentences(target), (source, target)))
            examples += [own[index] for index in parts[-1].kept] if own else []
        return bitext.joined(parts), examples

    def _trained(self) -> str:
        values = {key: value for key, value in self._values.items() if not key.startswith("joint.")}
        keys = treatments.finetuning(values, treatments.Treatment(""))
        keys = {
            key: own for key, own in keys.items() if key.startswith(("head.", "train.", "mesh.", "data.max_length"))
        }
        keys |= {"data.train": self._given["train"], "data.max_examples": _ANNOTATOR_EXAMPLES, "seed": values["seed"]}
        keys |= {key: values[key] for key in LENGTHS if values[key]} or {"auto.epochs": _ANNOTATOR_EPOCHS}
        if self._inputs.models:
            keys["model"] = self._inputs.models[0]
        if segmenters.KEY in self._inputs.finetuning.values:
            keys[segmenters.KEY] = False
        note("\n== a model for the source language")
        finetune(Defaults().resolve(values["task"], keys), self._folder / "annotator")
        return str(self._folder / "annotator")

    def _best(self, text: Bitext, links: Sequence[Links]) -> list[int]:
        """Returns the pairs in which most words have a link of their own, apart from copies and gold sentences."""
        gold = (self._task.spellings(one) for own in self._gold.values() for one in own)
        held_out = decontamination.HeldOut(spelling for own in gold for spelling in own)
        shares = [
            sum(origin is not None for origin in projection.origins(own, len(target))) / (len(target) + 2)
            for own, target in zip(links, text.target, strict=True)
        ]
        chosen: dict[int, int] = {}
        words = 0
        for index in sorted(range(len(links)), key=lambda index: -shares[index]):
            if words >= _MOST_WORDS or shares[index] < _LEAST_LINKED:
                break
            line = " ".join(text.target[index].words)
            if not held_out.occurs_in(line) and chosen.setdefault(copies.fingerprint(line), index) == index:
                words += len(text.target[index])
        if not chosen:
            raise UserError("no translation is aligned well enough to learn from, apart from copies of gold sentences")
        return sorted(chosen.values())

    def _write(self, projected: list[Any]) -> dict[str, Any]:
        """Few gold sentences join the projected ones, less some to choose by. Many have those as related data."""
        train, dev = self._gold["train"], self._gold["dev"]
        parts = {"joint.projected.train": projected}
        if len(train) < datasets.FEWEST_TO_HOLD_OUT:
            parts = {}
            if train and not dev:
                groups = [copies.fingerprint(self._task.group(one)) for one in train]
                train, held_out = splits.hold_out(train, groups, datasets.DEV_SHARE_FOR_CHOOSING)
                parts |= {"data.dev": (dev := held_out)} if held_out else {}
            times = math.ceil(_GOLD_SHARE * _words(projected) / max(_words(train), 1))
            parts["data.train"] = projected + train * times
        suffix = ".txt" if isinstance(self._task, Tagger) else ".conllu"
        names = {key: ("held-out" if key == "data.dev" else "projected") + suffix for key in parts}
        for key, examples in parts.items():
            files.write_output(project.as_text(self._task, examples), self._folder / names[key])
        return {"files": names, "has_gold_dev": bool(dev) or "data.train" not in parts}


def _words(examples: Sequence[Any]) -> int:
    return sum(len(example.words) for example in examples)
