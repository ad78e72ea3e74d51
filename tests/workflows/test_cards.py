import hashlib
import json
import shlex
import shutil

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from glossax.report.pages import card
from glossax.workflows.settings import flatten
from tests.samples import SAMPLE, finetune_command, results


@pytest.fixture
def exported(cli, tmp_path):
    def run(source, name="out"):
        cli("export", f"--model={source}", f"--output={tmp_path / name}")
        return ModelCard.load(tmp_path / name / card.NAME)

    return run


def blocks(text, kind):
    return [token for token in MarkdownIt().enable("table").parse(text) if token.type == kind]


def test_a_card_has_the_data_recipe_and_scores_of_every_run_behind_the_model(exported, pretrained, finetuned, tmp_path):
    written = exported(finetuned)
    assert written.data.pipeline_tag == "token-classification"
    _, pretraining, finetuning = written.text.split("\n## ")[1:]
    for section, run, data, score in (
        (pretraining, pretrained, "raw.txt", "loss"),
        (finetuning, finetuned, "train.conllu", "las"),
    ):
        assert f"| {data} | 1 | {hashlib.sha256((SAMPLE / data).read_bytes()).hexdigest()[:16]} |" in section
        assert f"| {score} | {results(run)['dev'][score]:.2f} |" in section
        assert "| train.steps | 60 |" in section
    assert "does not apply its parser head" in written.text

    assert exported(tmp_path / "out", "again").text.partition("## 1.")[2][:-50] in written.text
    for name in (card.NAME, "glossax.json"):
        text = (tmp_path / "out" / name).read_text()
        assert str(SAMPLE) not in text
        assert str(pretrained.parent) not in text


def test_the_command_on_a_card_is_that_of_the_run(exported, finetuned, cli):
    command = shlex.split(blocks(exported(finetuned).text, "code_block")[-1].content.replace("\\\n", ""))
    again = json.loads(cli(*command[1:], "--dry_run").out)
    original = json.loads(cli(*finetune_command("./pretrained", "RUN"), "--dry_run").out)
    # The command also has what the run chose, since another machine may choose otherwise.
    stored = flatten(json.loads((finetuned / "config.json").read_text())["config"])
    differing = {key for key in original if again[key] not in (original[key], original[key] or stored.get(key))}
    assert differing == {"data.train", "data.dev", "train.checkpoint_every", "train.keep_every", "train.log_every"}


def test_a_checkpoint_is_not_given_the_scores_of_the_best_model(exported, finetuned):
    last = exported(f"{finetuned}@20").text.partition("## 2.")[2]
    assert "those of step 20. They have not been scored." in last
    assert "| las |" not in last


def test_a_model_from_elsewhere_says_so(exported, pretrained, tmp_path):
    shutil.copytree(pretrained / "model", tmp_path / "foreign", ignore=shutil.ignore_patterns("glossax.json"))
    assert "glossax has not trained it" in exported(tmp_path / "foreign").text


@pytest.mark.parametrize("name", ["<img src=x onerror=y> | *a* [b](c) `d`", "_a_ __b__ c_d &amp; \\", "# ```"])
def test_names_stay_text(name, exported, pretrained):
    text = exported(pretrained, name).text
    title = blocks(text, "inline")[0]
    assert [(child.type, child.content) for child in title.children] == [("text", name)]
    assert f"--model=./{name}" in shlex.split(blocks(text, "code_block")[0].content)


def test_an_edited_card_is_never_overwritten(exported, pretrained, tmp_path, cli):
    exported(pretrained)
    path = tmp_path / "out" / card.NAME
    path.write_text(edited := path.read_text().replace("tags:", "license: mit\ntags:"))
    assert "has been edited" in cli("export", f"--model={pretrained}", f"--output={path.parent}", status=2).err
    assert path.read_text() == edited
