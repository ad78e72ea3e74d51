import io
import logging
import sys

import pytest

from glossax import messages
from tests.samples import ROOT


@pytest.fixture
def logger(monkeypatch):
    logger = logging.getLogger("glossax")
    monkeypatch.setattr(logger, "handlers", list(logger.handlers))
    monkeypatch.setattr(logger, "propagate", logger.propagate)
    level = logger.level
    yield logger
    logger.setLevel(level)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_messages_go_to_standard_error_once_though_the_root_logger_prints_too(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(sys.stderr)])
    messages.note("100% of %s")
    messages.warn("odd")
    assert capsys.readouterr() == ("", "100% of %s\nwarning: odd\n")


def test_a_program_can_take_the_messages_for_its_own_handlers(logger, capsys, monkeypatch):
    own = logging.StreamHandler(io.StringIO())
    own.setFormatter(logging.Formatter("%(name)s %(levelname)s %(message)s"))
    monkeypatch.setattr(logging.root, "handlers", [own])
    manual = (ROOT / "docs/python.md").read_text().partition("## Messages")[2]
    exec(manual.partition("```python")[2].partition("```")[0], {})
    messages.note("begun")
    messages.warn("odd")
    assert own.stream.getvalue() == "glossax WARNING odd\n"
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("level", "is_shown"), [(logging.INFO, True), (logging.WARNING, False)])
def test_the_level_hides_notes_and_progress_bars(logger, level, is_shown, monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    logger.setLevel(level)
    with messages.progress_bar(desc="counting"):
        messages.note("begun")
    messages.warn("odd")
    shown = sys.stderr.getvalue()
    assert ("counting" in shown, "begun" in shown, "warning: odd" in shown) == (is_shown, is_shown, True)


def test_a_warning_that_was_silenced_is_still_shown_once_later(capsys):
    with messages.each_warning_once():
        with messages.silenced():
            messages.note("begun")
            messages.warn("odd")
        assert capsys.readouterr().err == ""
        messages.warn("odd")
        messages.warn("odd")
    assert capsys.readouterr().err == "warning: odd\n"


def test_messages_about_a_temporary_folder_are_hidden_while_it_is_used(capsys):
    with messages.hiding("/scratch/a"):
        messages.note("/scratch/a/train.conllu: read as CoNLL-U")
        messages.note("begun")
    messages.note("/scratch/a")
    assert capsys.readouterr().err == "begun\n/scratch/a\n"
