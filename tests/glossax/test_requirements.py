import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.samples import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def by_name(lines):
    requirements = [Requirement(line) for line in lines if not line.startswith("#")]
    return {canonicalize_name(requirement.name): requirement for requirement in requirements}


def test_each_dependency_is_pinned_within_its_range_and_for_the_same_pythons():
    pins = by_name((ROOT / "requirements.txt").read_text().splitlines())
    for name, declared in by_name(PROJECT["dependencies"]).items():
        (pin,) = pins[name].specifier
        assert (pin.version in declared.specifier, pins[name].marker) == (True, declared.marker), name


def test_only_the_extra_for_its_data_sets_has_tensorflow():
    assert "tensorflow" in by_name(PROJECT["optional-dependencies"]["tfds"])
    assert "tensorflow" not in by_name(PROJECT["dependencies"])


def test_the_small_distribution_agrees_with_the_full_one():
    small = tomllib.loads((ROOT / "runtime/pyproject.toml").read_text())["project"]
    full = by_name(PROJECT["dependencies"] + PROJECT["optional-dependencies"]["onnx"])
    assert all(own.specifier == full[name].specifier for name, own in by_name(small["dependencies"]).items())
    assert small["optional-dependencies"]["serve"] == PROJECT["optional-dependencies"]["serve"]
    assert all(small[key] == PROJECT[key] for key in ("version", "requires-python", "scripts", "entry-points"))
