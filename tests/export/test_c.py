"""Headers are compiled, with every warning an error, and called through ctypes."""

import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gputree
from gputree.export import encode, to_c

WARNINGS = [
    "-pedantic",
    "-Wall",
    "-Wextra",
    "-Wconversion",
    "-Wshadow",
    "-Wdouble-promotion",
    "-Werror",
]
CALLERS = """
#include "NAME.h"
#include "NAME.h"
void NAME_rows(const double *x, double *out, int n) {
    for (; n--; x += NAME_n_features, out += NAME_n_outputs) NAME_predict(x, out);
}
int NAME_width(void) { return NAME_n_outputs; }
double NAME_by_text(int feature, const char *text) { return NAME_category_code(feature, text); }
double NAME_by_number(int feature, double number) { return NAME_number_code(feature, number); }
const char *NAME_feature(int feature) { return NAME_feature_name(feature); }
const char *NAME_label(int output) { return NAME_class_name(output); }
"""
AWKWARD = [
    "*/ #error x /*",
    "// line\nbreak\r",
    "what??/",
    '"; exit(1); "',
    "C:\\new\\",
    "größe 日本 \U0001f427 \u202e",
    "\x017 %s $guard model_predict",
    "",
    "long " * 1000,
]


class Library:
    """Several models in one program, which must compile as C99 and as C++."""

    def __init__(self, folder, models, *flags):
        self.names = {key: f"m{i}" for i, key in enumerate(models)}
        for key, name in self.names.items():
            (folder / f"{name}.h").write_text(to_c(models[key], name), "ascii")
        callers = (CALLERS.replace("NAME", name) for name in self.names.values())
        (folder / "all.c").write_text("".join(callers))
        for command in (
            ["g++", "-std=c++11", "-fsyntax-only", "-x", "c++", "all.c", *WARNINGS],
            ["gcc", "-std=c99", "-fPIC", "-c", "all.c", *WARNINGS, *flags],
            ["gcc", "-shared", "-o", "all.so", "all.o", "-lm"],
        ):
            result = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, check=False
            )
            assert (result.returncode, result.stderr[:2000]) == (0, "")
        self.loaded = ctypes.CDLL(str(folder / "all.so"))

    def call(self, key, function, result_type, *arguments):
        compiled = getattr(self.loaded, f"{self.names[key]}_{function}")
        compiled.restype = result_type
        return compiled(*arguments)

    def predict(self, key, rows):
        rows = np.ascontiguousarray(rows, np.float64)
        out = np.full((len(rows), self.call(key, "width", ctypes.c_int)), np.nan)
        self.call(key, "rows", None, rows.ctypes, out.ctypes, len(rows))
        return out

    def code(self, key, feature, category):
        if isinstance(category, bytes):
            return self.call(key, "by_text", ctypes.c_double, feature, category)
        return self.call(key, "by_number", ctypes.c_double, feature, ctypes.c_double(category))


@pytest.fixture(scope="module")
def every_kind(every_case, tmp_path_factory):
    models = {name: case.model for name, case in every_case.items()}
    return Library(tmp_path_factory.mktemp("kinds"), models)


def test_the_header_predicts_the_same(every_kind, every_case, case_name):
    model, X, expected = every_case[case_name]
    found = every_kind.predict(case_name, encode(model, X))
    wanted = np.hstack(expected) if isinstance(expected, list) else expected.reshape(len(X), -1)
    assert_allclose(found, wanted, rtol=1e-12, atol=1e-14, strict=True)


@pytest.fixture(scope="module")
def special(tmp_path_factory):
    """Small models, compiled with the flags under which NaN is most easily lost."""
    tree = gputree.DecisionTreeRegressor
    texts = pd.DataFrame(dict.fromkeys(AWKWARD, AWKWARD))
    floors = pd.DataFrame(
        {"floor": pd.Categorical([30, 10, -999, 2.5, None] * 2, [30, 10, 2.5, -999, 7])}
    )
    models = {
        "texts": gputree.DecisionTreeClassifier().fit(texts, AWKWARD),
        "nul": tree().fit(pd.DataFrame({"x": ["a", "a\0b"]}), [1, 2]),
        "floors": tree().fit(floors, [1, 2, 3, 4, 5] * 2),
        "markers": tree(missing_values=[-999, 0, "n/a"]).fit(
            [[1, "a"], [2, "a"], [-999, "a"], [1, "b"], [1, None]], [1, 2, 3, 4, 5]
        ),
        "huge": gputree.RandomForestRegressor(3, bootstrap=False).fit([[0], [1]], [1.5e308, 1]),
        "digits": tree().fit([[1], [4]], [1e9, 1e9 + 2**-20]),
    }
    return Library(tmp_path_factory.mktemp("special"), models, "-O2", "-ffast-math")


def test_names_and_categories_stay_text(special):
    for j, text in enumerate(AWKWARD):
        assert special.call("texts", "feature", ctypes.c_char_p, j) == text.encode()
        row = [special.code("texts", feature, text.encode()) for feature in range(len(AWKWARD))]
        winner = int(special.predict("texts", [row]).argmax())
        assert special.call("texts", "label", ctypes.c_char_p, winner) == text.encode()
    assert special.call("texts", "feature", ctypes.c_char_p, len(AWKWARD)) is None
    assert special.call("digits", "label", ctypes.c_char_p, 0) is None


def test_a_nul_in_a_category_does_not_end_it(special):
    assert [special.code("nul", 0, text) for text in (b"a", b"a\xc0\x80b")] == [0, 1]


def test_numeric_categories_are_found_by_value_and_by_text(special):
    codes = [[special.code("floors", 0, floor)] for floor in (30, 10, -999, 2.5, 7, 8, np.nan)]
    assert special.predict("floors", codes).ravel().tolist() == [1, 2, 3, 4, 5, 5, 5]
    assert special.code("floors", 0, b"2.5") == codes[3][0]
    assert np.isnan([special.code("floors", 0, b"attic"), special.code("floors", 1, 30)]).all()


def test_an_impossible_code_counts_as_missing(special):
    codes = [[-1], [0.5], [4], [1e300], [np.inf], [-np.inf], [np.nan], [-np.nan]]
    assert_array_equal(special.predict("floors", codes), 5)


def test_markers_are_missing_but_a_code_is_never_a_marker(special):
    rows = [[1, 0], [2, 0], [-999, 0], [0, 0], [np.nan, 0], [1, 1], [1, np.nan]]
    assert special.predict("markers", rows).ravel().tolist() == [1, 2, 3, 3, 3, 4, 5]


def test_thresholds_and_leaves_keep_every_digit(special):
    found = special.predict("digits", [[2.5], [np.nextafter(2.5, 3)]])
    assert found.ravel().tolist() == [1e9, 1e9 + 2**-20]


def test_a_mean_of_huge_values_does_not_overflow(special):
    assert_allclose(special.predict("huge", [[0], [1]]).ravel(), [1.5e308, 1], rtol=1e-12)


@pytest.mark.parametrize("name", ["", "1st", "my model", "a;b", "größe", "_x", "a\n", None])
def test_a_name_that_c_does_not_take_is_refused(name):
    with pytest.raises(ValueError, match="not valid in C"):
        to_c(gputree.DecisionTreeRegressor().fit([[1]], [1]), name)


def test_the_program_in_the_manual_prints_the_models_probabilities(tmp_path):
    root = Path(__file__).parents[2]
    [program] = re.findall(
        r"```c\n(.*?)```", (root / "docs/exports.md").read_text("utf-8"), re.DOTALL
    )
    X = pd.read_csv(root / "examples/penguins.csv")
    y = X.pop("species")
    model = gputree.HistGradientBoostingClassifier(max_iter=3).fit(X, y)
    (tmp_path / "model.h").write_text(to_c(model))
    (tmp_path / "main.c").write_text(program)
    subprocess.run(["gcc", "main.c", "-lm"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "a.out"], text=True)
    row = pd.DataFrame([["Dream", 49, 19.5, 198, np.nan, "male", 2008]], columns=X.columns)
    expected = zip(model.classes_, model.predict_proba(row)[0], strict=True)
    assert printed.splitlines() == [f"{name} {share:.6f}" for name, share in expected]
