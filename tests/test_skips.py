"""CI cannot pass by skipping."""

import pytest

pytest_plugins = ["pytester"]


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("def test_a(): pytest.skip('no GPU: none here')", 0),
        ("def test_a(): pytest.skip('needs Graphviz')", 1),
        ("pytest.importorskip('no_such_module')", 1),
    ],
)
def test_only_a_listed_reason_may_skip(source, status, pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(f"import pytest\n{source}")
    assert pytester.inline_run("-p", "tests.conftest", "--strict-skips").ret == status
