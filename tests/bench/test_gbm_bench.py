"""Small files in the layouts that the tables' authors publish."""

import bz2
import gzip
import zipfile

import numpy as np
import pytest
from sklearn.model_selection import train_test_split

from bench import tables
from bench.cases import GROUPS
from bench.results import Sheet
from bench.tables import Table

N = 50
ROWS = np.arange(N)


def lines(row):
    return "".join(",".join(map(str, row(i))) + "\n" for i in range(N)).encode()


@pytest.fixture
def folder(tmp_path):
    """In each table, one feature is the number of the row."""
    higgs = lines(lambda i: [f"{value:.18e}" for value in (i % 2, i, *[0.5] * 27)])
    (tmp_path / "higgs").mkdir()  # as gbm-bench keeps it
    (tmp_path / "higgs/HIGGS.csv.gz").write_bytes(gzip.compress(higgs))
    covtype = lines(lambda i: [i, *[0] * 53, 1 + i % 7])
    (tmp_path / "covtype.data.gz").write_bytes(gzip.compress(covtype))
    carriers = ["UA", "AA", "PS"]
    airline = lines(
        lambda i: [
            1987,
            10,
            1,
            4,
            1,
            556,
            carriers[i % 3],
            i,
            247,
            "SFO",
            "ORD",
            1846,
            0,
            i % 3 - 1,
        ]
    )
    (tmp_path / "airline_14col.data.bz2").write_bytes(bz2.compress(airline))
    with zipfile.ZipFile(tmp_path / "YearPredictionMSD.txt.zip", "w") as archive:
        archive.writestr("YearPredictionMSD.txt", lines(lambda i: [1960 + i, i, *[-1.5] * 89]))
    rest = " ".join(f"{j}:0.01" for j in range(2, 2001))
    for suffix, rows in (("", ROWS[:40]), (".t", ROWS[40:])):
        text = "".join(f"{1 if i % 2 else -1} 1:{i} {rest}\n" for i in rows)
        (tmp_path / f"epsilon_normalized{suffix}.bz2").write_bytes(bz2.compress(text.encode()))
    return tmp_path


AT_RANDOM = train_test_split(ROWS, test_size=0.2, random_state=77)


@pytest.mark.parametrize(
    ("name", "n_columns", "number_at", "target", "division"),
    [
        ("higgs", 28, 0, ROWS % 2, AT_RANDOM),
        ("covtype", 54, 0, ROWS % 7, AT_RANDOM),
        ("airline", 13, 7, ROWS % 3 == 2, AT_RANDOM),
        ("year", 90, 0, 1960 + ROWS, (ROWS[:45], ROWS[45:])),
        ("epsilon", 2000, 0, ROWS % 2, (ROWS[:40], ROWS[40:])),
    ],
)
def test_each_table_is_read_and_divided(name, n_columns, number_at, target, division, folder):
    X, y, X_test, y_test = tables.build(Table(f"gbm-{name}"), data=folder)
    for features, labels, rows in zip((X, X_test), (y, y_test), division, strict=True):
        assert (features.shape[1], features.dtype) == (n_columns, np.float32)
        np.testing.assert_array_equal(features[:, number_at], rows)
        np.testing.assert_array_equal(labels, target[rows])
    if name == "airline":
        np.testing.assert_array_equal(X[:, 6], np.array([2, 0, 1])[division[0] % 3])


def test_the_command_runs_the_tables_that_it_finds(folder, command, out):
    (folder / "epsilon_normalized.t.bz2").unlink()
    run = command(f"--case gbm-bench --data {folder} --contestant gputree --in-process")
    assert run.exit_code == 0
    assert "holds epsilon_normalized.t.bz2" in run.output
    assert set(Sheet.read(out).records) == set(GROUPS["gbm-bench"]) - {"gbm-epsilon"}
