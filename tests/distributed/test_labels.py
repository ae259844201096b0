"""Each worker has the labels of its own rows alone, and the fit is that of one process."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import gputree
from gputree.data import exchange
from gputree.data.labels.record import Labels
from gputree.estimators._boosting import eval_sets, folds
from gputree.kernels.communicator import Communicator
from tests.distributed.test_options import PseudoHuber
from tests.emulator.cudf import emulated_cudf

pytest.importorskip("distributed")
from gputree.distributed._binning import checksum
from tests.distributed.threads import Divided, side_by_side

N_ROWS = 900
# The first worker has two parts, the third has few rows, and one part is empty.
PARTS = [150, 150, 312, 324, 702], [0, 1, 1, 2, 0, 1]
FEW = {"max_iter": 3, "max_leaf_nodes": 5, "min_samples_leaf": 5}
STOPPING = {"early_stopping": True}
ROWS = np.arange(N_ROWS)
RNG = np.random.default_rng(0)
X = np.column_stack([RNG.normal(size=(N_ROWS, 3)), RNG.integers(40, size=N_ROWS)])
NUMBERS = np.exp(X[:, 0] / 2 + X[:, 3] % 5 / 4 + RNG.normal(size=N_ROWS) / 3 + ROWS / 600)
COUNTS = np.floor(NUMBERS) * (ROWS >= 330)
CLASSES = np.where(ROWS > 860, "late", np.where(NUMBERS > 3, "high", "low")).astype(object)
WEIGHTS = RNG.random(N_ROWS) * (ROWS % 11 > 0) * (1 + ROWS // 300)
SIGNED = np.where((ROWS > 700) & (ROWS % 5 == 0), -WEIGHTS, WEIGHTS)
GROUPS = np.array([f"patient {k}" for k in RNG.geometric(0.02, N_ROWS)], object)
TIMES = np.datetime64("2020") + (ROWS // 9 + RNG.integers(30, size=N_ROWS)).astype("m8[D]")
QUERIES = ROWS // 6 * 37 % 151
GRADES = np.minimum(np.floor(NUMBERS), 4) * (ROWS // 12 != 26)


def regressor(loss="squared_error", **options):
    return gputree.HistGradientBoostingRegressor(loss, **FEW | options)


def classifier(**options):
    return gputree.HistGradientBoostingClassifier(**FEW | options)


def ranker(**options):
    return gputree.HistGradientBoostingRanker(**FEW | options)


CURVES = ["roc_auc_ovr", "average_precision", "accuracy", "loss", "f1_macro"]
CASES = {
    "classes": (classifier(**STOPPING), Labels(CLASSES)),
    "weighted classes": (classifier(**STOPPING, class_weight="balanced"), Labels(CLASSES, WEIGHTS)),
    "a class of no weight": (classifier(class_weight={1: 0}), Labels(1 * (ROWS // 12 == 26))),
    "signed classes": (classifier(**STOPPING, negative_weights="keep"), Labels(CLASSES, SIGNED)),
    "classes with an offset": (classifier(), Labels(NUMBERS > 3, WEIGHTS, X[:, 1] * (ROWS > 800))),
    "several labels": (classifier(**STOPPING), Labels(NUMBERS[:, None] > [2, 9, np.inf])),
    "curves": (classifier(**STOPPING, scoring=CURVES), Labels(CLASSES, WEIGHTS)),
    "one held row": (
        regressor(**STOPPING, validation_fraction=1, scoring=["neg_mean_squared_error", "loss"]),
        Labels(NUMBERS),
    ),
    "several outputs": (regressor(**STOPPING), Labels(np.c_[NUMBERS, COUNTS], WEIGHTS)),
    "weights equal on a worker": (regressor(**STOPPING), Labels(NUMBERS, 1.0 + (ROWS > 800))),
    "signed numbers": (regressor(negative_weights="keep"), Labels(NUMBERS, SIGNED)),
    "poisson": (regressor("poisson", **STOPPING), Labels(COUNTS, WEIGHTS, X[:, 1] / 9)),
    "gamma": (regressor("gamma", subsample=0.7), Labels(NUMBERS, WEIGHTS)),
    "probabilities": (regressor("cross_entropy"), Labels(1 / (1 + NUMBERS), WEIGHTS, X[:, 1])),
    "huber": (regressor("huber"), Labels(COUNTS, WEIGHTS)),
    "quantiles": (regressor("quantile", quantile=[0.2, 0.9], **STOPPING), Labels(NUMBERS - 3)),
    "own loss": (regressor(PseudoHuber(), **STOPPING), Labels(NUMBERS, WEIGHTS)),
    "groups": (classifier(**STOPPING), Labels(CLASSES, WEIGHTS, group=GROUPS)),
    "times": (regressor("huber", cv=3), Labels(NUMBERS, WEIGHTS, time=TIMES)),
    "groups and times": (regressor(**STOPPING), Labels(NUMBERS, group=ROWS // 50, time=TIMES)),
    "folds": (classifier(cv=2), Labels(CLASSES, WEIGHTS)),
    "folds of groups": (regressor(cv=2), Labels(NUMBERS, None, X[:, 1], GROUPS)),
    "queries": (ranker(**STOPPING), Labels(GRADES, group=QUERIES)),
    "weighted queries": (ranker(**STOPPING), Labels(GRADES, 0.1 + QUERIES % 7, group=QUERIES)),
    "automatic": (
        gputree.AutoBoostingRegressor("poisson", max_iter=2, categorical_features=[3]),
        Labels(COUNTS, WEIGHTS),
    ),
    "tree": (
        gputree.DecisionTreeRegressor(criterion="poisson", max_depth=3),
        Labels(COUNTS, 1 + ROWS // 400),
    ),
    "signed tree": (
        gputree.DecisionTreeRegressor(max_depth=3, negative_weights="keep"),
        Labels(NUMBERS, SIGNED),
    ),
    "adaboost": (gputree.AdaBoostClassifier(n_estimators=3), Labels(CLASSES, WEIGHTS)),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """So that these tables take several turns, and their training scores come from a sample."""
    monkeypatch.setattr(exchange, "_BLOCK", 300)
    monkeypatch.setattr(eval_sets, "_TRAINING_ROWS", 200)


def assert_as_in_memory(model, labels, table=X, validation=None, device="cpu"):
    model = clone(model).set_params(random_state=0, device="cpu", n_jobs=1)
    sets = {n: (x, v.y, v.weight, v.offset, v.group) for n, (x, v) in (validation or {}).items()}
    expected = clone(model).fit(table, **labels.arguments(), **{"eval_set": sets} if sets else {})
    for fitted in Divided(model.set_params(device=device), table, labels, *PARTS, validation).fit():
        assert fitted.fingerprint_ == expected.fingerprint_
        assert fitted._model.schema == expected._model.schema
        np.testing.assert_array_equal(fitted._model.mean_weights, expected._model.mean_weights)
        for name in ("evals_result_", "oof_prediction_", "classes_", "estimator_errors_"):
            np.testing.assert_equal(getattr(fitted, name, None), getattr(expected, name, None))


@pytest.mark.parametrize("name", CASES)
def test_the_model_and_its_scores_are_those_of_one_process(name):
    assert_as_in_memory(*CASES[name])


@pytest.mark.parametrize("name", ["curves", "one held row", "huber", "poisson", "queries"])
def test_workers_keep_their_labels_on_their_gpus(cuda, name):
    model, labels = CASES[name]
    assert_as_in_memory(clone(model).set_params(max_iter=1, max_bins=8), labels, device="cuda")


@pytest.mark.parametrize("options", [STOPPING, {"cv": 2}], ids=str)
def test_copies_of_a_row_on_other_workers_are_held_out_with_it(options):
    originals = np.random.default_rng(0).integers(400, size=N_ROWS)
    y = np.where(ROWS % 100 == 99, "odd", CLASSES[originals])
    assert_as_in_memory(classifier(**options), Labels(y), X[originals])


@pytest.mark.parametrize("name", ["curves", "weighted classes", "poisson", "weighted queries"])
def test_a_validation_set_that_some_workers_have_no_row_of(name):
    model, labels = CASES[name]
    rows = slice(588, 900)
    assert_as_in_memory(model, labels, validation={"later": (X[rows], labels.take(rows))})


def test_a_gpu_scores_a_validation_set_of_which_it_has_no_row(cuda):
    model, labels = CASES["curves"]
    rows = slice(588, 900)
    validation = {"later": (X[rows], labels.take(rows))}
    small = clone(model).set_params(max_iter=1, max_bins=8)
    assert_as_in_memory(small, labels, validation=validation, device="cuda")


@pytest.mark.parametrize("kind", ["array", "frame"])
def test_partitions_on_a_gpu_are_binned_there_and_their_bins_stay(cuda, kind, monkeypatch):
    import cupy

    monkeypatch.setattr("gputree.data.binning.binner._SAMPLE_ROWS", 100)
    table = np.random.default_rng(0).random((4000, 30), np.float32)
    labels = Labels(table[:, 0], np.arange(4000) % 50)
    model = regressor(max_iter=1, max_leaf_nodes=2, max_bins=4, device="cpu")
    expected = clone(model).fit(table, **labels.arguments()).fingerprint_
    with emulated_cudf() as cudf:
        send = cupy.asarray if kind == "array" else lambda x: cudf.from_pandas(pd.DataFrame(x))
        divided = Divided(model.set_params(device="cuda"), table, labels, [3000], [0, 1], send=send)
        assert all(isinstance(bins, cupy.ndarray) for bins in divided.bins)
        n_binning = getattr(cuda, "bytes_read", 0)
        assert len(set(map(checksum, divided.labels, divided.bins))) == 2
        fitted = divided.fit()[0]
        n_training = getattr(cuda, "bytes_read", 0) - n_binning
    assert fitted.fingerprint_ == expected
    assert n_binning < table.size, "That is a quarter of the table, and as much as its bins."
    assert n_training < table.size / 2


def spoilt(values, bad, dtype=None):
    """The first of the two bad rows is on the last worker."""
    values = np.array(values, dtype)
    values[[320, 400]] = bad
    return values


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (regressor(), Labels(spoilt(NUMBERS, np.nan), WEIGHTS)),
        (regressor(), Labels(spoilt(NUMBERS.astype(str), "much", object))),
        (regressor("gamma"), Labels(spoilt(NUMBERS, 0), WEIGHTS)),
        (regressor("poisson"), Labels(0 * NUMBERS)),
        (regressor(), Labels(NUMBERS, spoilt(WEIGHTS, -1))),
        (regressor(), Labels(NUMBERS, spoilt(WEIGHTS, 1e307))),
        (regressor(negative_weights="keep"), Labels(NUMBERS, spoilt(ROWS * 0 + 1, -999))),
        (regressor(), Labels(NUMBERS, None, spoilt(NUMBERS, np.inf))),
        (regressor(), Labels(NUMBERS, group=spoilt(GROUPS, None))),
        (classifier(), Labels(spoilt(COUNTS, 0.5), WEIGHTS)),
        (classifier(), Labels(spoilt(np.ones((N_ROWS, 2)), 2))),
        (ranker(), Labels(spoilt(GRADES, 32), 1 * (QUERIES % 2), group=QUERIES)),
        (gputree.DecisionTreeRegressor(criterion="poisson"), Labels(spoilt(COUNTS, -1), WEIGHTS)),
    ],
)
def test_every_worker_names_the_first_bad_row_of_the_table(model, labels):
    with pytest.raises(ValueError, match=r"[Rr]ow \d|adds up") as in_memory:
        clone(model).fit(X, **labels.arguments())
    divided = Divided(model, X, labels, *PARTS)

    def message(communicator):
        with pytest.raises(ValueError, match=re.escape(str(in_memory.value))):
            divided.fit_one(communicator)

    for future in side_by_side(message, divided.n_workers):
        future.result()


def test_a_bad_row_of_a_validation_set_is_named():
    validation = {"other": (X, Labels(np.where(ROWS == 777, "new", CLASSES)))}
    with pytest.raises(ValueError, match="Row 777 of y of other holds 'new'"):
        Divided(classifier(), X, Labels(CLASSES), *PARTS, validation).fit()


@pytest.mark.parametrize(
    ("model", "groups", "message"),
    [
        (ranker(), ROWS % 50, "rows of a query are on several workers"),
        (regressor(), np.where(ROWS // 12 == 26, ROWS, GROUPS), "groups cannot be put in order"),
    ],
)
def test_groups_that_workers_cannot_share_are_refused(model, groups, message):
    with pytest.raises(ValueError, match=message):
        Divided(model, X, Labels(GRADES, group=groups), *PARTS).fit()


def test_many_held_out_predictions_are_not_gathered(monkeypatch):
    monkeypatch.setattr(folds, "_MOST_GATHERED", N_ROWS - 1)
    fitted = Divided(regressor(cv=2), X, Labels(NUMBERS), *PARTS).fit()[0]
    with pytest.raises(AttributeError, match="a cluster held out over"):
        _ = fitted.oof_prediction_


class Replayed(Communicator):
    """The first of two workers, which gets the results of an earlier fit."""

    is_distributed = True
    n_workers = 2

    def __init__(self, results):
        self._results = iter(results)

    def _all_reduce(self, array, combine):
        return next(self._results).copy()


def peak_of_a_small_worker(model, make_labels, n_rows):
    """The most bytes that a worker of 2,000 rows allocates, if the table has ``n_rows``."""
    table = np.random.default_rng(0).random((n_rows, 3))
    labels = make_labels(table[:, 0], np.arange(n_rows))
    divided = Divided(clone(model).set_params(random_state=0), table, labels, [2000], [0, 1])

    def recorded(communicator):
        communicator.results = []
        return divided.fit_one(communicator), communicator.results

    first, second = side_by_side(recorded, 2)
    replayed = Replayed(first.result()[1])
    tracemalloc.start()
    try:
        assert divided.fit_one(replayed).fingerprint_ == second.result()[0].fingerprint_
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("model", "make_labels"),
    [
        (
            classifier(**STOPPING, subsample=0.5, class_weight="balanced", scoring="roc_auc"),
            lambda x, rows: Labels(x + rows % 3 / 9 > 0.5, 1 + x, x),
        ),
        (regressor("huber", **STOPPING), lambda x, rows: Labels(x, 1 + x, None, rows // 2, rows)),
        (ranker(**STOPPING), lambda x, rows: Labels(np.floor(3 * x), group=rows // 4)),
        (gputree.AdaBoostClassifier(n_estimators=2), lambda x, rows: Labels(x + rows % 2 > 1, x)),
    ],
    ids=["classes", "groups and times", "queries", "adaboost"],
)
def test_a_workers_memory_does_not_grow_with_the_other_rows(model, make_labels, monkeypatch):
    monkeypatch.setattr(exchange, "_BLOCK", 1000)
    monkeypatch.setattr("gputree.data.copies._SAMPLE_ROWS", 1000)
    monkeypatch.setattr("gputree.ensemble.covers._SAMPLE_ROWS", 1000)
    model = clone(model).set_params(max_bins=16)
    small, large = (peak_of_a_small_worker(model, make_labels, n) for n in (20_000, 220_000))
    assert large - small < 200_000 / 8, "That is a bit for each further row."
