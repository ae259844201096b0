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


def test_arguments_keep_their_names_positions_and_defaults(current):
    for name, released in RELEASED.items():
        positional = [argument for argument in released if not argument.startswith("*")]
        assert current[name][: len(positional)] == positional, name
        assert set(released) <= set(current[name]), name


def test_new_arguments_are_optional(current):
    for name, released in RELEASED.items():
        added = set(current[name]) - set(released)
        assert all("=" in argument or argument.startswith("*-") for argument in added), name
