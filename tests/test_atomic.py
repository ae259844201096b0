"""A write that fails leaves the earlier file, and its error names the file."""

import os
import re
from pathlib import Path

import pyarrow as pa
import pytest

import gputree
from gputree._atomic import atomic_write
from gputree.data.files import write_tables
from tests.robustness.zoo import full_disk

TABLE = pa.table({"n": range(5000)})


@pytest.mark.parametrize("name", ["t.bins", "t.csv", "t.csv.gz", "t.parquet"])
def test_a_full_disk(name, tmp_path):
    (path := tmp_path / name).write_text("old")
    dataset = gputree.Dataset([[0], [1]], [0, 1])
    write = dataset.save if name == "t.bins" else lambda path: write_tables([TABLE], path)
    with full_disk(), pytest.raises(OSError, match=re.escape(str(path))):
        write(path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_an_error_about_another_file_keeps_its_name(tmp_path):
    with pytest.raises(FileNotFoundError, match="input"), atomic_write(tmp_path / "output"):
        (tmp_path / "input").read_text()
    with pytest.raises(FileNotFoundError, match="output"), atomic_write(tmp_path / "no/output"):
        pass


def test_a_pipe_is_written_in_place(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with atomic_write(pipe) as file:
            file.write(b"rows")
        assert reader.read() == b"rows"


def code_of(path):
    return re.sub(">>> .*", "", path.read_text())


def test_no_other_module_opens_a_file_for_writing():
    writes = re.compile(r"""\.write_(text|bytes)\(|open\([^)]*["'][wxa][bt+]?["']""")
    package = Path(gputree.__file__).parent
    writers = [path.name for path in package.rglob("*.py") if writes.search(code_of(path))]
    # These write no file that is kept: a lock, a setting in /proc, and Treelite's scratch file.
    others = ["disk_cache.py", "machine.py", "_lightgbm.py"]
    assert sorted(writers) == sorted(["_atomic.py", *others])
