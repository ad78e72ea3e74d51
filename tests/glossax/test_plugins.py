"""Entry points that are wrong. `test_docs.py` trains the manual's task from a package of its own."""

import sys

import pytest

import glossax
from glossax import configs
from glossax.messages import UserError
from glossax.tasks.registry import find_task, task_names

MODULES = {
    "derived": "from glossax.tasks.registry import TASKS as ALL\nTASKS = [ALL['ner'].but(name='places')]",
    "broken": "import a_package_that_is_missing",
    "empty": "",
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a distribution with one entry point on the path."""

    def install(distribution, group, entry_point):
        info = tmp_path / f"{distribution}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {distribution}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[{group}]\n{entry_point}\n")
        monkeypatch.syspath_prepend(tmp_path)

    for name, code in MODULES.items():
        (tmp_path / f"{name}.py").write_text(code)
    yield install
    for name in MODULES:
        sys.modules.pop(name, None)


def test_a_task_of_another_package_may_build_on_one_of_ours(install):
    install("atlas", "glossax.tasks", "places = derived")
    assert task_names()[-1] == "places"
    task = find_task("places", "word,tag")
    assert (task.name, task.columns) == ("places", ["word", "tag"])


@pytest.mark.parametrize(
    ("module", "message"),
    [("broken", "package atlas, which cannot be imported.*a_package_that_is_missing"), ("empty", "no task of that")],
)
def test_a_broken_task_is_named_and_spoils_no_other(module, message, install):
    install("atlas", "glossax.tasks", f"places = {module}")
    with pytest.raises(UserError, match=message):
        find_task("places")
    assert find_task("ner").name == "ner"


def test_a_preset_without_get_config_is_named(install, monkeypatch):
    install("atlas", "glossax.presets", "places = empty")
    monkeypatch.setitem(configs.PRESETS, "places", "finetune")
    with pytest.raises(UserError, match="names empty, which has no get_config"):
        glossax.config("places")


@pytest.mark.parametrize(("group", "find"), [("glossax.tasks", find_task), ("glossax.presets", glossax.config)])
def test_a_package_cannot_replace_what_is_built_in(group, find, install):
    install("atlas", group, "ner = derived")
    with pytest.raises(UserError, match="glossax and atlas each have a 'ner'"):
        find("ner")


def test_two_packages_cannot_share_a_name(install):
    install("atlas", "glossax.tasks", "places = derived")
    install("gazetteer", "glossax.tasks", "places = derived")
    with pytest.raises(UserError, match="each have a 'places'"):
        find_task("places")
