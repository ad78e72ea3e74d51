"""The whole pipeline on the sample that ships with the package."""

import tempfile
from pathlib import Path

from glossax.messages import format_scores, note
from glossax.storage import files
from glossax.storage.run_layout import REPORT
from glossax.workflows.inference.loaded import LoadedModel
from glossax.workflows.settings import preset, read_settings
from glossax.workflows.training.finetune import finetune
from glossax.workflows.training.pretrain import pretrain

SAMPLE = Path(__file__).parent / "sample"
NEW_SENTENCE = "The young baker carries a heavy basket to the harbour ."

_NEXT_STEP = """\
The sample is tiny and model-labelled. To fine-tune multilingual BERT on a real treebank, such as one from
https://universaldependencies.org, run:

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

    note("\n== 2/3: fine-tune it into a tagger and parser")
    config = preset("ud_plain")
    config.model = str(folder / "pretrain")
    config.data.train = str(SAMPLE / "train.conllu")
    config.data.dev = str(SAMPLE / "dev.conllu")
    config.data.max_length = 32
    config.train.batch_size = 8
    config.train.steps = 300
    config.train.eval_every = 100
    config.train.learning_rate = 1e-3
    scores = finetune(read_settings(config, "finetune"), folder / "finetune")["dev"]
    print(f"Dev scores: {format_scores(scores)}")

    note("\n== 3/3: parse a sentence that it has never seen")
    (words,) = LoadedModel(folder / "finetune").predict([NEW_SENTENCE])
    forms = ["ROOT", *(word["form"] for word in words)]
    print(f"\n{NEW_SENTENCE}\n")
    for number, word in enumerate(words, start=1):
        head = f"{word['head']:>2} {forms[int(word['head'])]}"
        print(f"{number:>3}  {word['form']:<9}{word['upos']:<7}{word['deprel']:<7}{head}")
    print(f"\nLearning curves, trees and errors: {(folder / 'finetune' / REPORT).absolute().as_uri()}")
    print(f"\n{_NEXT_STEP}")
