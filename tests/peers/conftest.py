import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(autouse=True)
def offline():
    """These tests, unlike the others, download models."""


@pytest.fixture(autouse=True)
def only_marked_tests_train():
    """None of these is part of `make quick`."""


@pytest.fixture(autouse=True)
def each_figure_drawn_once():
    """A browser looks at these figures."""


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
