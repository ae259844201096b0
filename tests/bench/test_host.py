import operator
import os
import re

from typer.testing import CliRunner

from bench.host.__main__ import app
from bench.host.finishing import measure
from bench.output import in_new_process


def test_little_but_the_forest_is_downloaded():
    """``measure`` itself checks that the forest holds the CPU's tree."""
    result = measure(n_rows=20_000, n_trees=7)
    assert result.seconds > 0
    assert 1 < result.bytes_downloaded / result.forest_bytes < 1.1


def test_a_part_gets_a_process_of_its_own():
    assert in_new_process(os.getpid) != os.getpid()


def test_the_command_measures_early_stopping_and_a_frame(tmp_path, monkeypatch):
    monkeypatch.setattr("bench.host.__main__.in_new_process", operator.call)
    table = tmp_path / "host.md"
    options = ["--part", "early-stopping,frame", "--scale", "0.002", "--markdown", str(table)]
    assert CliRunner().invoke(app, options).exit_code == 0
    rows = [line.split(" | ") for line in table.read_text().splitlines() if line.startswith("| ")]
    assert [row[0] for row in rows[2:]] == ["| early-stopping"] * 2 + ["| frame"] * 4
    assert all(re.match(r"-?\d+\.\d\d (s|x|GB)", row[2]) for row in rows[2:])
