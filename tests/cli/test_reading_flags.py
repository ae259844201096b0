"""A file that needs a flag is refused with the flag's name, and is read once it is given."""

from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import gputree

TRAIN = ("--out", "m", "--model", "tree", "--holdout", "0")


def predictions(result):
    return [row["prediction"] for row in result.json]


@pytest.mark.parametrize("X", [[[0.5, 1], [2.5, 1]], {"u": [0.5, 2.5], "v": [1, 1]}])
def test_predicting_a_file_with_no_header(run, fails, X):
    gputree.DecisionTreeClassifier().fit(X, [0, 1]).save("m")
    Path("rows.csv").write_text("2.5,1\n0.5,1\n")
    assert "--no-header" in fails("predict", "m", "rows.csv")
    assert predictions(run("predict", "m", "rows.csv", "--no-header", "--json")) == [1, 0]


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("  x  y\n  1  a\n 20  b\n", ["--separator space"]),
        ('"x","y"\n"1",1,"a"\n"2",20,"b"\n', ["--row-names"]),
        ('"x" "y"\n"1" 1 "a"\n"2" 20 "b"\n', ["--separator space", "--row-names"]),
    ],
)
def test_the_message_names_the_flag(run, tree, text, flags):
    given = []
    for flag in flags:
        assert flag in tree(text, *given).err
        given += flag.split()
    assert tree(text, *given).json["columns"] == {"x": "number"}
    assert predictions(run("predict", "m", "table.csv", "--json", *given)) == ["a", "b"]


def test_times_are_ordered(run, tree):
    tree("at,y\n9:30,early\n10:00,early\n13:08,late\n17:00,late\n")
    Path("new.csv").write_text("at\n9:45\n15:00\n")
    assert predictions(run("predict", "m", "new.csv", "--json")) == ["early", "late"]


def test_a_column_that_was_empty_in_training_is_ignored(run, tree):
    tree("x,note,y\n1,,a\n2,,b\n")
    Path("new.csv").write_text("x,note\n2,late\n1,3\n")
    assert predictions(run("predict", "m", "new.csv", "--json")) == ["b", "a"]


def test_the_weights_of_an_arff_file(run):
    header = "@relation r\n@attribute x real\n@attribute y {jug,mug}\n@data\n"
    Path("t.arff").write_text(header + "1,jug,{8}\n1,mug\n1,mug\n")
    assert run("train", "t.arff", "--target", "y", *TRAIN).status == 0
    assert run("evaluate", "m", "t.arff", "--json").json["accuracy"] == pytest.approx(0.8)


@pytest.mark.parametrize("n_columns", [5, 150])
def test_libsvm(run, n_columns):
    X = np.random.default_rng(0).poisson(0.2, (100, n_columns)).astype(float)
    y = X[:, :3].any(axis=1).astype(int)
    dump_svmlight_file(sparse.csr_matrix(X), y, "rows.libsvm", zero_based=False)
    Path("new.svm").write_text("0 2:1\n0\n")
    assert run("train", "rows.libsvm", "--target", "label", *TRAIN).status == 0
    assert run("evaluate", "m", "rows.libsvm", "--json").json["accuracy"] == 1
    assert predictions(run("predict", "m", "new.svm", "--json")) == [1, 0]
    gputree.DecisionTreeClassifier().fit(X, y).save("m")
    assert predictions(run("predict", "m", "new.svm", "--json")) == [1, 0]
