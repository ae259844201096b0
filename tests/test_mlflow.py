"""MLflow's flavour for scikit-learn logs and loads gputree's estimators, as the manual says."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gputree

mlflow = pytest.importorskip("mlflow")


def test_a_logged_model_answers_as_before(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = pd.read_csv(Path(__file__).parents[1] / "examples" / "penguins.csv")
    y = X.pop("species")
    model = gputree.HistGradientBoostingClassifier(max_iter=5, device="cpu").fit(X, y)
    row = X.iloc[0].to_dict()
    expected = model.predict_proba(row)

    mlflow.set_tracking_uri(f"sqlite:///{tmp_path / 'runs.db'}")
    with mlflow.start_run(experiment_id="0"):
        logged = mlflow.sklearn.log_model(
            model,
            name="penguins",
            serialization_format="cloudpickle",
            pyfunc_predict_fn="predict_proba",
            signature=mlflow.models.infer_signature(X, model.predict_proba(X)),
            pip_requirements=[],
        )
    loaded = mlflow.sklearn.load_model(logged.model_uri)
    assert loaded.fingerprint_ == model.fingerprint_
    assert np.array_equal(loaded.predict_proba(row), expected)
    served = mlflow.pyfunc.load_model(logged.model_uri)
    assert np.array_equal(served.predict(X.iloc[:, ::-1]), model.predict_proba(X))
    assert np.array_equal(served.predict(row), expected)
