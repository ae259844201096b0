import csv
import io

import pyarrow as pa
import pytest

from gputree.data.files import read_table, write_csv, write_tables


@pytest.mark.parametrize("name", ["p.csv", "p.tsv", "p.csv.gz", "p.parquet"])
def test_batches_come_back_as_one_table(tmp_path, name):
    table = pa.table({"label": ['say "hi", then', "<script>", "é"], "p": [0.1, 1 / 3, 1e-300]})
    write_tables([table[:1], table[1:]], tmp_path / name)
    assert read_table(tmp_path / name).equals(table)


def test_formulas_stay_text_and_signed_numbers_stay_as_they_are():
    labels = ["=1+1", "@SUM(A1)", "+cmd|x", "-2+3", " =x", "-1", "+", "a=b"]
    write_csv([pa.table({"=name": labels})], stream := io.BytesIO())
    cells = [cell for (cell,) in csv.reader(io.StringIO(stream.getvalue().decode()))]
    assert cells == ["'=name", "'=1+1", "'@SUM(A1)", "'+cmd|x", "'-2+3", "' =x", "-1", "+", "a=b"]


def test_a_failure_leaves_the_old_file(save):
    def batches():
        yield pa.table({"a": [1]})
        raise ValueError("bad row")

    path = save("old")
    with pytest.raises(ValueError, match="bad row"):
        write_tables(batches(), path)
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]
