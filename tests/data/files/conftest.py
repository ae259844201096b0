import pytest

from gputree.data.files import ReadOptions, read_table


@pytest.fixture
def save(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read(save):
    """The columns of a file that holds `content`."""

    def read(content, name="table.csv", **options):
        return read_table(save(content, name), ReadOptions(**options)).to_pydict()

    return read
