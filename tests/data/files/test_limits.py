"""Wide files are read. Past a limit, a file is refused before much of it is in memory."""

import gzip
import tracemalloc

import pytest

from gputree.data.files import TableFile, read_table
from gputree.data.files._limits import MAX_CELL, MAX_COLUMNS, MAX_LINE

ARFF = "@relation r\n@attribute a string\n@data\n"


def test_seven_thousand_columns(save):
    header = ",".join(f"a_rather_long_name_of_column_{j}" for j in range(7000))
    file = TableFile(save(header + "\n" + ",".join(map(str, range(7000))) + "\n"))
    assert len(file.names) == 7000
    assert file.read(file.names[-1:]).column(file.names[-1]).to_pylist() == [6999]


def test_a_long_cell(read):
    assert read("a,b\n1," + "x" * 200_000 + "\n")["b"] == ["x" * 200_000]


@pytest.mark.parametrize(
    ("name", "start"),
    [("t.csv", ""), ("t.csv", "a,b\n" + "1,2\n" * 300), ("t.arff", ARFF), ("t.svm", "1 1:2\n")],
    ids=["header", "far down", "arff", "libsvm"],
)
def test_a_line_of_gigabytes(save, name, start):
    content = gzip.compress(start.encode()) + gzip.compress(b"1" * (1 << 20)) * 6000
    path = save(content, name + ".gz")
    line = start.count("\n") + 1
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"line {line} is longer than .* {MAX_LINE:,}"):
            read_table(path)
        assert tracemalloc.get_traced_memory()[1] < 8 * MAX_LINE
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "start"),
    [("t.csv", "a\n"), ("t.csv", "a\n" + "1\n" * 300), ("t.arff", ARFF)],
    ids=["first row", "far down", "arff"],
)
def test_too_long_a_cell(read, name, start):
    with pytest.raises(ValueError, match=f"a cell that is longer than .* {MAX_CELL:,}"):
        read(start + "x" * (MAX_CELL + 1) + "\n", name)


@pytest.mark.parametrize("name", ["t.csv", "t.svm"])
def test_too_many_columns(read, name):
    text = "a," * MAX_COLUMNS + "a\n" if name == "t.csv" else "1 2000000000:1\n"
    with pytest.raises(ValueError, match=f"limit of {MAX_COLUMNS:,} columns"):
        read(text, name)
