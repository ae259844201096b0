"""Fit random tables on both back ends: ``python -m tests.robustness.fuzz_tables --count 2000``.

Estimators come from ``gputree.__all__`` and their options from the constraints that they declare.
The CPU and emulated CUDA must give the same refusal, or the same fingerprint and predictions.
"""

import inspect
import tempfile
import traceback
from functools import partial
from numbers import Integral
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.utils._param_validation import Interval, StrOptions

import gputree
from tests.emulator import emulated_gpu
from tests.robustness.fuzzing import main, pick
from tests.robustness.zoo import ALL_ESTIMATORS, ESTIMATORS

_EXTREMES = [0.0, -0.0, 5e-324, -1e-310, 1e-45, 1.0, 1 + 2**-52, -1.7e308, 1.7e308, np.inf, -np.inf]
_NOT_DRAWN = {"device", "verbose", "categorical_features", "random_state", "scoring", "max_time"}
_ROUNDS = {"n_estimators", "max_iter"}
_PRUNING = ("reduced_error", "cost_complexity", "pessimistic", "chi2", "mdl")


def _column(rng, n):
    few = rng.integers(0, pick(rng, (2, 3, 7, 40, 400)), n)
    values = pick(
        rng,
        (
            few * 1.0,
            few + 1e15,
            few * 0.0,
            rng.normal(size=n),
            rng.normal(size=n).astype(np.float32),
            rng.standard_cauchy(n) * (rng.random(n) < 0.2),
            rng.choice(_EXTREMES, n),
            np.char.add("c", few.astype(str)).astype(object),
            np.char.add("c", (few % 5).astype(str)).astype(object),
        ),
    )
    values[rng.random(n) < pick(rng, (1, *(0, 0, 0, 0.1, 0.5) * 3))] = np.nan
    return values


def _table(rng):
    """Twice as many rows as are fitted, and a signal that depends on some columns."""
    n = 2 * pick(rng, (1, 3, 9, 31, 33, 64, 64, 100, 100, 130, 130, 300, 300, 300, 700, 2300))
    n_columns = pick(rng, (1, 2, 3, 3, 5, 9, 34) if n < 1000 else (1, 2, 3))
    X = pd.DataFrame({f"x{j}": _column(rng, n) for j in range(n_columns)})
    ranks = X.iloc[:, :3].rank(pct=True).fillna(0.3).to_numpy()
    signal = ranks @ rng.normal(size=ranks.shape[1]) + rng.normal(size=n) * pick(rng, (0, 0.1, 1))
    if rng.random() < 0.4 and X.select_dtypes("number").shape == X.shape:
        X = np.asarray(X, pick(rng, (np.float32, np.float64)), order=pick(rng, "CF"))
    return X, signal[: n // 2]


def _targets(rng, signal, model):
    if isinstance(model, gputree.HistGradientBoostingSurvival):
        times = np.round(np.abs(signal), pick(rng, (0, 1, 9)))
        return np.column_stack([times, rng.random(len(signal)) < pick(rng, (0.1, 0.7, 1))])
    if is_classifier(model) or isinstance(model, gputree.HistGradientBoostingRanker):
        n_classes = pick(rng, (1, *(2, 2, 2, 3, 3, 5, 12) * 3))
        return np.searchsorted(np.quantile(signal, rng.random(n_classes - 1)), signal)
    signal = pick(rng, (signal, np.abs(signal) + 0.1, np.rint(np.abs(3 * signal))))
    signal = signal / (np.abs(signal).max() or 1)
    return signal * pick(rng, (1, 1, 1, 100, 1e-300, 1e300, 1.7e308)) + pick(rng, (0, 0, 0, 1e9))


def _weights(rng, n):
    kinds = rng.integers(0, 4, n), rng.random(n), 10.0 ** rng.uniform(-150, 150, n)
    return pick(rng, (None, None, None, *kinds, np.full(n, 1e-200)))


def _value(rng, constraint):
    if isinstance(constraint, StrOptions):
        return pick(rng, sorted(constraint.options))
    if isinstance(constraint, Interval):
        whole = constraint.type is Integral
        reals = (1e-9, 0.001, 0.01, 0.05, 0.1, 0.3, 0.8, 1.0, 1.5)
        usual = (1, 2, 2, 3, 3, 5, 8, 40) if whole else reals
        ends = [end for end in (constraint.left, constraint.right) if end is not None]
        return pick(rng, [value for value in (*usual * 4, *ends) if value in constraint])
    if constraint is dict:
        return {0: pick(rng, (0.0, 0.3, 5, 1e-12))}
    if constraint is Integral:
        return pick(rng, (1, 2, 3))
    return bool(rng.integers(2)) if constraint == "boolean" else None


def _estimator(rng, kind):
    model = kind()
    odds = pick(rng, (0.1, 0.2, 0.35))
    chosen = {"random_state": int(rng.integers(2**32))}
    for name in sorted(model.get_params().keys() - _NOT_DRAWN):
        constraints = kind._parameter_constraints.get(name)
        if name in _ROUNDS:
            chosen[name] = int(rng.integers(1, 5))
        elif name == "estimator" and rng.random() < 0.7:
            trees = [k for k in ESTIMATORS if hasattr(k, "tree_")]
            trees = [k for k in trees if is_classifier(k()) == is_classifier(model)]
            chosen[name] = _estimator(rng, pick(rng, trees))
        elif isinstance(constraints, list) and rng.random() < odds:
            value = _value(rng, pick(rng, constraints))
            if value is not None or None in constraints:
                chosen[name] = value
    if chosen.get("max_samples") == 2**31 - 1:  # allowed, but it takes minutes
        del chosen["max_samples"]
    if "quantile" in model.get_params():
        chosen["quantile"] = pick(rng, (0.01, 0.7)) if chosen.get("loss") == "quantile" else None
    return model.set_params(**chosen)


def _is_deliberate(error):
    """Whether a ``raise`` in gputree refused the input, or something broke on the way."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    ours = Path(gputree.__file__).parent in Path(last.filename).parents
    return ours and last.line.startswith("raise")


def _outcome(model, X, y, weights, groups, pruning):
    seen = X[: len(y)]
    validates = "X_val" in inspect.signature(model.fit).parameters and hasattr(type(model), "tree_")
    extras = {"X_val": X[len(y) :], "y_val": y} if validates and model.n_iter_no_change else {}
    if groups is not None:
        extras["groups"] = groups
    try:
        model.fit(seen, y, weights, **extras)
        if pruning and hasattr(model, "prune"):
            model = model.prune(pruning, *(() if pruning in ("chi2", "mdl") else (seen, y)))
    except ValueError as error:
        if not _is_deliberate(error):
            raise
        return None, {"refusal": str(error)}
    asked = ("predict", "predict_proba", "decision_function", "apply")
    kept = ("fingerprint_", "oob_score_", "estimator_errors_", "train_score_", "validation_score_")
    return model, {
        **{name: getattr(model, name)(X) for name in asked if hasattr(model, name)},
        **{name: getattr(model, name) for name in kept if hasattr(model, name)},
    }


def _check_alone(model, X, y, results):
    """What must hold of a model, whatever the other back end says."""
    if is_classifier(model):
        shares = results["predict_proba"]
        assert (shares >= 0).all()
        assert np.abs(shares.sum(1) - 1).max() < 1e-9
    elif not hasattr(model, "max_iter"):  # means and medians stay within the targets
        slack = 1e-9 * np.abs(y).max()
        assert y.min() - slack <= results["predict"].min()
        assert results["predict"].max() <= y.max() + slack
    else:
        assert not np.isnan(results["predict"]).any()
    assert np.isfinite(getattr(model, "feature_importances_", 0)).all()
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        assert_array_equal(gputree.load(Path(folder, "model")).predict(X), results["predict"])


def case(rng, on_cuda=True, kinds=ESTIMATORS):
    model = _estimator(rng, pick(rng, kinds))
    X, signal = _table(rng)
    y = _targets(rng, signal, model)
    weights = _weights(rng, len(signal))
    queries = None
    if isinstance(model, gputree.HistGradientBoostingRanker):
        queries = rng.integers(0, 1 + len(y) // pick(rng, (1, 8, 100)), len(y))
        weights = None if weights is None else weights[queries % len(y)]  # one for each query
    arguments = X, y, weights, queries, pick(rng, (None, None, None, *_PRUNING))
    card = {"seed": int(rng.integers(99)), "shared_limit": pick(rng, (64 << 10, 227 << 10))}
    try:
        fitted, expected = _outcome(clone(model).set_params(device="cpu"), *arguments)
        if on_cuda:
            with emulated_gpu(**card):
                _, results = _outcome(clone(model).set_params(device="cuda"), *arguments)
            assert results.get("refusal") == expected.get("refusal"), (results, expected)
            for name, value in expected.items():
                assert_array_equal(results[name], value, name)
        if fitted is None:
            return "refused"
        _check_alone(fitted, X, y, expected)
    except Exception as error:
        error.add_note(f"{model!r} on {len(y)} x {X.shape[1]}, pruning: {arguments[-1]}")
        raise
    return "fitted" if len(fitted._model.trees.nodes) > len(fitted._model) else "fitted, no split"


CASES = {
    "both": case,
    "cpu": partial(case, on_cuda=False),
    "coupled": partial(case, kinds=[kind for kind in ALL_ESTIMATORS if kind not in ESTIMATORS]),
}

if __name__ == "__main__":
    main(CASES, __doc__, 2000)
