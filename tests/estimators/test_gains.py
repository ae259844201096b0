import numpy as np
import pandas as pd
import pytest

from gputree import split_gains
from tests.growth.multiway.tables import mixed, weather


def test_the_weather_table():
    X, y, _ = weather()
    gains = split_gains(X, y)
    assert [line.split() for line in str(gains).splitlines()] == [
        ["feature", "gain", "split_information", "gain_ratio", "gini_decrease", "threshold"],
        ["outlook", "0.246750", "1.577406", "0.156428", "0.116327"],
        ["temperature", "0.029223", "1.556657", "0.018773", "0.018707"],
        ["humidity", "0.151836", "1.000000", "0.151836", "0.091837"],
        ["windy", "0.048127", "0.985228", "0.048849", "0.030612"],
    ]
    assert gains.to_dict()["outlook"]["gain"] == pytest.approx(0.246750, abs=5e-7)


def test_a_numeric_target():
    X, _, hours = weather()
    groups = pd.Series(hours).groupby(X["outlook"])
    assert split_gains(X, hours)["outlook"] == {
        "sse_reduction": pytest.approx(14 * hours.var() - groups.var(ddof=0) @ groups.size()),
        "sdr": pytest.approx(hours.std() - groups.std(ddof=0) @ groups.size() / 14),
        "threshold": None,
    }
    assert "gain" in split_gains(X, hours, task="classification")["outlook"]


def test_a_cut_and_a_constant_column():
    gains = split_gains([[1, 5], [2, 5], [6, 5]], [1.0, 1.0, 4.0], [1, 2, 3]).to_dict()
    assert gains["feature_0"] == pytest.approx({"sse_reduction": 13.5, "sdr": 1.5, "threshold": 4})
    assert gains["feature_1"] == {"sse_reduction": 0, "sdr": 0, "threshold": None}


def test_names_stay_text_in_a_notebook():
    page = split_gains(pd.DataFrame({"<b>": [1, 2]}), [0, 1])._repr_html_()
    assert "<td>&lt;b&gt;</td>" in page


@pytest.mark.parametrize("n_classes", [0, 3])
def test_both_back_ends_agree(cuda, n_classes):
    X, y = mixed(200, n_classes)
    w = np.linspace(0, 1, 200)
    assert split_gains(X, y, w, device="cuda") == split_gains(X, y, w, device="cpu")
