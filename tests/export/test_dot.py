import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import gputree
from gputree.export import to_dot


def test_nodes_and_edges_are_those_of_the_tree():
    model = gputree.DecisionTreeRegressor().fit([[1], [2], [6], [np.nan]], [5, 6, 20, 20])
    lines = [line.partition(", fill")[0].strip() for line in to_dot(model).splitlines()[4:-1]]
    assert lines == [
        r'0 [label="feature_0 ≤ 4\ngain 52.6, 4 rows"',
        '0 -> 1 [label="yes"]',
        '0 -> 4 [label="no or missing"]',
        r'1 [label="feature_0 ≤ 1.5\ngain 0.25, 2 rows"',
        '1 -> 2 [label="yes"]',
        '1 -> 3 [label="no or missing"]',
        r'2 [label="5\n1 row"',
        r'3 [label="6\n1 row"',
        r'4 [label="20\n2 rows"',
    ]
    assert r'1 [label="5.5\n2 rows, split further"' in to_dot(model, max_depth=1)


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
@pytest.mark.parametrize("text", ["<script>x</script>", '"] x [URL="y', "\\N&lt;\\", "=1+1 {a|b}"])
def test_graphviz_draws_any_text_as_it_is(text):
    X = pd.DataFrame({text: [text, "z", "z"]})
    dot = to_dot(gputree.DecisionTreeClassifier().fit(X, [text, "z", "z"]))
    svg = subprocess.run(["dot", "-Tsvg"], input=dot.encode(), capture_output=True, check=True)
    drawing = ElementTree.fromstring(svg.stdout)
    assert [words.text for words in drawing.iterfind(".//{*}text")].count(text) == 3
    assert sum(group.get("class") == "node" for group in drawing.iterfind(".//{*}g")) == 3


def test_a_multiway_split_has_an_edge_for_each_category():
    X, y = [["blue"], ["green"], ["red"]] * 4, [0, 1, 2] * 4
    edges = [line for line in to_dot(gputree.C45Classifier().fit(X, y)).split("\n") if "->" in line]
    assert edges == [f'  0 -> {i + 1} [label="{X[i][0]}"]' for i in range(3)]
