"""What all commands have in common: their place in --help, --json, and how they end."""

import argparse
import json
import re
import shlex

import pytest

import glossax
from glossax.cli import arguments, endings
from tests.samples import SAMPLE, finetune_command, results


def test_help_lists_each_command_once_within_a_terminals_width():
    parser = arguments.parser()
    (commands,) = (action.choices for action in parser._actions if action.dest == "command")
    listed = re.findall(r"^  ([a-z]+)  +\w.*", parser.format_help(), re.MULTILINE)
    assert sorted(listed) == sorted(commands)
    assert max(map(len, parser.epilog.splitlines())) <= 88


@pytest.mark.parametrize("command", endings._NEXT)
def test_the_next_command_parses_and_keeps_a_path_as_one_word(command, capsys):
    place = "my runs/$(a);'b'.conllu"
    given = dict.fromkeys(("output", "workdir", "model", "target"), place)
    endings.say(argparse.Namespace(command=command, format="onnx", task=None, **given), "result", place)
    result, following = capsys.readouterr().err.splitlines()
    assert result == f"result: {place}"
    _, _, *words = shlex.split(following)
    assert any(word.endswith(f"={place}") for word in words)
    _, others = arguments.parser().parse_known_args(words)
    assert all(word.startswith("--config.") for word in others)


def test_a_run_prints_its_results_as_json_and_then_where_its_model_is(pretrained, finetuned, cli):
    _, out, err = cli(*finetune_command(pretrained, finetuned), "--json")
    assert json.loads(out) == results(finetuned)
    assert err.splitlines()[-2:] == [f"model: {finetuned}", f"next: glossax predict --model={finetuned} --input=FILE"]


def test_a_function_names_a_flag_that_it_lacks():
    with pytest.raises(glossax.UserError, match="size is no flag; they are method, width"):
        glossax.vectors(SAMPLE / "raw.txt", size=10)


def test_a_dry_run_of_distill_prints_the_students_keys_and_writes_nothing(finetuned, cli, tmp_path):
    keys = {"teacher": finetuned, "data.train": "train.conllu", "data.raw": "raw.txt"}
    flags = [f"--config.{key}={value}" for key, value in keys.items()]
    printed = json.loads(cli("distill", *flags, f"--workdir={tmp_path / 'student'}", "--dry_run").out)
    assert (printed["task"], printed["model"]) == ("ud", "none")
    assert not list(tmp_path.iterdir())
