"""The whole pipeline on the sample that ships with the package."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from glossax.documents.document import Sentence
from glossax.messages import format_scores, note
from glossax.storage import files
from glossax.storage.run_layout import REPORT
from glossax.workflows.inference.loaded import LoadedModel
from glossax.workflows.settings import preset, read_settings
from glossax.workflows.training.finetune import finetune
from glossax.workflows.training.pretrain import pretrain

SAMPLE = Path(__file__).parent / "sample"
NEW_TEXT = "The young baker carries a heavy basket to the harbour. Her brother sees the old boat."

_NEXT_STEP = """\
The sample is tiny and model-labelled. With a real treebank, such as one from https://universaldependencies.org, this
chooses a pretrained encoder and trains the same recipe at full size:

glossax finetune --config=ud --workdir=runs/ud \\
    --config.data.train=train.conllu --config.data.dev=dev.conllu --config.data.test=test.conllu"""


def demo(workdir: str | None) -> None:
    folder = files.local_path(workdir or tempfile.mkdtemp(prefix="glossax-demo-"))
    note("== 1/3: train a tokenizer, and pretrain a tiny encoder on raw text")
    config = preset("tiny")
    config.data.train = str(SAMPLE / "raw.txt")
    config.data.dev = str(SAMPLE / "dev.conllu")
    config.data.max_length = 32
    config.vocab.size = 600
    config.train.steps = 1000
    config.train.eval_every = 250
    scores = pretrain(read_settings(config, "pretrain"), folder / "pretrain")["dev"]
    print(f"Held-out loss: {scores['loss']:.2f}, against {scores['unigram_loss']:.2f} for guessing by frequency")

    note("\n== 2/3: train a segmenter, and the default tagger and parser over that encoder")
    config = preset("ud")
    config.model = str(folder / "pretrain")
    config.data.train = str(SAMPLE / "train.conllu")
    config.data.dev = str(SAMPLE / "dev.conllu")
    config.data.max_length = 32
    config.head.width = 64
    config.head.members = 1
    config.train.steps = 200
    config.segmenter.steps = 100
    scores = finetune(read_settings(config, "finetune"), folder / "finetune")["dev"]
    print(f"Dev scores: {format_scores(scores)}")

    note("\n== 3/3: annotate running text that it has never seen")
    for sentence in LoadedModel(folder / "finetune")(NEW_TEXT).sentences:
        print("", sentence.text, *_rows(sentence), sep="\n")
    print(f"\nLearning curves, trees and errors: {(folder / 'finetune' / REPORT).absolute().as_uri()}")
    print(f"\n{_NEXT_STEP}")


def _rows(sentence: Sentence) -> Iterator[str]:
    forms = ["ROOT", *(word.form for word in sentence.words)]
    yield f"     {'word':<9}{'tag':<7}{'relation':<11}{'head':<12}confidence"
    for word in sentence.words:
        head = f"{word.head} {forms[word.head or 0]}"
        columns = f"{word.form:<9}{word.upos:<7}{word.deprel:<11}{head:<12}"
        yield f"{word.id:>3}  {columns}{min(word.confidence.values()):.2f}"
