"""The manual's commands and programs run, at tiny size, and its links lead somewhere."""

import asyncio
import configparser
import fnmatch
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections import defaultdict
from pathlib import Path

import httpx2
import numpy as np
import pytest
import uvicorn

import glossax
from glossax.cli import arguments
from glossax.cli.config_flags import parse_config
from glossax.configs import common
from glossax.configs.keys.words import TREEBANK_TASKS
from glossax.embeddings.table import Vectors
from glossax.studies.cells import worker
from glossax.text import conllu
from glossax.workflows import settings
from tests.samples import PACKAGE, ROOT, SAMPLE, finetune_command, results

GUIDES = sorted((ROOT / "docs/guides").glob("*.md"))
PAGES = [*GUIDES, ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
HUB = (common.MBERT, "FacebookAI/xlm-roberta-base", "google-bert/bert-base-uncased")

# The shell expands loops and variables, and only reports what it would start: it has no PATH.
STAND_INS = """
glossax() { printf '%s\\0' "$@"; echo; }
srun() { while [[ $1 == --* ]]; do shift; done; "$@"; }
make() { :; }; pip() { :; }; python() { :; }; python3.12() { :; }; source() { :; }; which() { :; }; unshare() { :; }
hf() { :; }
SLURM_ARRAY_TASK_ID=0
"""

SHORT = {"train.steps": 2, "train.batch_size": 8, "data.max_length": 32}
SMALLER = {"seeds": 1, "steps": "0,2", "layers": "1", "train.keep_every": 2, "vocab.add": 10}
SMALLER |= {"vary.data.max_examples": "10", "vary.pretrain.data.max_bytes": "1e4"}
SMALL_NETWORK = {"head.width": 4, "head.members": 1}
# The default recipe compiles again for each set of labels, so other pages run with the plain one.
RECIPE_PAGES = [
    ROOT / "README.md",
    *(ROOT / f"docs/{name}.md" for name in ("recipes", "guides/annotating")),
]
TRAINS_ENCODER = re.compile(r"learning_rate|adapter|joint\.ner|recipe")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    script = STAND_INS + "\n".join(blocks(page, "sh"))
    output = subprocess.check_output([shutil.which("bash"), "-euc", script], env={"PATH": os.devnull}, text=True)
    return [line.split("\0")[:-1] for line in output.splitlines()]


def commands_by_page():
    """A command that several pages show is left to the first of them, so that it runs once."""
    by_page, seen = {}, []
    for page in PAGES:
        found = commands(page)
        assert found or "glossax " not in "".join(blocks(page, "sh")), page
        if new := [command for command in found if command not in seen]:
            by_page[page] = new
        seen += found
    return by_page


COMMANDS = commands_by_page()


def page_name(page):
    return f"guides/{page.stem}" if page in GUIDES else page.stem


@pytest.fixture
def provide(data, pretrained, finetuned, tmp_path, monkeypatch, request):
    """In a folder where each hub id is a tiny model, it makes up the file that a name stands for."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(worker, "launch", lambda job, lock: worker.execute(job))
    for name in HUB:
        shutil.copytree(pretrained / "model", name)
    posts = [{"tid": str(n), "index": str(n), "input": ["da", "boat"], "output": ["the", "boat"]} for n in range(20)]
    words = sorted({word.lower() for one in conllu.read(SAMPLE / "dev.conllu") for word in one.words})
    contents = {
        "*.conllu": (SAMPLE / "dev.conllu").read_text(),
        "*.vec": "".join(Vectors(words, np.random.default_rng(0).normal(size=(len(words), 4))).lines()),
        "dictionary.tsv": "".join(f"{word}\t{word}\n" for word in words),
        "pairs.tsv": "".join(f"{word}\t{word.upper()}\n" for word in words[:12]),
        "topics.tsv": "text\tlabel\na boat\tsea\na loaf\tfood\n",
        "prompts.txt": "The boat\n",
        "ratings.tsv": "boat\tbread\t1\n",
        "*.json": json.dumps(posts),
        **dict.fromkeys(("train.t*", "dev.t*", "test.t*", "*.iob", "*entities.txt"), data["ner"]["dev"].read_text()),
        "*": (SAMPLE / "raw.txt").read_text(),
    }

    def make(name):
        path = Path(name + ("de_pud.conllu" if name == "pud/" else "text.txt") * name.endswith("/"))
        path.parent.mkdir(exist_ok=True)
        path.write_text(next(text for pattern, text in contents.items() if fnmatch.fnmatch(path.name, pattern)))

    def provide(flag, value):
        for name in value.split(","):
            name = name.rpartition("=")[2]
            if name in ("runs/ud", "runs/student") and flag.endswith(("model", "teacher")) and not Path(name).exists():
                shutil.copytree(finetuned, name)
            elif name == "lists/":
                Path(name).mkdir(exist_ok=True)
                Path(name, "flowers.json").write_text(*blocks(ROOT / "docs/bias.md", "json"))
            elif name == "student-onnx" and flag == "--model" and not Path(name).exists():
                shutil.copytree(request.getfixturevalue("untrained_export"), name)
            elif (flag == "--source" or name.endswith(".vec")) and Path(name).is_file():
                continue  # an earlier command may have written it
            elif re.fullmatch(r"[\w/-]+(/|\.(conllu|txt|tsv|iob|json|fr|wol|vec))", name) and flag != "--output":
                make(name)

    return provide


def shrunk(command, page):
    name, given = command[0], dict(argument.partition("=")[::2] for argument in command[1:])
    if name in ("adapt", "distill"):
        given.setdefault("--config", name)
    if "--config" not in given:
        return command
    keys = SHORT | {key: value for key, value in SMALLER.items() if f"--config.{key}" in given}
    if name == "adapt" or "--config.pretrain.preset" in given:
        keys |= {f"pretrain.{key}": value for key, value in SHORT.items() if name == "study" or "train" in key}
    if given["--config"] in ("ud", "pos", "parse", "ner", "tag", "adapt") and not any(
        map(TRAINS_ENCODER.search, given)
    ):
        is_about_recipe = page in RECIPE_PAGES or any(flag.startswith("--config.head.") for flag in given)
        keys |= SMALL_NETWORK if is_about_recipe and name != "adapt" else {"head.recipe": "plain"}
    if (given.get("--config.task", "ud") if name == "adapt" else given["--config"]) in TREEBANK_TASKS:
        is_shown = (page.stem, name) == ("annotating", "finetune") and "--config.model" not in given
        keys |= {"segmenter.steps": 1} if is_shown else {"segmenter.train": "false"}
    if name == "distill":
        keys |= {"head.width": 4, "data.max_raw_words": 200}
    if given["--config"] == "prompt":
        keys["data.max_length"] = 128
    if given["--config"] == "small":
        keys["model"] = "tiny"
    if given["--config"] == "probe":
        keys["layers"] = "1"
    given.pop("--config.train.epochs", None)
    given |= {f"--config.{key}": value for key, value in keys.items()}
    return [name, *(f"{flag}={value}" if value else flag for flag, value in given.items())]


def check_only(command):
    """Of a command that needs a cloud or an accelerator, or cannot be made short, the flags and keys must exist."""
    args, overrides = arguments.parser().parse_known_args(command)
    if args.command == "tpu":
        assert not overrides
        check_only(args.arguments)
    elif "config" in args:
        parse_config(args.config, overrides)
    else:
        assert not overrides


def check_serving(command, monkeypatch, cli):
    """Runs the server on a free port, until it has answered the manual's request."""
    answers, start = [], uvicorn.Server.main_loop

    async def answer_once(server):
        url = f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}/annotate"
        answers.append(
            await asyncio.to_thread(httpx2.post, url, json={"documents": ["The boat leaves."]}, trust_env=False)
        )
        server.should_exit = True
        await start(server)

    with monkeypatch.context() as patch:
        patch.setattr(uvicorn.Server, "main_loop", answer_once)
        cli(*command, "--port=0")
    assert [len(one["words"]) for one in answers[0].json()["documents"][0]["sentences"]] == [4]


@pytest.mark.parametrize("page", COMMANDS, ids=page_name)
def test_the_commands_run(page, provide, cli, monkeypatch):
    for command in COMMANDS[page]:
        # The guides and the pages of reference run the same commands as Results, and a guide runs `adapt`.
        runs_elsewhere = page.stem == "results" or (page.stem, command[0]) == ("adapting", "adapt")
        # `tests/studies/` runs `adapt` with translations, and the studies that need a folder of languages or many runs.
        if runs_elsewhere or re.search(
            r"gs://|camembert_|chapter7|=(benchmark|typology|tickets)|compare=true|config\.translations",
            " ".join(command),
        ):
            check_only(command)
            continue
        for argument in command:
            provide(*argument.partition("=")[::2])
        if command[0] == "serve":
            check_serving(command, monkeypatch, cli)
        else:
            cli(*shrunk(command, page))
    if page in GUIDES:
        # A guide's programs go on from what its commands wrote.
        for program in blocks(page, "python"):
            exec(program, {})


def config_flags(page):
    """Each `--config.KEY=VALUE` in the page's prose and commands, unless VALUE is a placeholder in capitals."""
    prose = re.sub(r"^```sh\n.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    in_prose = re.findall(r"--config\.[\w.]+=[^\s`]+", prose)
    in_commands = [word for command in COMMANDS.get(page, []) for word in command if word.startswith("--config.")]
    return {flag for flag in in_prose + in_commands if not re.search(r"=[A-Z]+$", flag)}


def test_every_config_flag_parses_as_written():
    """Running the commands does not show this: it skips the prose, and replaces some values by smaller ones."""
    # Prose does not always say which preset a flag is for, so each is given to the first preset that has its key.
    keys = {preset: settings.preset_values(preset) for preset in settings.PRESETS}
    with_section = {"joint": "ud", "sources": "transfer", "targets": "transfer"}
    by_preset = defaultdict(list)
    for flag in sorted(set().union(*map(config_flags, PAGES))):
        key = flag.removeprefix("--config.").partition("=")[0]
        presets = [preset for preset in keys if key in keys[preset]]
        by_preset[presets[0] if presets else with_section.get(key.partition(".")[0], "ud")].append(flag)
    for preset, flags in by_preset.items():
        parse_config(preset, flags)


def test_the_python_examples_and_the_notebook_run(provide, monkeypatch, capsys):
    def small(preset, config=glossax.config):
        (changed := config(preset)).update_from_flattened_dict(SHORT | SMALL_NETWORK | {"segmenter.train": False})
        return changed

    monkeypatch.setattr(glossax, "config", small)
    shutil.copy(SAMPLE / "train.conllu", "train.conllu")
    exec("".join(blocks(ROOT / "docs/python.md", "python")[:2]), names := {})
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[1:]] == ["The", "boat", "leaves", "."]
    assert (names["vectors"].shape, names["states"].shape, names["by_layer"].shape) == ((4, 128), (3, 3, 128), (3,))

    provide("--input", "dev.conllu,news.txt")
    cells = json.loads((ROOT / "docs/loop.ipynb").read_text())["cells"]
    exec("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), names := {})
    assert (len(names["corrected"].sentences), results(Path("runs/second"))["dev"]["las"] > 0) == (10, True)


def test_the_config_file_is_read(tmp_path):
    (path := tmp_path / "longer.py").write_text(*blocks(ROOT / "docs/configuration.md", "python"))
    assert parse_config(str(path), []).train.epochs == 30


def install_as_a_package(folder):
    """The manual's files, with the metadata that installing them would write."""
    page = ROOT / "docs/extending.md"
    project = tomllib.loads(*blocks(page, "toml"))["project"]
    (folder / project["name"]).mkdir()
    for code in blocks(page, "python"):
        (folder / code.partition("\n")[0].removeprefix("# ")).write_text(code)
    info = folder / f"{project['name']}-{project['version']}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    entry_points = configparser.ConfigParser()
    entry_points.read_dict(project["entry-points"])
    with (info / "entry_points.txt").open("w") as file:
        entry_points.write(file)


def add_to_glossax_as_in_the_first_release(folder):
    package = shutil.copytree(PACKAGE, folder / "glossax")
    for name in ("task.py.txt", "preset.py.txt"):
        code = (ROOT / "tests/stored/langid" / name).read_text()
        (package / code.partition("\n")[0].removeprefix("# ")).write_text(code)


@pytest.mark.parametrize("add_task", [install_as_a_package, add_to_glossax_as_in_the_first_release])
def test_a_task_takes_one_module_and_one_preset(add_task, pretrained, tmp_path):
    add_task(tmp_path)

    # Nouns and adjectives are taken to be borrowed.
    for split in ("train", "dev"):
        marked = [
            one.with_columns(
                {"misc": ["Lang=fr" if tag in ("NOUN", "ADJ") else "Lang=wo" for tag in one.column("upos")]}
            )
            for one in conllu.read(SAMPLE / f"{split}.conllu")
        ]
        (tmp_path / f"{split}.conllu").write_text(conllu.to_text(marked))

    def run(*command):
        done = subprocess.run([sys.executable, "-m", "glossax", *command], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(*finetune_command(pretrained, "run", {"data.train": "train.conllu", "data.dev": "dev.conllu"}, "langid"))
    assert results(tmp_path / "run")["dev"]["accuracy"] > 90
    run("export", "--model=run", "--output=exported")
    (tmp_path / "in.txt").write_text("The baker sells the bread .")
    lines = run("predict", "--model=exported", "--input=in.txt").strip().splitlines()
    assert [line[-2:] for line in lines if not line.startswith("#")] == ["wo", "fr", "wo", "wo", "fr", "wo"]


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
