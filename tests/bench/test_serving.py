import pytest
from typer.testing import CliRunner

from bench import serving


def test_it_times_every_form_and_checks_the_answers(tmp_path):
    pytest.importorskip("lightgbm")
    page = tmp_path / "serving.md"
    options = ["--scale", "0", "--rounds", "1", "--markdown", str(page)]
    CliRunner().invoke(serving.app, options, catch_exceptions=False)
    rows = [line for line in page.read_text("utf-8").splitlines() if ", predict" in line]
    assert len(rows) == 5
    assert all(row.count("µs") == 3 and row.endswith("| yes |") for row in rows)
