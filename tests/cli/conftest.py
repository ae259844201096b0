import contextlib
import io
import json
from pathlib import Path
from typing import NamedTuple

import pytest

from gputree.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)


def run_command(*arguments, is_terminal=False):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    out.isatty = lambda: is_terminal
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as stop,
    ):
        main([str(argument) for argument in arguments])
    return Result(stop.value.code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


@pytest.fixture(scope="session")
def run():
    return run_command


@pytest.fixture(scope="session")
def fails(run):
    """The message of a command that must refuse its input."""

    def fails(*arguments):
        result = run(*arguments)
        assert (result.status, result.out) == (1, "")
        return result.err[result.err.index("Error: ") :]

    return fails


@pytest.fixture(scope="session")
def penguins():
    return Path(__file__).parents[2] / "examples" / "penguins.csv"


@pytest.fixture(scope="session")
def forest(run, penguins, tmp_path_factory):
    """A saved forest that predicts the penguins' species."""
    path = tmp_path_factory.mktemp("models") / "forest.gputree"
    flags = ["--set", "n_estimators=10", "--categorical", "year"]
    result = run("train", penguins, "--target", "species", "--out", path, *flags)
    assert result.status == 0, result.err
    return path


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tree(run):
    """Save `text` as table.csv, and learn its column y with one tree, saved as m."""

    def tree(text, *flags):
        Path("table.csv").write_text(text, encoding="utf-8")
        command = "train table.csv --target y --out m --model tree --holdout 0 --json"
        return run(*command.split(), *flags)

    return tree
