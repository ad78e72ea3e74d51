"""The segmenter that a run on a treebank stores in its model. It trains first, as a run within the run."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from glossax.messages import format_scores, hiding, note
from glossax.models.model import Attached
from glossax.storage import run_layout
from glossax.tasks.registry import find_task
from glossax.tasks.segment import segmentation
from glossax.tasks.segment.segmentation import Passage
from glossax.tasks.task import Scores
from glossax.text import conllu, splitting
from glossax.text.conllu import Sentence
from glossax.text.splitter import Splitter
from glossax.text.splitting import Rules
from glossax.workflows import model_sources
from glossax.workflows.defaults import Defaults
from glossax.workflows.settings import NO_DEV, Settings, Values
from glossax.workflows.training.datasets import Dataset, joined

KEY = "segmenter.train"

# A model that is trained on keeps its segmenter, until there is this many times as much text to learn from.
_MORE_TEXT = 1.5

# With no dev data, the rules are kept if they find this percentage of the tokens.
_GOOD_RULES = 90

Finetune = Callable[[Settings, str], dict[str, Any]]


def for_run(
    values: Values, folder: str, data: Dataset, rules: Rules, earlier: Attached | None, finetune: Finetune
) -> Attached | None:
    """Returns the segmenter for the model, or None if it is to split text by its `rules`.

    `earlier` is the segmenter of the model that the run trains on from, if the data is like that model's.
    """
    if not values.get(KEY):
        return earlier
    train, dev = segmentation.passages(data.train), joined(data.dev)
    if earlier and segmentation.size(train) < _MORE_TEXT * earlier.info.tables["characters"]:
        note("segmenter: keeping that of the model")
        return earlier
    if dev:
        by_rules = _scores(rules, segmentation.passages(dev))
    else:  # rules know their own training data by heart, so they learn from one half and are scored on the other
        by_rules = _scores(
            splitting.learn(one.tokens for one in data.train[1::2]), segmentation.passages(data.train[::2])
        )
    if not dev and by_rules["tokens"] >= _GOOD_RULES:
        note(f"segmenter: none, since there is no dev data and rules find {by_rules['tokens']:.1f}% of the tokens")
        return None

    note("== training a segmenter, for running text; segmenter.train=false leaves it out")
    place = f"{folder}/{run_layout.SEGMENTER}"
    learned = _trained(values, place, data.train, dev, finetune).get("dev")
    note("== training the model")
    if learned and learned["f1"] < by_rules["f1"]:
        note(f"segmenter: none, since rules do better on dev: {format_scores(by_rules)}")
        return None
    return model_sources.find_model(place).segmenter()


def _scores(rules: Rules, gold: Sequence[Passage]) -> Scores:
    return find_task(segmentation.NAME).score(gold, segmentation.split(Splitter.by_rules(rules), gold))


def _trained(
    values: Values, place: str, train: Sequence[Sentence], dev: Sequence[Sentence], finetune: Finetune
) -> dict[str, Any]:
    keys = {key: values[key] for key in ("seed", "mesh.fsdp", "mesh.tensor")} | {"data.dev": NO_DEV}
    if steps := values["segmenter.steps"]:
        keys["train.steps"] = steps
    # The files hold exactly the sentences that the run has kept. A resumed run knows them by their contents.
    with tempfile.TemporaryDirectory(prefix="glossax-") as scratch, hiding(scratch):
        for split, sentences in (("train", train), ("dev", dev)):
            if sentences:
                keys[f"data.{split}"] = str(path := Path(scratch) / f"{split}.conllu")
                path.write_text(conllu.to_text(sentences), encoding="utf-8")
        return finetune(Defaults().resolve(segmentation.NAME, keys), place)
