import pytest
from typer.testing import CliRunner

from bench import explain
from bench.explain import Race


def test_it_races_every_peer_and_fails_for_a_missing_table(tmp_path):
    for peer in ("lightgbm", "xgboost", "shap"):
        pytest.importorskip(peer)
    page = tmp_path / "shap.md"
    options = ["--scale", "0", "--threads", "1", "--data", str(tmp_path), "--markdown", str(page)]
    result = CliRunner().invoke(explain.app, options, catch_exceptions=False)
    text = page.read_text("utf-8")
    boosting, forest = (line.split(" | ") for line in text.splitlines() if "| events" in line)
    assert boosting[2].startswith("LightGBM")
    assert "XGBoost" in boosting[2]
    assert forest[2].startswith("shap")
    assert max(float(boosting[4]), float(forest[4])) < 1e-12
    assert "adult skipped" in text
    assert result.exit_code == 1


@pytest.mark.parametrize(
    ("peers", "error", "is_met"),
    [({"a": 5, "b": 9}, 0.0, True), ({"a": 4, "b": 9}, 0.0, False), ({"a": 9}, 1e-6, False)],
)
def test_a_target_needs_right_values_and_counts_the_fastest_peer(peers, error, is_met):
    assert Race("work", 1.0, peers, 5, error).is_met == is_met
