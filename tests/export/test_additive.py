import sys

import pytest
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import gputree
from gputree.export import to_onnx, to_shap, to_treelite

X = [[0], [1], [2], [3]]
Y = [0, 0, 1, 1]
each_export = pytest.mark.parametrize("export", [to_onnx, to_treelite, to_shap])


@each_export
@pytest.mark.parametrize(
    ("model", "y", "reason"),
    [
        (gputree.AdaBoostRegressor(random_state=0), Y, "weighted median"),
        (gputree.C45Classifier(), Y, "mixes all branches"),
        (gputree.DecisionTreeClassifier(), [1] * 4, "one class"),
    ],
)
def test_what_would_not_be_exact_is_refused(export, model, y, reason):
    with pytest.raises(ValueError, match=f"no exact equivalent.*{reason}"):
        export(model.fit(X, y))


@each_export
def test_only_a_fitted_estimator_is_taken(export):
    with pytest.raises(NotFittedError):
        export(gputree.DecisionTreeClassifier())
    with pytest.raises(TypeError, match="its last step"):
        export(make_pipeline(gputree.DecisionTreeClassifier()).fit(X, Y))


@pytest.mark.parametrize(("export", "package"), [(to_onnx, "onnx"), (to_treelite, "treelite")])
def test_a_missing_package_names_its_extra(monkeypatch, export, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=rf"gputree\[{package}\]"):
        export(gputree.DecisionTreeClassifier().fit(X, Y))
