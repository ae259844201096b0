"""CI cannot pass by skipping."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("def test_a(): pytest.skip('no GPU: none here')", 0),
        ("def test_a(): pytest.skip('needs Graphviz')", 1),
        ("pytest.importorskip('no_such_module')", 1),
    ],
)
def test_only_a_listed_reason_may_skip(source, status, tmp_path):
    (tmp_path / "test_it.py").write_text(f"import pytest\n{source}\n")
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", "--strict-skips", tmp_path]
    root = Path(__file__).parent.parent
    assert subprocess.run(command, cwd=root, capture_output=True).returncode == status
