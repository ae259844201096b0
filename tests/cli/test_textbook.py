import pytest

import gputree
from tests.growth.multiway.tables import mixed, weather


@pytest.fixture
def play(tmp_path):
    X, y, hours = weather()
    X.assign(play=y, hours=hours).to_csv(tmp_path / "play.csv", index=False)
    return tmp_path / "play.csv"


@pytest.fixture
def noisy(tmp_path):
    X, y = mixed(1000)
    X.assign(y=y).to_csv(tmp_path / "noisy.csv", index=False)
    return "train", tmp_path / "noisy.csv", "--target", "y", "--out", tmp_path / "model"


def test_gains_of_classes_and_of_numbers(run, play):
    assert "0.246750" in run("gains", play, "--target", "play", "--ignore", "hours").out
    found = run("gains", play, "--target", "hours", "--json").json
    assert found["outlook"]["sdr"] == pytest.approx(1.66215, abs=1e-5)


@pytest.mark.parametrize("model", ["id3", "c45"])
def test_quinlans_trees(run, fails, play, tmp_path, model):
    common = "train", play, "--model", model, "--out", tmp_path / "model", "--holdout", 0
    assert run(*common, "--target", "play", "--ignore", "hours").status == 0
    assert gputree.load(tmp_path / "model").get_n_leaves() == 5
    assert "outlook = overcast: yes" in run("show", tmp_path / "model").out
    assert "predicts classes" in fails(*common, "--target", "hours")


@pytest.mark.parametrize(
    ("flags", "n_grown_on"),
    [
        (("--prune", "reduced_error"), 600),
        (("--prune", "cost_complexity"), 600),
        (("--set", "n_iter_no_change=2"), 600),
        (("--prune", "pessimistic"), 800),
        (("--prune", "chi2"), 800),
        (("--prune", "mdl"), 800),
    ],
)
def test_held_out_rows_do_not_influence_pruning(run, noisy, flags, n_grown_on):
    whole = run(*noisy, "--model", "tree", "--json").json
    n_leaves = gputree.load(noisy[-1]).get_n_leaves()
    pruned = run(*noisy, "--model", "tree", "--json", *flags).json
    assert pruned["training_rows"] == pytest.approx(n_grown_on, abs=3)
    assert pruned["scores"]["rows"] == whole["scores"]["rows"]
    assert gputree.load(noisy[-1]).get_n_leaves() < n_leaves


def test_a_forest_is_not_pruned(fails, noisy):
    assert "Add --model tree" in fails(*noisy, "--prune", "mdl")
