"""A program that was written against a release keeps working."""

import json

import pytest

pytest.importorskip("distributed")
pytest.importorskip("matplotlib")

from tests.compatibility import interface

RELEASED = json.loads(interface.FILE.read_text())


@pytest.fixture(scope="module")
def current():
    return interface.describe()


def test_every_released_name_remains(current):
    assert RELEASED.keys() - current.keys() == set()


def as_released(arguments, released):
    """An argument that was required may since have been given a default."""
    return [a.partition("=")[0] if a.partition("=")[0] in released else a for a in arguments]


def test_arguments_keep_their_names_positions_and_defaults(current):
    for name, released in RELEASED.items():
        positional = [argument for argument in released if not argument.startswith("*")]
        arguments = as_released(current[name], released)
        assert arguments[: len(positional)] == positional, name
        assert set(released) <= set(arguments), name


def test_new_arguments_are_optional(current):
    for name, released in RELEASED.items():
        added = set(as_released(current[name], released)) - set(released)
        assert all("=" in a or a.startswith("*-") or a == "*fit_params" for a in added), name
