"""Each command calls a workflow and prints its result. Imports are inside the functions, so that --help is fast."""

import argparse
import json
import os
import sys
from collections.abc import Mapping
from typing import Any

import glossax
from glossax.cli import endings
from glossax.messages import UserError, format_scores
from glossax.workflows.flags import from_arguments


def demo(args: argparse.Namespace) -> None:
    from glossax.workflows.demo import demo

    demo(args.workdir)


def train(args: argparse.Namespace) -> None:
    from glossax.cli.config_flags import parse_config

    config = parse_config(args.config, args.overrides)
    if args.device:
        if not args.dry_run:
            raise UserError("--device is for --dry_run; a run uses the devices that JAX finds")
        from glossax.workflows import planning

        print(planning.describe(config, args.command, args.device))
    elif args.dry_run:
        from glossax.workflows.training.start.checks import checked_settings

        print(json.dumps(checked_settings(config, args.command).values, indent=2))
    else:
        run = glossax.pretrain if args.command == "pretrain" else glossax.finetune
        _finish_run(args, run(config, args.workdir))


def distill(args: argparse.Namespace) -> None:
    from glossax.cli.config_flags import parse_config
    from glossax.workflows.shrinking.distill import checked_keys

    config = parse_config(args.config, args.overrides)
    if args.dry_run:
        print(json.dumps(checked_keys(config), indent=2))
    else:
        _finish_run(args, glossax.distill(config, args.workdir))


def tokenize(args: argparse.Namespace) -> None:
    from glossax.cli.config_flags import parse_config
    from glossax.workflows.training.texts import tokenize

    tokenize(parse_config(args.config, args.overrides))


def predict(args: argparse.Namespace) -> None:
    from glossax.workflows.inference.predict import predict

    predict(args.model, args.input, args.output, _options(args))
    endings.say(args, "predictions", args.output)


def generate(args: argparse.Namespace) -> None:
    from glossax.workflows.inference.generate import Options, generate

    generate(args.model, args.input, args.output, from_arguments(Options, args))
    endings.say(args, "texts", args.output)


def select(args: argparse.Namespace) -> None:
    from glossax.workflows.inference.select import select

    select(args.model, args.input, args.count, args.output, _options(args), args.exclude)
    endings.say(args, "to correct", args.output)


def evaluate(args: argparse.Namespace) -> None:
    from glossax.workflows.inference.evaluate import SHARED, UNSEEN, evaluate

    scores = evaluate(args.model, args.input, _options(args))
    if args.json:
        print(json.dumps(scores))
        return
    for name, own in scores.items():
        usual = {key: value for key, value in own.items() if key != SHARED and not key.startswith(UNSEEN)}
        print(f"{name}: {format_scores(usual)}")
        unseen = {key.removeprefix(UNSEEN): value for key, value in own.items() if key.startswith(UNSEEN)}
        if unseen:
            print(f"{name}, unseen part: {format_scores(unseen)}")


def score(args: argparse.Namespace) -> None:
    from glossax.workflows.inference.evaluate import score

    scores = score(args.task, args.gold, args.system, args.columns)
    print(json.dumps(scores) if args.json else format_scores(scores))


def embed(args: argparse.Namespace) -> None:
    from glossax.workflows.inference.embed import embed

    embed(args.model, args.input, args.output, args.layers, args.pooling, args.unit, args.precision)
    endings.say(args, "vectors", args.output)


def export(args: argparse.Namespace) -> None:
    from glossax.workflows.inference.export import Options, export

    export(args.model, args.output, from_arguments(Options, args))
    endings.say(args, "difference" if args.format == "difference" else "model", args.output)


def clean(args: argparse.Namespace) -> None:
    from glossax.workflows.cleaning.clean import Executor, Filters, clean

    executor = Executor(name=args.executor, workers=args.workers, sbatch=args.sbatch)
    if results := clean(args.input, args.sample, args.output, from_arguments(Filters, args), executor):
        if args.json:
            print(json.dumps(results))
        endings.say(args, "corpus", args.output)


def vectors(args: argparse.Namespace) -> None:
    from glossax.workflows.embeddings.learning import Learner
    from glossax.workflows.embeddings.vectors import Questions, describe, vectors

    words = tuple(filter(None, map(str.strip, (args.neighbours or "").split(","))))
    questions = Questions(neighbours=words, similarity=args.similarity, analogies=args.analogies)
    results = vectors(args.input, args.output, from_arguments(Learner, args), questions)
    for line in [json.dumps(results)] if args.json else describe(results):
        print(line)
    endings.say(args, "vectors", args.output)


def map_vectors(args: argparse.Namespace) -> None:
    from glossax.workflows.embeddings.mapping import map_vectors

    results = map_vectors(args.source, args.target, args.output, args.dictionary, args.method)
    if args.json:
        print(json.dumps(results))
    endings.say(args, "vectors and a draft dictionary", args.output)


def align(args: argparse.Namespace) -> None:
    from glossax.workflows.translations.align import align

    align(args.source, args.target, args.output, _aligner(args), args.gold, args.lexicon)
    endings.say(args, "links", args.output)


def project(args: argparse.Namespace) -> None:
    from glossax.workflows.translations.project import Options, project

    project(args.source, args.target, args.output, _aligner(args), from_arguments(Options, args))
    endings.say(args, "projected annotation", args.output)


def serve(args: argparse.Namespace) -> None:
    from glossax.devices import discovery
    from glossax.serving import guards, server
    from glossax.text.sources import locate

    discovery.allocate_on_demand()
    origins = [origin.strip().rstrip("/").lower() for origin in args.origins.split(",")] if args.origins else []
    token = os.environ.get(guards.TOKEN_VARIABLE, "").strip() or None
    access = guards.Access(token=token, is_public=args.public, origins=origins, max_bytes=args.max_bytes)
    server.serve([model for flag in args.model for model in locate.entries(flag)], args.host, args.port, access)


def adapt(args: argparse.Namespace) -> None:
    from glossax.cli.config_flags import parse_config
    from glossax.studies.adapt import search

    config = parse_config(args.config, args.overrides)
    if args.dry_run:
        print(search.describe_plan(config, args.workdir))
    else:
        _finish_run(args, search.adapt(config, args.workdir))


def study(args: argparse.Namespace) -> None:
    from glossax.cli.config_flags import parse_config
    from glossax.studies import array, running
    from glossax.workflows import slurm

    config = parse_config(args.config, args.overrides)
    if args.executor == "local":
        if args.sbatch or args.workers is not None:
            raise UserError("--sbatch and --workers are for --executor=slurm")
        running.run_command(config, args.workdir, args.shard, args.dry_run, args.json)
        return
    if args.shard != (0, 1) or (workers := 8 if args.workers is None else args.workers) < 1:
        raise UserError("--executor=slurm takes no --shard, and needs --workers of 1 or more")
    options = slurm.options(args.sbatch)
    folder = running.advance(config, args.workdir, args.shard, dry_run=True)
    if not args.dry_run:
        array.submit(
            [f"--config={args.config}", *args.overrides, f"--workdir={args.workdir}"], folder, workers, options
        )


def bias(args: argparse.Namespace) -> None:
    from glossax.workflows.inference.bias import bias, describe

    results = bias(args.model, args.input, args.output)
    print(json.dumps(results) if args.json else describe(results))


def similarity(args: argparse.Namespace) -> None:
    from glossax.workflows.inference.similarity import describe, similarity

    results = similarity(args.model, args.source, args.target, args.limit, args.kernel, args.output)
    measure = "retrieval" if args.retrieval else "cka"
    print(describe(results, as_json=measure if args.json else None))


def inspect(args: argparse.Namespace) -> None:
    from glossax.workflows.data.inspection import describe, inspect

    found = inspect(args.input, args.model, args.against, args.task, args.columns)
    print(json.dumps(found) if args.json else "\n".join(describe(found)))


def transliterate(args: argparse.Namespace) -> None:
    from glossax.workflows.data.transliterate import transliterate

    transliterate(args.scheme, args.input, args.output, args.task, args.columns)
    endings.say(args, "transliterated", args.output)


def report(args: argparse.Namespace) -> None:
    from glossax.studies.redraw import report

    print(report(args.workdir))


def tpu(args: argparse.Namespace) -> None:
    from glossax.tpu import launch, manage
    from glossax.tpu.gcloud import Slice

    target = Slice(name=args.name, zone=args.zone, project=args.project, dry_run=args.dry_run)
    if args.action == "launch":
        request = launch.Request(
            accelerator=args.type, runtime=args.runtime, spot=args.spot, queued=args.queued, watch=not args.detach
        )
        launch.launch(target, request, args.arguments)
    elif args.action == "status":
        print(*manage.status(target), sep="\n")
    elif args.action == "logs":
        print(manage.logs(target, args.worker, args.lines), end="")
    else:
        manage.delete(target)


def _options(args: argparse.Namespace) -> Any:
    from glossax.workflows.inference.predict import Options

    return from_arguments(Options, args)


def _aligner(args: argparse.Namespace) -> Any:
    from glossax.devices import discovery
    from glossax.workflows.translations.aligners import Aligner

    discovery.allocate_on_demand()
    return from_arguments(Aligner, args)


def _finish_run(args: argparse.Namespace, results: Mapping[str, Any]) -> None:
    if args.json:
        print(json.dumps(results))
    else:
        _print_scores(results)
    sys.stdout.flush()
    endings.say_of_run(args)


def _print_scores(by_name: Mapping[str, Any]) -> None:
    for name, value in by_name.items():
        if name in ("dev_shared", "test_shared", "dev_paragraphs", "test_paragraphs"):
            print(f"{name}: " + "  ".join(f"{file} {count:,}" for file, count in value.items()))
        elif isinstance(value, dict) and isinstance(next(iter(value.values()), None), dict):
            _print_scores({f"{name.partition('_')[0]} {part}": scores for part, scores in value.items()})
        else:
            print(f"{name}: {format_scores(value) if isinstance(value, dict) else value}")
