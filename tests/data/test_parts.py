import tracemalloc
import weakref

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import gputree
from gputree import Dataset
from gputree.data.binning import binner
from gputree.kernels import devices
from tests.data.scattered import awkward_table


def forest(*data, **parameters):
    model = gputree.RandomForestClassifier(3, random_state=0, **parameters)
    return model.fit(*data)


def in_batches(size, X, *vectors):
    return lambda: (
        (X[first : first + size], *(vector[first : first + size] for vector in vectors))
        for first in range(0, X.shape[0], size)
    )


@pytest.fixture
def small_sample(monkeypatch):
    """So that a small table has unseen values, and is summarised two columns at a time."""
    monkeypatch.setattr(binner, "_SAMPLE_ROWS", 256)
    monkeypatch.setattr(binner, "SAMPLE_VALUES", 512)
    monkeypatch.setattr("gputree.data.parts._sample_rows", binner.sample_rows)


@pytest.mark.parametrize("size", [37, 150, 2999, 3000])
@pytest.mark.parametrize("weighted", [False, True])
def test_any_size_of_batch_gives_the_model_of_the_whole_table(small_sample, size, weighted):
    X, y, _, weights = awkward_table()
    vectors = (y, weights) if weighted else (y,)
    streamed = Dataset.from_batches(in_batches(size, X, *vectors), max_bins=16)
    expected = forest(X, *vectors, max_bins=16)
    found = forest(streamed)
    assert found.fingerprint_ == expected.fingerprint_
    assert found._model.schema == expected._model.schema
    assert found.classes_.tolist() == ["early", "high", "low"]


def test_single_rows_and_empty_batches():
    X, y, _, _ = awkward_table(600)
    X, y = X[190:230], y[190:230]
    batches = [(X[:0], y[:0]), *in_batches(1, X, y)(), (X[:0], [])]
    assert forest(Dataset.from_batches(batches)).fingerprint_ == forest(X, y).fingerprint_


def test_a_table_larger_than_the_sample():
    rng = np.random.default_rng(1)
    X = rng.standard_cauchy((140_000, 3)).astype(np.float32)
    X[:, 2] = np.arange(len(X)) == 77_777
    y = (X[:, 0] > 300) | (X[:, 1] < -1) | (X[:, 2] > 0)
    streamed = Dataset.from_batches(in_batches(33_333, X, y))
    assert forest(streamed).fingerprint_ == forest(X, y).fingerprint_


def test_rare_categories_are_pooled_by_their_counts_in_all_batches():
    codes = np.repeat(np.arange(12.0)[::-1], [5, 40, 3, 30, 30, 2, 9, 50, 1, 9, 20, 7])[:, None]
    y = codes[:, 0] % 3
    options = {"max_bins": 5, "categorical_features": [0]}
    streamed = forest(Dataset.from_batches(in_batches(16, codes, y), **options))
    assert streamed._model.schema == forest(codes, y, **options)._model.schema


def test_dictionaries_that_differ_are_joined_as_arrow_joins_them():
    tables = [pa.table({"c": pa.array(list(text)).dictionary_encode()}) for text in ("bdb", "acd")]
    streamed = forest(Dataset.from_batches([(table, [0, 1, 0]) for table in tables]))
    assert streamed._model.schema.categories[0].values == tuple("bdac")
    assert streamed.fingerprint_ == forest(pa.concat_tables(tables), [0, 1, 0] * 2).fingerprint_


@pytest.mark.parametrize(
    "model",
    [
        gputree.RandomForestClassifier(2, oob_score=True),
        gputree.HistGradientBoostingClassifier(max_iter=2),
    ],
)
@pytest.mark.filterwarnings("ignore:.*drawn by every tree")
def test_a_table_kept_by_columns_alone_gives_the_same_model(monkeypatch, model):
    monkeypatch.setattr("gputree.data.training_data._ROW_COPY_BYTES", 0)
    X, y, _, _ = awkward_table()
    streamed = Dataset.from_batches(in_batches(1000, X, y))
    expected = (
        model.set_params(random_state=0).fit(X, y).fingerprint_,
        vars(model).get("oob_score_"),
    )
    assert (model.fit(streamed).fingerprint_, vars(model).get("oob_score_")) == expected
    assert streamed._binned.bins(devices.cpu()).by_row.nbytes == 0


def test_a_streamed_table_trains_on_cuda(cuda):
    X, y, _, _ = awkward_table(600)
    streamed = Dataset.from_batches(in_batches(250, X, y))
    on_gpu = forest(streamed, device="cuda", max_depth=4)
    assert on_gpu.fingerprint_ == forest(X, y, max_depth=4).fingerprint_


def test_no_batch_is_held_for_long():
    alive = weakref.WeakValueDictionary()
    most = 0

    def batches():
        nonlocal most
        for i in range(20):
            X = np.random.default_rng(i).random((50, 2))
            most = max(most, len(alive))
            alive[object()] = X
            yield X, X[:, 0] > 0.5

    assert Dataset.from_batches(batches).shape == (1000, 2)
    assert most <= 2


def test_sparse_input_is_binned_with_no_dense_copy(monkeypatch):
    X = sparse.random(4000, 600, density=0.01, format="csr", random_state=0)
    y = np.asarray(X[:, :50].sum(axis=1)).ravel() > 0.2
    expected = forest(X.toarray(), y).fingerprint_
    monkeypatch.setattr(binner, "SAMPLE_VALUES", 40_000)
    monkeypatch.setattr("gputree.kernels.cpu.backend.CpuBackend.chunk_bytes", 1 << 19)
    tracemalloc.start()
    data = Dataset(X, y)
    max_abs = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max_abs < 4 * 4000 * 600
    assert forest(data).fingerprint_ == expected
    assert forest(Dataset.from_batches(in_batches(1500, X, y))).fingerprint_ == expected


def frame(**columns):
    return pd.DataFrame(columns)


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        (iter([([[1]], [1])]), "can be read only once"),
        ([], "has no rows"),
        ([np.zeros((2, 2))], r"Batch 0 must be \(X, y\)"),
        ([([[1]], [1]), ([[1], [2]], [1])], r"Part 1 of X has 2 rows, but its y has shape \(1,\)"),
        ([([[1]], [1]), ([[1, 2]], [1])], "has 1 columns, but part 1 has 2 columns"),
        ([(frame(a=[1]), [1]), (frame(b=[1]), [1])], "part 1 has 'b' as column 0"),
        ([([[1]], [1], [2]), ([[1]], [1])], "has weights, but part 1 has no weights"),
        ([([[1]], [1]), ([[1]], ["1"])], "part 1 has text as y"),
        ([(frame(a=["x"]), [1]), (frame(a=[3]), [1])], "Column 'a' holds text or categories in"),
        ([([[1]], [1]), ([[1], [2]], [1, np.nan])], "row 2 is nan"),
        ([([[1]], [1], [1]), ([[1]], [1], [-1])], "-1.0 in row 1"),
    ],
)
def test_bad_batches_are_named(batches, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Dataset.from_batches(batches)


@pytest.mark.parametrize("later", [[[0, 1]], [[0, 1], [3, 2]], [[0, 1], [2, 3], [4]]])
def test_batches_that_change_between_passes_are_refused(later):
    passes = iter([[[0, 1], [2, 3]], later])
    with pytest.raises(ValueError, match="changed between two passes"):
        Dataset.from_batches(lambda: [(np.array(y)[:, None], y) for y in next(passes)])
