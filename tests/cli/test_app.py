import subprocess
import sys
from pathlib import Path

import pytest

import gputree

COMMANDS = ["train", "predict", "evaluate", "show", "bin", "compile", "doctor"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(run, command):
    result = run(command, "--help")
    assert f"  gputree {command}" in result.out
    assert "--json" in result.out


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "gputree", "train", "--help"]
    root = Path(gputree.__file__).parents[1]
    imports = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stderr
    modules = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "typer" in modules
    assert not modules & {"numpy", "numba", "pyarrow", "sklearn"}


def test_version(run):
    assert run("--version").out == f"gputree {gputree.__version__}\n"


def test_a_traceback_can_be_asked_for(run, fails, monkeypatch):
    assert fails("show", "absent") == "Error: absent: No such file or directory.\n"
    monkeypatch.setenv("GPUTREE_TRACEBACK", "1")
    with pytest.raises(FileNotFoundError):
        run("show", "absent")


def test_the_users_text_stays_text_in_the_terminal(run, tree):
    name = "[bold]<script>:smile:"
    labels = ["\x1b[31mred", "[/x]"]
    trained = tree(f"{name},y\n1,{labels[0]}\n2,{labels[1]}\n")
    shown = run("show", "m").out
    scored = run("evaluate", "m", "table.csv").out
    assert "\x1b" not in trained.err + shown + scored
    assert name in shown
    assert "\\x1b[31mred" in scored
    assert "[/x]" in scored
