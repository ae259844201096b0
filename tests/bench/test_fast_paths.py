from pathlib import Path

from typer.testing import CliRunner

from bench import fast_paths
from gputree.kernels.fast_paths import FastPath, is_on

ROOT = Path(__file__).parents[2]


def test_every_path_has_a_switch_some_work_and_a_stated_gain():
    files = *ROOT.glob("gputree/**/*.py"), *ROOT.glob("kernels/cpu/**/*.py")
    source = "".join(file.read_text("utf-8") for file in files)
    assert sorted(path for paths in fast_paths.WORK.values() for path in paths) == list(FastPath)
    for path in FastPath:
        assert f"FastPath.{path.name})" in source
        assert source.count(f"Fast path {path.name}: ") == 1


def test_no_path_changes_a_result(tmp_path):
    page = tmp_path / "paths.md"
    options = ["--scale", "0.04", "--turns", "1", "--markdown", str(page)]
    CliRunner().invoke(fast_paths.app, options, catch_exceptions=False)
    assert page.read_text("utf-8").count("| same |") == len(FastPath)


def test_a_path_that_changes_a_result_is_found():
    assert not fast_paths.measure(FastPath.SWEEP, lambda: is_on(FastPath.SWEEP), 1)[2]
    assert is_on(FastPath.SWEEP)


def test_a_gain_is_written_into_its_header(tmp_path, monkeypatch):
    (file := tmp_path / "gputree" / "module.py").parent.mkdir()
    file.write_text("Fast path SWEEP: 9.0 x as fast for this.\nMore.\n", "utf-8")
    monkeypatch.setattr(fast_paths, "_ROOT", tmp_path)
    fast_paths.state_gain(FastPath.SWEEP, 1.234, "that")
    assert file.read_text("utf-8") == "Fast path SWEEP: 1.23 x as fast for that.\nMore.\n"
