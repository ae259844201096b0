"""Each example runs, saves its pictures, and shows what it says that it shows."""

import ctypes
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

pyplot = pytest.importorskip("matplotlib.pyplot")
EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(name, pictures):
        monkeypatch.chdir(tmp_path)
        variables = runpy.run_path(str(EXAMPLES / f"{name}.py"))
        assert len(list(tmp_path.glob(f"{name}*.png"))) == pictures
        return variables

    pyplot.switch_backend("agg")
    yield run
    pyplot.close("all")


def test_one_cut(run):
    shown = run("one_cut", pictures=3)
    assert shown["stump"].tree_.threshold[0] == pytest.approx(0.5, abs=0.01)
    for share, (efficiency, rejection, purity) in shown["at_half"].items():
        assert (efficiency, rejection) == pytest.approx((57 / 64, 57 / 64), abs=0.007)
        assert purity == pytest.approx(57 * share / (57 * share + 7 * (1 - share)), abs=0.007)


def test_overtraining(run):
    shown = run("overtraining", pictures=8)
    curve = shown["by_depth"]
    gap = curve.train - curve.validation
    assert (np.diff(curve.train) >= 0).all()
    assert gap[-1] > gap[:3].max() + 0.03
    assert curve.validation[-1] < curve.validation.max()
    scores = {name: m.score(shown["X_val"], shown["y_val"]) for name, m in shown["models"].items()}
    assert scores["tree"] < min(scores["bagging"], scores["forest"])
    assert 0.8 < scores["adaboost"] < min(scores["bagging"], scores["forest"]) < 0.92
    assert shown["correlations"]["forest"] < shown["correlations"]["bagging"]


def test_regression(run):
    results = run("regression", pictures=4)["results"]
    for n in (1, 2):
        tree_levels, tree_error = results[n, "tree"]
        levels, error = results[n, "forest"]
        assert tree_levels <= 2 ** (3 * n) < levels
        assert error < tree_error


def test_weather(run):
    shown = run("weather", pictures=1)
    gains = {name: row["gain"] for name, row in shown["gains"].items()}
    known = {"outlook": 0.247, "temperature": 0.029, "humidity": 0.152, "wind": 0.048}
    assert gains == pytest.approx(known, abs=5e-4)
    assert len(shown["rules"]) == 5
    assert all(rule.startswith("IF (outlook") for rule in shown["rules"])
    assert "temperature" not in "".join(shown["rules"])
    assert shown["tree"].score(shown["X"], shown["y"]) == 1


def test_weighted_events(run):
    shown = run("weighted_events", pictures=1)
    cut = shown["cut"]
    kept = shown["weight"][~shown["is_signal"] & (shown["score"] > float(cut.threshold_text))]
    assert (kept.sum(), (kept < 0).any()) == (pytest.approx(cut.b), True)
    assert shown["unlimited"].effective_background < 10 <= cut.effective_background
    assert 2 < cut.ams < shown["unlimited"].ams

    Path("use.c").write_text(
        '#include "selection.h"\nvoid predict(double *x, double *p) { selection_predict(x, p); }'
    )
    subprocess.run(["cc", "-shared", "-fPIC", "use.c", "-o", "use.so", "-lm"], check=True)
    event = shown["X"].slice(0, 1)
    x = (ctypes.c_double * 3)(*event.to_pylist()[0].values())
    ctypes.CDLL(Path("use.so").resolve()).predict(x, out := (ctypes.c_double * 2)())
    assert list(out) == pytest.approx(shown["model"].predict_proba(event)[0])


def test_credit(run):
    shown = run("credit", pictures=1)
    assert shown["wrong_steps"]["limited"] == 0 < shown["wrong_steps"]["free"]
    reasons = shown["reasons"]
    assert set(sorted(reasons, key=reasons.get)[-2:]) == {"debt_ratio", "late_payments"}
    log_odds = shown["model"].expected_value_ + sum(reasons.values())
    assert 1 / (1 + np.exp(-log_odds)) == pytest.approx(shown["risk"])
