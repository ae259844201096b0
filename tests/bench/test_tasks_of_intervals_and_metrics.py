import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from bench.tasks import metrics
from bench.tasks.__main__ import app


@pytest.fixture
def run(tmp_path):
    """Run a task on a small stand-in for a real table, and return the cells of its rows."""
    random = np.random.default_rng(0)
    x = random.random(600)
    table = pd.DataFrame({"x": x, "medianHouseValue": x + random.normal(0, 0.1, 600)})
    table.to_parquet(tmp_path / "california_housing.parquet")

    def run(*arguments):
        page = tmp_path / "page.md"
        options = ["--table", "california_housing", "--data", tmp_path, "--markdown", page]
        CliRunner().invoke(app, [*arguments, *map(str, options)], catch_exceptions=False)
        return [line.split(" | ") for line in page.read_text().splitlines() if "california" in line]

    return run


def test_each_metric_of_a_table_is_timed(run, monkeypatch):
    monkeypatch.setattr(metrics, "_ROUNDS", 2)
    assert [row[1] for row in run("metrics")] == metrics._OF_NUMBERS


def test_both_quantile_forests_cover_most_rows(run):
    pytest.importorskip("quantile_forest")
    [row] = run("quantile_forest", "--trees", "10")
    assert all(40 < float(share.strip("%")) <= 100 for share in row[1].split(" / "))
