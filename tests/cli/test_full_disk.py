from pathlib import Path

import pytest

from tests.robustness.zoo import full_disk


@pytest.mark.parametrize(
    ("command", "out"),
    [
        ("export", "m.h"),
        ("export", "m.onnx"),
        ("export", "m.tl"),
        ("predict", "p.csv"),
        ("report", "page.html"),
    ],
)
def test_the_old_file_stays_and_the_error_names_it(run, tree, command, out):
    tree("x,y\n" + "1,left\n2,right\n" * 20)
    arguments = command, "m", *([] if command == "export" else ["table.csv"]), "--out", out
    assert run(*arguments).status == 0
    files = {path: path.read_bytes() for path in Path().iterdir()}
    with full_disk():
        result = run(*arguments)
    assert result.status == 1
    assert f"Error: {out}: " in result.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == files
