import pytest


@pytest.fixture(autouse=True)
def offline():
    """These tests, unlike the others, download models."""
