"""The commands and their flags."""

import argparse
from collections.abc import Callable
from typing import Any

from glossax import installation
from glossax.cli import commands
from glossax.configs import presets_of

Parser = argparse.ArgumentParser

_MODEL = "a run folder, an exported folder, a Hugging Face model name or folder, or RUN@STEP for a checkpoint"
_SENTENCES = "a CoNLL-U file, or text with one sentence on each line and spaces between words"
_COLUMNS = "the text and label columns, by name or number: A,B"


# The commands, by what a user wants to do.
_GROUPS = {
    "try it": ("demo",),
    "prepare data": ("inspect", "clean", "transliterate", "align", "project", "vectors", "map", "tokenize"),
    "train a model": ("finetune", "adapt", "pretrain", "tpu", "report"),
    "use a model": ("predict", "select", "evaluate", "score", "embed", "generate"),
    "ship a model": ("distill", "export", "serve"),
    "see why it works": ("study", "similarity", "bias"),
}


def parser() -> Parser:
    top = Parser(
        prog="glossax",
        description="Pretrain, adapt and fine-tune text encoders for any language.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    top.add_argument("--version", action="version", version=f"glossax {installation.version()}")
    described = "one of those below; `glossax COMMAND --help` lists its flags"
    group = top.add_subparsers(metavar="COMMAND", dest="command", required=True, help=described)
    for add in (_training, _prediction, _corpora, _vectors, _translations, _serve, _analysis, _tpu):
        add(group)
    top.epilog = "\n\n".join(
        "\n".join([f"{title}:", *(f"  {name:<15}{group.choices[name].description}" for name in names)])
        for title, names in _GROUPS.items()
    )
    return top


def _command(
    group: Any, name: str, run: Callable[[argparse.Namespace], None], summary: str, /, **required: str
) -> Parser:
    listed = {"help": summary} if group.dest == "action" else {}  # the commands are listed by `_GROUPS`
    sub: Parser = group.add_parser(name, description=summary, allow_abbrev=False, **listed)
    sub.set_defaults(run=run)
    for flag, description in required.items():
        sub.add_argument(f"--{flag}", required=True, type=_not_empty, help=description)
    return sub


def _options(sub: Parser, **descriptions: str) -> None:
    for flag, description in descriptions.items():
        sub.add_argument(f"--{flag}", type=_not_empty, help=description)


def _switches(sub: Parser, **descriptions: str) -> None:
    for flag, description in descriptions.items():
        sub.add_argument(f"--{flag}", action="store_true", help=description)


def _precision(sub: Parser) -> None:
    described = "the number type to compute in (default: auto, which suits the device)"
    sub.add_argument("--precision", choices=("auto", "float32", "bfloat16"), default="auto", help=described)


def _training(group: Any) -> None:
    def training(name: str, run: Callable[[argparse.Namespace], None], summary: str, more_keys: str = "") -> Parser:
        presets, sub = presets_of(name), _command(group, name, run, summary)
        only = presets[0] if len(presets) == 1 else None
        described = f"{', '.join(presets)}{' (the default)' if only else ''}, or a .py file with get_config()"
        sub.add_argument("--config", required=not only, default=only, type=_not_empty, help=described)
        sub.add_argument(
            "--workdir",
            required=True,
            type=_not_empty,
            help="the folder to write to; run the same command again to resume",
        )
        _switches(sub, json="print the results as JSON")
        sub.epilog = (
            "Set any key with --config.KEY=VALUE. The usual ones: model, seed, data.train, data.dev, data.test, "
            f"data.max_length, train.batch_size, train.steps or train.epochs, train.learning_rate. {more_keys}"
        )
        return sub

    sub = _command(group, "demo", commands.demo, "train a small tagger and parser, offline, in minutes")
    _options(sub, workdir="keep the runs in this folder")

    for sub in (
        training("pretrain", commands.train, "train a language model, or continue one on new text"),
        training("finetune", commands.train, "train a model for a task, on annotated data"),
    ):
        _switches(sub, dry_run="check the config, print it as JSON, and stop")
        machines = "cpu, t4, a100, h100, 8xh100 or a TPU slice such as v6e-16"
        _options(sub, device=f"with --dry_run, print the memory and hours that the run needs on {machines}")

    summary = "find the best model for a language, with raw text and related data"
    more_keys = "adapt also has the keys task, data.raw, hours and compare, and model may list several models."
    _switches(training("adapt", commands.adapt, summary, more_keys), dry_run="print the plan, and train nothing")

    summary = "train a small, fast student of a fine-tuned model"
    sub = training("distill", commands.distill, summary, "distill also has the keys teacher, data.raw and temperature.")
    _switches(sub, dry_run="check the config and the teacher, and print the config")

    summary = "compare runs or models: transfer, probes, benchmarks and more"
    sub = training("study", commands.study, summary, "A study also has task, seeds, vary.KEY=A,B and tune.KEY=A,B.")
    _switches(sub, dry_run="check the config, and list the runs and their cost")
    sub.add_argument(
        "--shard",
        type=_shard,
        default=(0, 1),
        metavar="I/N",
        help="run every Nth run of the study, starting with number I (counting from 0)",
    )
    sub.add_argument("--executor", choices=("local", "slurm"), default="local", help="where to run (default: local)")
    sub.add_argument("--workers", type=int, help="the tasks of Slurm's array, each of which runs a shard (default: 8)")
    _options(sub, sbatch="Slurm's options, such as partition=gpu,gpus=1,time=8:00:00")

    summary = "tokenise a large corpus ahead of pretraining, on any machine"
    sub = _command(
        group, "tokenize", commands.tokenize, summary, config="the preset or config file that pretraining will use"
    )
    sub.epilog = "Give it the --config.KEY=VALUE flags of `glossax pretrain`. --config.data.cache says where to write."

    workdir = "the folder of a run or a study, finished or not"
    _command(group, "report", commands.report, "write a run's report.html again, finished or not", workdir=workdir)


def _prediction(group: Any) -> None:
    task = "which task to use, if the model has several (default: its first)"
    adapter = "use the language adapter of this other model, or this language of a modular one"
    vectors = "read these word vectors in place of the model's own, to which they have been mapped"
    segmenter = "split running text as this other model does"
    raw = "split running text into sentences and words first"

    def running_text(sub: Parser) -> None:
        _options(sub, segmenter=f"{segmenter}; implies --raw")
        sub.add_argument(
            "--lines",
            choices=("auto", "wrapped", "paragraphs", "sentences"),
            help="what the lines of running text are (default: auto, which joins wrapped ones); implies --raw",
        )

    read = "a file, or - for standard input"
    sub = _command(group, "predict", commands.predict, "annotate a file", model=_MODEL, input=read)
    _options(sub, output="a file in the task's format (default: standard output)")
    _switches(
        sub,
        raw=raw,
        complete="keep the annotation that the input already has",
        confidence="add the probability of each prediction",
    )
    running_text(sub)
    _options(sub, task=task, columns=_COLUMNS, adapter=adapter, vectors=vectors)
    _precision(sub)

    summary = "continue or answer each text with a model that writes"
    sub = _command(group, "generate", commands.generate, summary, model=_MODEL, input="a text on each line, or a table")
    _options(
        sub, output="a JSON Lines file (default: standard output)", columns="the column of text, by name or number"
    )
    for flag, (kind, description) in {
        "max_new_pieces": (int, "the most pieces to write for a text (default: 64)"),
        "beams": (int, "search with this many beams (default: 1, which is greedy)"),
        "temperature": (float, "above 0, draw each piece at random (default: 0)"),
        "top_p": (float, "draw only from the likeliest pieces that have this probability together (default: 1)"),
        "seed": (int, "decides the draws (default: 0)"),
    }.items():
        sub.add_argument(f"--{flag}", type=kind, help=description)
    _precision(sub)

    summary = "choose and annotate the sentences most worth correcting"
    sub = _command(group, "select", commands.select, summary, model=_MODEL, input=read)
    sub.add_argument("--count", type=int, required=True, help="how many to choose")
    _options(
        sub,
        output="a file in the task's format (default: standard output)",
        exclude="annotated files whose sentences are not to be chosen, besides those that the model was trained on",
    )
    _switches(sub, raw=raw)
    running_text(sub)
    _options(sub, task=task, columns=_COLUMNS, adapter=adapter, vectors=vectors)
    _precision(sub)

    read = "annotated files, or raw text for a language model"
    sub = _command(group, "evaluate", commands.evaluate, "score a model", model=_MODEL, input=read)
    _options(sub, task=task, columns=_COLUMNS, adapter=adapter, segmenter=f"{segmenter}; implies --raw")
    _options(sub, vectors=vectors)
    _switches(sub, raw="score from a treebank's running text, and not from its words", json="print JSON")
    _precision(sub)

    files = {"gold": "the file with the right answers", "system": "the file of predictions"}
    sub = _command(
        group, "score", commands.score, "score predictions", task="the task, such as ud, ner, nli or qa", **files
    )
    _options(sub, columns=_COLUMNS)
    _switches(sub, json="print JSON")

    summary = "write a vector for each word or sentence"
    sub = _command(
        group, "embed", commands.embed, summary, model=_MODEL, input=_SENTENCES, output="the .npz file to write"
    )
    sub.add_argument("--layers", type=_numbers, help="hidden states to average, such as 9,10 (default: the last four)")
    sub.add_argument("--unit", choices=("word", "sentence"), default="word", help="what gets a vector (default: word)")
    sub.add_argument(
        "--pooling",
        choices=("mean", "first"),
        default="mean",
        help="how to combine the vectors of a word's pieces (default: mean)",
    )
    _precision(sub)

    summary = "write a model for Hugging Face or as ONNX, with a model card"
    sub = _command(group, "export", commands.export, summary, model=_MODEL, output="the folder to write")
    _options(sub, adapter=adapter, segmenter="store the segmenter of this other model in the export")
    _options(
        sub,
        add="add these differences to the encoder, with commas between",
        bias="measure social bias on these lists, for the model card",
    )
    described = "onnx runs without JAX; difference is one file of what a sparse run changed (default: huggingface)"
    sub.add_argument("--format", choices=("huggingface", "onnx", "difference"), default="huggingface", help=described)
    sub.add_argument("--quantize", choices=("int8",), help="make an ONNX export smaller and faster")
    _options(sub, dev="annotated files on which to score an ONNX export (default: the run's dev data)")


def _corpora(group: Any) -> None:
    sub = _command(
        group,
        "clean",
        commands.clean,
        "turn a scrape into a corpus of one language",
        input="WARC files, HTML pages, a Wikipedia dump or raw text",
        sample="clean text in the language: some hundreds of sentences",
        output="the .jsonl file to write; its report goes beside it",
    )
    sub.add_argument("--min_length", type=int, default=1, help="drop paragraphs with fewer letters (default: 1)")
    described = "keep only this share of the documents, those of lowest perplexity (default: 1)"
    sub.add_argument("--best", type=float, default=1.0, help=described)
    _options(
        sub,
        identifier="a fastText model to identify the language with (default: learn from the sample)",
        columns="the column of text in the input's tables, by name or number",
    )
    described = "where to run (default: local)"
    sub.add_argument("--executor", choices=("local", "ray", "slurm"), default="local", help=described)
    sub.add_argument("--workers", type=int, help="how many tasks run at once (default: as many as can)")
    _options(sub, sbatch="Slurm's options, such as partition=cpu,time=2:00:00")
    _switches(sub, json="print what was kept and dropped as JSON")


def _vectors(group: Any) -> None:
    read = "raw text to learn from; or, with no --output, a file of vectors to look at"
    sub = _command(group, "vectors", commands.vectors, "learn static word vectors, and score them", input=read)
    _options(sub, output="the file to write, in word2vec's text format")
    methods: tuple[str, ...] = ("ppmi", "skipgram", "cbow", "fasttext", "glove")
    sub.add_argument("--method", choices=methods, help="how to learn them (default: ppmi)")
    for flag, description in {
        "width": "the numbers in a vector (default: 100)",
        "window": "how many words on each side are a word's context (default: 5)",
        "min_count": "leave out rarer words (default: 2, or 5 from a million words of text)",
        "epochs": "passes over the text, for all but ppmi (default: by its size)",
        "workers": "threads for skipgram, cbow and fasttext; several are not repeatable (default: 1)",
        "seed": "the random seed (default: 0)",
    }.items():
        sub.add_argument(f"--{flag}", type=int, help=description)
    _options(
        sub,
        columns="the column of text in the input's tables, by name or number",
        neighbours="print the nearest words to each of these, with commas between",
        similarity="score on a file with two words and their similarity in each row",
        analogies="score on a file with four words in each row, such as: man woman king queen",
    )
    _switches(sub, json="print JSON")

    sub = _command(
        group,
        "map",
        commands.map_vectors,
        "map word vectors between languages, and draft a dictionary",
        source="a file of word vectors",
        target="those of another language",
        output="the folder for source.vec, target.vec and dictionary.tsv",
    )
    _options(sub, dictionary="a word and its translation in each row (default: the words that are spelled alike)")
    methods = ("auto", "procrustes", "self_learning", "least_squares")
    sub.add_argument("--method", choices=methods, default="auto", help="auto takes the best on held-out words")
    _switches(sub, json="print the method and its scores as JSON")


def _translations(group: Any) -> None:
    target = "its translation, with the same sentences in the same order"

    def aligner(sub: Parser) -> None:
        described = "auto, the default, is neural if the encoder knows both languages"
        sub.add_argument("--method", choices=("auto", "neural", "statistical"), default="auto", help=described)
        _options(sub, model="the encoder to align with (default: multilingual BERT, or else XLM-R)")
        sub.add_argument("--layer", type=int, help="its hidden state to use (default: two thirds of the way up)")
        described = "how the statistical aligner joins its two directions (default: grow-diag-final-and)"
        sub.add_argument("--join", choices=("grow-diag-final-and", "intersection"), help=described)

    summary = "link the words of sentences to those of their translations"
    sub = _command(group, "align", commands.align, summary, source=_SENTENCES, target=target)
    _options(
        sub,
        output="a file with a line of i-j links for each pair, counting from 0 (default: standard output)",
        lexicon="also write the usual translations of each word to this file",
        gold="score against the links in this file",
    )
    aligner(sub)

    summary = "carry tags, trees or entities over to a translation"
    sub = _command(group, "project", commands.project, summary, source="an annotated file", target=target)
    _options(
        sub,
        output="CoNLL-U for trees, or else a word and its tag on each line (default: standard output)",
        links="use the links in this file, and align nothing",
        segmenter="split the translation into words as this model does",
        task="ud, ner or tag (default: detected)",
        columns="the source's word and tag columns, by name or number: A,B",
    )
    aligner(sub)


def _serve(group: Any) -> None:
    summary = "serve models: a page, a JSON API and UDPipe's protocol"
    sub = _command(group, "serve", commands.serve, summary)
    described = f"{_MODEL}; NAME=MODEL names it. Give several with commas, or by repeating the flag"
    sub.add_argument("--model", required=True, action="append", type=_not_empty, help=described)
    sub.add_argument("--host", type=_not_empty, default="127.0.0.1", help="the address (default: 127.0.0.1)")
    sub.add_argument("--port", type=int, default=8001, help="the port (default: 8001)")
    sub.add_argument("--max_bytes", type=int, default=1_000_000, help="the limit on a request (default: 1000000)")
    _options(sub, origins="other sites whose pages may call it, with commas between, such as https://example.org")
    _switches(sub, public="let anyone who can reach the address call it with no token")
    sub.epilog = "If the environment variable GLOSSAX_TOKEN is set, callers must send its value as a bearer token."


def _analysis(group: Any) -> None:
    task = "the task whose file format the input has, or `text` (default: detected)"

    sub = _command(
        group,
        "similarity",
        commands.similarity,
        "compare sentences with their translations at each layer",
        model=f"{_MODEL}; or several, with commas between",
        source=_SENTENCES,
        target="translations of the source, with the same sentences in the same order",
    )
    sub.add_argument("--limit", type=int, help="use only the first N sentences")
    sub.add_argument(
        "--kernel", choices=("linear", "rbf"), default="linear", help="the kernel of CKA (default: linear)"
    )
    _options(sub, output="a folder for the figures and their report")
    _switches(sub, json="print CKA as JSON", retrieval="print retrieval accuracy, not CKA, in the JSON")

    sub = _command(
        group,
        "bias",
        commands.bias,
        "measure social bias on your own lists of words",
        model=f"{_MODEL}, or a file of word vectors; or several, with commas between",
        input="WEAT's lists as JSON, or a folder with templates.txt, targets.txt and attributes.txt; or several",
    )
    _options(sub, output="a folder for the report")
    _switches(sub, json="print JSON")

    sub = _command(
        group, "inspect", commands.inspect, "describe a data set", input="annotated files of any task, or raw text"
    )
    _options(
        sub,
        model="also report how well this model's tokenizer covers the data",
        against="also report how much the data's vocabulary differs from that of these files",
        task=task,
        columns=_COLUMNS,
    )
    _switches(sub, json="print JSON")

    sub = _command(
        group,
        "transliterate",
        commands.transliterate,
        "convert text or annotated data to another script",
        scheme="uyghur, sorani, cyrillic, georgian, uroman, ipa:CODE, or a file with two columns",
        input="an annotated file, raw text, or - for standard input",
    )
    _options(sub, output="a file (default: standard output)", task=task, columns=_COLUMNS)


def _tpu(group: Any) -> None:
    summary = "train on a Cloud TPU slice, and resume after preemptions"
    tpu = _command(group, "tpu", commands.tpu, summary)
    actions = tpu.add_subparsers(title="actions", metavar="ACTION", dest="action", required=True)

    def action(name: str, summary: str) -> Parser:
        sub = _command(
            actions,
            name,
            commands.tpu,
            summary,
            name="the slice's name",
            zone="its zone, such as us-east5-b",
            project="the id of its Google Cloud project",
        )
        _switches(sub, dry_run="print the gcloud commands, and run none")
        return sub

    sub = action("launch", "start or resume a run, creating its slice if need be, and watch it")
    _options(
        sub,
        type="the type of slice to create, such as v5litepod-16; without it, the slice must already exist",
        runtime="the slice's software version (default: the usual one for its type)",
    )
    _switches(
        sub,
        spot="create a spot slice, which is cheaper but may be preempted",
        queued="request the slice as a queued resource",
        detach="return once the run has started, and do not watch it",
    )
    sub.add_argument("arguments", nargs="*", metavar="COMMAND", help="after --: pretrain or finetune, and its flags")
    action("status", "show the state of a slice and of its run")
    sub = action("logs", "print the end of a worker's log")
    sub.add_argument("--worker", type=int, default=0, help="the worker's number (default: 0, the first)")
    sub.add_argument("--lines", type=int, default=50, help="how many lines to print (default: 50)")
    action("delete", "delete a slice that glossax has created")


def _not_empty(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("needs a value")
    return text


def _numbers(text: str) -> list[int]:
    try:
        return [int(number) for number in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a comma-separated list of numbers") from None


def _shard(text: str) -> tuple[int, int]:
    number, _, count = text.partition("/")
    if not (number.isdecimal() and count.isdecimal() and int(number) < int(count)):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 0 to N-1")
    return int(number), int(count)
