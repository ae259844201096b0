import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from bench import parity, quality
from gputree.comparison import trial
from gputree.comparison.runner import Outcome


@pytest.fixture
def command(tmp_path):
    """Run the comparison on a small `adult`, whose label is one of its text columns."""
    random = np.random.default_rng(0)
    job = random.choice(["clerk", "pilot", None], 120)
    income = np.where(job == "pilot", "high", "low")
    frame = pd.DataFrame({"age": random.normal(size=120), "job": job, "income": income})
    frame.to_parquet(tmp_path / "adult.parquet")

    def run(options):
        files = ["--data", str(tmp_path), "--cache", str(tmp_path / "peers.json")]
        arguments = [*files, "--seeds", "2", "--threads", "1", *options.split()]
        return CliRunner().invoke(
            parity.app, arguments, env={"COLUMNS": "200"}, catch_exceptions=False
        )

    return run


def test_noise_widens_the_tolerance_unless_it_is_strict():
    ours = [0.78, 0.80]
    theirs = [0.79, 0.81]
    assert parity.judge(ours, theirs, strict=False) == pytest.approx((-0.01, 0.03 * 2**0.5))
    assert not parity.judge(ours, theirs, strict=True).passed
    assert parity.judge([0.796] * 2, [0.8] * 2, strict=False).passed
    assert not parity.judge([0.794] * 2, [0.8] * 2, strict=False).passed


def test_scikit_learn_is_scored_once(command, tmp_path, monkeypatch):
    options = "--table adult --ensemble AdaBoost,Bagging"
    assert command(options).exit_code == 0
    cached = json.loads((tmp_path / "peers.json").read_text())
    assert [[turn["accuracy"] for turn in turns] for turns in cached.values()] == [[1, 1]] * 2
    run = []
    monkeypatch.setattr(quality, "Trial", lambda c, *a: run.append(c.library) or trial.Trial(c, *a))
    assert command(options).exit_code == 0
    assert run == ["gputree"] * 2


def test_a_worse_score_fails(command, monkeypatch):
    means = {"gputree Bagging": 0.7, "scikit-learn Bagging": 0.8}
    found = {who: Outcome(turns=[{"accuracy": mean}] * 2) for who, mean in means.items()}
    monkeypatch.setattr(quality, "measure", lambda *_: found)
    run = command("--table adult --ensemble Bagging")
    assert run.exit_code == 1
    assert "-0.1000 0.0050 FAIL" in " ".join(run.output.split())


def test_a_missing_table_does_not_pass(command):
    run = command("--table magic")
    assert run.exit_code == 1
    assert "magic skipped" in run.output


def test_gputree_passes_on_an_easy_table(command):
    run = command("--table adult --ensemble Bagging,HistGradientBoosting")
    assert (run.exit_code, run.output.count("pass")) == (0, 2)
