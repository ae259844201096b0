"""Every public classifier and regressor, found by looking, so that a new one meets these tests."""

import multiprocessing
import resource
import threading
import warnings
from contextlib import contextmanager

import numpy as np
import pytest
from sklearn.base import BaseEstimator, is_classifier, is_regressor

import gputree

ALL_ESTIMATORS = [
    found
    for name in gputree.__all__
    if isinstance(found := getattr(gputree, name), type) and issubclass(found, BaseEstimator)
]
ESTIMATORS = [kind for kind in ALL_ESTIMATORS if is_classifier(kind()) or is_regressor(kind())]
CLASSIFIERS = [kind for kind in ESTIMATORS if is_classifier(kind())]
REGRESSORS = [kind for kind in ESTIMATORS if kind not in CLASSIFIERS]


def each(kinds):
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.__name__)


def without(kinds, *families):
    return [kind for kind in kinds if not kind.__name__.startswith(families)]


def build(kind, **wishes):
    """An estimator with those of the wishes that it has parameters for."""
    known = kind().get_params()
    return kind(**{name: value for name, value in wishes.items() if name in known})


def small(kind, device="cpu", **wishes):
    return build(
        kind, **{"n_estimators": 3, "max_iter": 3, "random_state": 0} | wishes, device=device
    )


def exact(kind, device="cpu", **wishes):
    """A small model that is free to fit its training rows exactly."""
    free = {"min_samples_leaf": 1, "learning_rate": 1.0, "early_stopping": False, "pruning": False}
    if "estimator" in kind().get_params():
        tree = (
            gputree.DecisionTreeClassifier if kind in CLASSIFIERS else gputree.DecisionTreeRegressor
        )
        free["estimator"] = build(tree, **{k: v for k, v in wishes.items() if k == "max_depth"})
    return small(kind, device, **free | wishes)


def column(values, times=20):
    return np.repeat(np.asarray(values, np.float64), times)[:, None]


def noisy(n_rows=120, n_classes=2, seed=0):
    """Three columns of few values, and classes that depend on two of them."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 12, (n_rows, 3)).astype(np.float64)
    return X, (X[:, 0] + X[:, 1] + rng.integers(0, 8, n_rows)).astype(np.int64) // 8 % n_classes


def join_lanes():
    for thread in threading.enumerate():
        if thread.name.startswith("gputree") and not thread.daemon:
            thread.join(60)
            assert not thread.is_alive()


def in_a_fork(function):
    """The exit code of a forked child that calls ``function``; None if it hangs."""
    child = multiprocessing.get_context("fork").Process(target=function)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child.start()
    child.join(120)
    code = child.exitcode
    child.kill()
    return code


@contextmanager
def full_disk():
    """Within it, no file can grow beyond 100 bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
