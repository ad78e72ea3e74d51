import pytest


@pytest.fixture(autouse=True)
def offline():
    """These tests, unlike the others, download models."""


@pytest.fixture(autouse=True)
def only_marked_tests_train():
    """None of these is part of `make quick`."""


@pytest.fixture(autouse=True)
def each_figure_drawn_once():
    """A browser looks at these figures."""
