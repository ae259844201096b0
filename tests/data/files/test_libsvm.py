import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from gputree import Dataset, DecisionTreeClassifier
from gputree.data.files import ReadOptions, TableFile

TEXT = "1 1:0.5 3:2 # a comment\n-1 qid:4 2:7\n1\n"


@pytest.mark.parametrize("name", ["rows.libsvm", "rows.svm", "rows.svmlight.gz"])
def test_a_label_and_features(read, name):
    content = gzip.compress(TEXT.encode()) if name.endswith(".gz") else TEXT
    assert read(content, name) == {
        "label": [1, -1, 1],
        "feature_1": [0.5, 0, 0],
        "feature_2": [0, 7, 0],
        "feature_3": [2, 0, 0],
    }


def test_queries_are_a_column_if_every_row_has_one(read):
    text = "# qid:1\n2 qid:70 1:5 # qid:2\n\n0 qid:0\n1\tqid:70#\n"
    assert read(text, "t.svm") == {"label": [2, 0, 1], "feature_1": [5, 0, 0], "qid": [70, 0, 70]}


@pytest.mark.parametrize("first", [0, 1])
def test_an_index_names_one_feature_whichever_others_the_file_has(save, first):
    file = TableFile(save(f"1 {first}:5 2:6\n", "t.svm"))
    names = [f"feature_{index}" for index in (0, 1, 2, 9)]
    values = file.read(names).table(dict.fromkeys(names)).to_pylist()[0].values()
    assert list(values) == ([0, 5, 6, 0] if first else [5, 0, 6, 0])


@pytest.mark.parametrize("row", ["yes 1:2", "1 2:1 1:1", "1 1=2", "1 99999999999:1"])
def test_a_bad_line_is_named(read, row):
    with pytest.raises(ValueError, match="line 4 is not LIBSVM"):
        read(TEXT + row + "\n" + TEXT, "t.svm")


def test_a_wide_file_stays_sparse_and_gives_the_model_of_its_matrix(tmp_path):
    X = sparse.csr_matrix(np.random.default_rng(0).poisson(0.1, (200, 150)).astype(float))
    y = X[:, :9].toarray().any(axis=1)
    dump_svmlight_file(X, y, str(path := tmp_path / "t.svm"), zero_based=False)
    expected = DecisionTreeClassifier().fit(X.toarray(), y)

    file = TableFile(path)
    table = file.read().table(dict.fromkeys(file.names[1:]))
    assert table.matrix.nnz == X.nnz
    assert_array_equal(table.dense()["feature_150"], X.toarray()[:, -1])
    assert_array_equal(expected.predict(table.matrix), y)
    tree = DecisionTreeClassifier().fit(Dataset.from_file(path, "label"))
    assert tree.fingerprint_ == expected.fingerprint_


@pytest.mark.parametrize("content", [TEXT, "1 1:0.5 3:2\n0 2:7\n", "1 qid:4 2:7\n1 qid:4 1:2\n"])
def test_another_extension_needs_the_format(read, save, content):
    with pytest.raises(ValueError, match="format='libsvm'"):
        Dataset.from_file(save(content, "rows.txt"), "label")
    assert read(content, "rows.txt", format="libsvm") == read(content, "rows.svm")


@pytest.mark.parametrize(
    ("line", "first_index", "first"),
    [("1 0:1", None, 0), ("1 3:1", None, 1), ("1 2:1", 0, 0), ("1 2:1", 1, 1)],
)
def test_the_first_column_of_an_array_is_shown_by_the_file_or_named(save, line, first_index, first):
    file = TableFile(save(line, "t.svm"), ReadOptions(first_index=first_index))
    assert file.features(None, 3, []) == [f"feature_{first + j}" for j in range(3)]


@pytest.mark.parametrize(("line", "first_index"), [("1 2:1", None), ("1 4:1", None), ("1 0:1", 1)])
def test_the_first_column_of_an_array_is_not_guessed(save, line, first_index):
    with pytest.raises(ValueError, match="first_index=0"):
        TableFile(save(line, "t.svm"), ReadOptions(first_index=first_index)).features(None, 3, [])
