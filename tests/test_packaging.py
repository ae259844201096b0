"""setuptools is told each package by name, so one that is forgotten is left out of the wheel."""

import tomllib
from pathlib import Path

import gputree

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
SETUPTOOLS = PROJECT["tool"]["setuptools"]
FILES = [
    path.relative_to(ROOT)
    for folder in ("gputree", "kernels")
    for path in (ROOT / folder).rglob("*")
    if path.is_file() and "__pycache__" not in path.parts
]


def package_of(path):
    parts = path.parent.parts
    return ".".join(parts if parts[0] == "gputree" else ("gputree", *parts))


def test_every_package_is_listed():
    assert {package_of(p) for p in FILES if p.suffix == ".py"} == set(SETUPTOOLS["packages"])


def test_every_file_that_is_not_python_is_package_data():
    def is_listed(path):
        patterns = SETUPTOOLS["package-data"]
        return any(map(path.match, patterns["*"] + patterns.get(package_of(path), [])))

    assert [path for path in FILES if path.suffix != ".py" and not is_listed(path)] == []


def test_the_version_is_the_projects():
    assert gputree.__version__ == PROJECT["project"]["version"]


def test_every_public_name_is_documented_and_shown():
    for name in gputree.__all__:
        assert getattr(gputree, name).__doc__, name
        assert name in dir(gputree)
