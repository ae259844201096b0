import pytest

from bench import textbook
from bench.tables import UnavailableError
from gputree import C45Classifier
from tests.growth.multiway.tables import mixed


def test_every_pruning_is_timed():
    grid = textbook.prunings(2000, repeats=1)
    assert len(grid.rows) == 6
    assert all(int(row[1]) < 500 for row in grid.rows)


@pytest.mark.parametrize(
    ("options", "parameters"),
    [((), {}), (("-C", "0.4", "-M", "1"), {"confidence": 0.4, "min_samples_leaf": 1})],
)
def test_j48_grows_the_same_tree_on_a_table_with_gaps(options, parameters):
    pytest.importorskip("arff")
    X, y = mixed(1500, n_classes=4)
    try:
        found = textbook.j48(X.assign(y=y.astype(str)).astype({"y": "category"}), 1, *options)
    except UnavailableError as error:
        pytest.skip(str(error))
    tree = C45Classifier(**parameters).fit(X, y)
    assert found[:2] == (tree.get_n_leaves(), tree.tree_.node_count)
