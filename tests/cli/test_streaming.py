from pathlib import Path

import numpy as np
import pytest

import gputree
from tests.data.scattered import awkward_table

SMALL = ["--out", "m", "--set", "n_estimators=3", "--json"]


def outcome(result):
    return {key: result.json[key] for key in ("fingerprint", "scores", "columns", "task")}


@pytest.fixture
def table(monkeypatch):
    """all.parquet, and the same rows in part-0.parquet and part-1.parquet; some have no target."""
    monkeypatch.setattr("gputree.data.files._typed_formats.BATCH_ROWS", 128)
    X, labels, numbers, weights = awkward_table(900)
    table = X.assign(label=labels, number=numbers, w=weights)
    table.loc[::50, ["label", "number"]] = None
    table.to_parquet("all.parquet")
    table[:180].to_parquet("part-0.parquet")
    table[180:].to_parquet("part-1.parquet")
    return table


@pytest.mark.parametrize(
    "flags", ["--target label --weight w --ignore number", "--target number --set max_bins=9"]
)
def test_streaming_changes_neither_the_model_nor_its_score(run, table, monkeypatch, flags):
    flags = [*SMALL, *flags.split()]
    expected = outcome(run("train", "all.parquet", *flags))
    monkeypatch.setattr(
        "gputree.cli.inputs.problem.read_examples", None
    )  # which reads a whole table
    assert outcome(run("train", "all.parquet", *flags, "--stream")) == expected
    assert outcome(run("train", "part-*.parquet", *flags)) == expected
    monkeypatch.setattr("gputree.cli.inputs.streaming._LARGE_FILE_BYTES", 1000)
    assert outcome(run("train", "all.parquet", *flags)) == expected


def test_a_binned_dataset_trains_the_model_of_its_file(run, penguins):
    roles = ["--target", "sex", "--categorical", "year", "--missing", "3750"]
    written = run("bin", penguins, *roles, "--max-bins", 20, "--out", "p.bins", "--json").json
    assert (written["rows"], written["bytes"]) == (333, Path("p.bins").stat().st_size)
    direct = run("train", penguins, *roles, *SMALL, "--set", "max_bins=20", "--valid", penguins)
    predictions = run("predict", "m", penguins, "--proba").out
    assert outcome(run("train", "p.bins", *SMALL, "--valid", penguins)) == outcome(direct)
    assert run("predict", "m", penguins, "--proba").out == predictions
    assert run("train", "p.bins", *SMALL).json["scores"] is None


def test_bin_takes_a_pattern(run, table):
    assert (
        "882 rows and 8 columns"
        in run("bin", "part-?.parquet", "--target", "label", "--out", "b").out
    )
    direct = run("train", "all.parquet", "--target", "label", "--holdout", 0, *SMALL)
    assert outcome(run("train", "b", *SMALL)) == outcome(direct)


def test_what_a_dataset_has_settled_is_refused(run, fails, penguins):
    run("bin", penguins, "--target", "species", "--out", "b")
    assert "Use --valid" in fails("train", "b", "--out", "m", "--holdout", 0.3)
    assert "binned already" in fails("train", "b", "--out", "m", "--target", "sex")
    assert "binned already" in fails("train", "b", "--out", "m", "--ignore", "year")
    assert "max_bins=255" in fails("train", "b", "--out", "m", "--set", "max_bins=8")
    assert run("train", penguins, "--out", "m").status == 2


def test_no_input_is_overwritten(fails, table):
    for command in ("bin", "train"):
        flags = ["--target", "label", "--out", "part-1.parquet"]
        assert "would overwrite the input" in fails(command, "part-*.parquet", *flags)


def test_a_dataset_from_python_needs_a_name_for_its_target(run, fails):
    data = gputree.Dataset([[0], [1], [2]], [5, 6, 9])
    data.save("b")
    assert "Pass --target NAME and --task" in fails("train", "b", "--out", "m")
    trained = run("train", "b", *SMALL, "--target", "y", "--task", "regression").json
    assert (
        trained["fingerprint"]
        == gputree.RandomForestRegressor(3, random_state=0).fit(data).fingerprint_
    )


def test_streaming_keeps_all_the_categories_of_an_automatic_booster(run):
    shops = np.random.default_rng(0).integers(0, 400, 2000)
    Path("shops.csv").write_text("shop,y\n" + "".join(f"s{s},{s % 7 / 2}\n" for s in shops))
    command = "train shops.csv --target y --out m --model auto --set max_iter=3 --json"
    assert outcome(run(*command.split(), "--stream")) == outcome(run(*command.split()))
