"""Reads each language's text with each model, then probes the vectors and ranks the sources. Each step saves a file."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from glossax.analysis import relatedness, similarity
from glossax.analysis.relatedness import Distances, Profile
from glossax.messages import UserError, note, plural
from glossax.models.inference import Runner
from glossax.storage import files
from glossax.storage.run_layout import RunLayout
from glossax.storage.versions import FORMAT_VERSION
from glossax.studies import cost
from glossax.studies.cells.corpora import listed
from glossax.studies.cells.measures import FOLDER
from glossax.studies.cells.plan import digest, model_identity
from glossax.studies.typology import probing
from glossax.text import conllu, languages
from glossax.text.formats import language_tables, parallel
from glossax.text.formats.language_tables import Wals
from glossax.text.sources import locate
from glossax.workflows import model_sources
from glossax.workflows.data import inspection
from glossax.workflows.inference import embed
from glossax.workflows.inference.predict import default_runner
from glossax.workflows.inference.similarity import sentence_vectors
from glossax.workflows.settings import Values

_SENTENCES = 500  # of each text, unless `limit` is set
_FEWEST_PARALLEL = 30  # with fewer sentences, their lengths cannot show that they are translations


@dataclasses.dataclass(frozen=True, kw_only=True)
class Text:
    name: str
    language: str
    path: Path
    sentences: Sequence[Sequence[str]]
    treebank: Sequence[conllu.Sentence]  # empty for other files

    @functools.cached_property
    def profile(self) -> Profile:
        return Profile.of(self.sentences, [one.column("upos") for one in self.treebank])

    def translates(self, other: "Text") -> bool:
        sides = (
            parallel.Side(one.path, [], [sum(map(len, own)) for own in one.sentences], [], []) for one in (self, other)
        )
        return len(self.sentences) >= _FEWEST_PARALLEL and not parallel.find_fault(*sides)


def advance(values: Values, folder: Path, shard: tuple[int, int], dry_run: bool) -> None:
    texts = _read_texts(values["texts"], values["limit"] or _SENTENCES)
    wals = language_tables.read_wals(values["wals"]) if values["wals"] else Wals({}, {})
    features = [feature.upper() for feature in listed(values["features"])] if values["wals"] else []
    morphology = listed(values["morphology"]) if any(text.treebank for text in texts) else []
    targets = _targets(values["target"], texts)
    if unknown := [feature for feature in features if feature not in wals.features]:
        raise UserError(f"WALS has no feature {unknown[0]}; name one as its parameters.csv does, such as 81A")
    if not (features or morphology or targets):
        raise UserError("there is nothing to study: give wals, or treebanks as texts, or a target")

    models = {name: model_sources.find_config(name) for name in listed(values["model"])}
    for config in models.values():
        embed.check_encoder(config)
    identities = {name: model_identity(name) for name in models}
    checksums = {text.name: digest([files.checksum(text.path), len(text.sentences)]) for text in texts}
    keys = {text.name: [checksums[text.name], morphology, values["seed"]] for text in texts}
    readings = {
        (model, name): f"{FOLDER}/text-{digest([identities[model], key])}"
        for model in models
        for name, key in keys.items()
    }
    known = {text.name: wals.languages[text.language] for text in texts if text.language in wals.languages}
    asked = [keys, known, features, targets]
    summaries = {model: f"{FOLDER}/typology-{digest([identities[model], asked])}.json" for model in models}

    own = list(itertools.product(models, texts))[shard[0] :: shard[1]]
    waiting = [(model, text) for model, text in own if not (folder / f"{readings[model, text.name]}.json").exists()]
    note(
        f"{plural(len(own), 'text')} to read, {len(waiting):,} to do: "
        f"{', '.join(f'{t.name} ({t.language})' for t in texts)}"
    )
    if waiting:
        sizes = [
            (1 + bool(text.treebank)) * sum(len(" ".join(one).encode()) for one in text.sentences)
            for _, text in waiting
        ]
        note(
            cost.describe(
                sum(cost.of_reading(models[model], size) for (model, _), size in zip(waiting, sizes, strict=True))
            )
        )
    if dry_run:
        return

    record = {
        "format_version": FORMAT_VERSION,
        "study": "typology",
        "config": {key: value for key, value in values.items() if value is not None},
        "languages": {text.name: text.language for text in texts},
        "features": {feature: wals.features[feature] for feature in features},
        "readings": [[model, name, f"{stem}.json"] for (model, name), stem in readings.items()],
        "summaries": summaries,
    }
    files.write_json(RunLayout(folder).config, record)
    for model, group in itertools.groupby(waiting, lambda pair: pair[0]):
        runner = default_runner(model_sources.find_model(model).load())
        for _, text in group:
            note(f"reading {text.name} with {model}")
            _read(runner, text, folder / readings[model, text.name], morphology, values["seed"])

    for model, name in summaries.items():
        stems = {text.name: folder / readings[model, text.name] for text in texts}
        if not (folder / name).exists() and all(stem.with_suffix(".json").exists() for stem in stems.values()):
            note(f"probing {model}")
            vectors = {text: np.load(stem.with_suffix(".npy"), mmap_mode="r") for text, stem in stems.items()}
            families = {text: language.family for text, language in known.items()}
            found: dict[str, Any] = {"features": {}, "sources": {}}
            for feature in features:
                labels = {text: one.values[feature] for text, one in known.items() if feature in one.values}
                found["features"][feature] = probing.of_typology(vectors, families, labels, values["seed"])
            for target in (text for text in texts if text.name in targets):
                distances = {text.name: _distances(target, text, wals, vectors) for text in texts if text is not target}
                found["sources"][target.name] = [
                    {"source": name, "distance": mean, **distances[name]}
                    for name, mean in relatedness.ranked(distances).items()
                ]
            files.write_json(folder / name, found, compact=True)


def _read_texts(source: str | None, limit: int) -> list[Text]:
    """Of a data set with several splits, the test file is read."""
    if not source:
        raise UserError("no texts: give --config.texts=FOLDER, with a file or a folder for each language")
    paths: dict[tuple[str, str], Path] = {}
    for match, found in locate.resolve_each(source).items():
        folder = files.local_path(match) if files.local_path(match).is_dir() else found[0].parent
        # A treebank's folder also has its sentences as plain text.
        for path in sorted(filter(locate.is_data, found), key=lambda path: ".conllu" not in path.name.lower()):
            name, code, split = languages.named(path, folder)
            if (name, code) not in paths or (
                split == "test" and languages.named(paths[name, code], folder).split != "test"
            ):
                paths[name, code] = path
    if len(paths) < 2:
        raise UserError(f"{source} has {plural(len(paths), 'text')}, and this study compares two or more")

    texts = []
    for (name, code), path in sorted(paths.items()):
        treebank = list(itertools.islice(conllu.iterate(path), limit)) if conllu.is_conllu(path) else []
        lines = [] if treebank else itertools.islice(filter(str.strip, inspection.texts(str(path))), limit)
        if not (sentences := [one.words for one in treebank] or [line.split() for line in lines]):
            raise UserError(f"{path} has no text")
        texts.append(Text(name=name, language=code, path=path, sentences=sentences, treebank=treebank))
    return texts


def _targets(given: str | None, texts: Sequence[Text]) -> list[str]:
    names: list[str] = []
    for target in listed(given):
        found = [text.name for text in texts if text.name.lower() == target.lower()]
        if not (found := found or [text.name for text in texts if text.language == languages.code(target)]):
            raise UserError(f"the target {target} is none of the texts: {', '.join(text.name for text in texts)}")
        names += found
    return names


def _read(runner: Runner, text: Text, stem: Path, morphology: Sequence[str], seed: int) -> None:
    tokenizer = runner.model.tokenizer
    pieces = np.concatenate([one.ids for one in tokenizer.encode_words(text.sentences)])
    with files.replacing(stem.with_suffix(".npy")) as draft, draft.open("wb") as file:
        np.save(file, sentence_vectors(runner, text.sentences))
    probed = probing.of_morphology(runner, text.treebank, morphology, seed) if text.treebank else {}
    found = {"unknown_pieces": 100 * float(tokenizer.is_unknown(pieces).mean()), "morphology": probed}
    files.write_json(stem.with_suffix(".json"), found, compact=True)


def _distances(target: Text, source: Text, wals: Wals, vectors: dict[str, np.ndarray]) -> Distances:
    found = relatedness.between(target.profile, source.profile)
    if target.language in wals.languages and source.language in wals.languages:
        found |= relatedness.by_features(*(wals.languages[one.language].values for one in (target, source)))
    if target.translates(source) and np.isfinite(
        cka := np.mean(similarity.cka(vectors[target.name], vectors[source.name]))
    ):
        found["cka"] = 1 - float(cka)
    return found
