"""`binder/` installs this project, at versions that `pyproject.toml` allows."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LINES = [
    line for line in (ROOT / "binder/requirements.txt").read_text().splitlines() if line[0] != "#"
]


def test_the_python_version_is_supported():
    version = (ROOT / "binder/runtime.txt").read_text().strip().removeprefix("python-")
    assert version in SpecifierSet(PROJECT["requires-python"])


def test_the_project_itself_is_installed():
    assert "." in LINES


def test_every_dependency_is_pinned_within_its_bounds():
    pins = {}
    for pin in (Requirement(line) for line in LINES if line != "."):
        (exact,) = pin.specifier
        assert exact.operator == "=="
        if pin.marker is None or pin.marker.evaluate({"python_full_version": "3.11.0"}):
            pins[canonicalize_name(pin.name)] = exact.version
    for dependency in map(Requirement, PROJECT["dependencies"]):
        assert pins[canonicalize_name(dependency.name)] in dependency.specifier
