"""Both back ends read columns of every stored type as NumPy would."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gputree.kernels.chunks import STORED_TYPES, Chunk, Lookup
from tests.kernels.cuda.scenes import make_bins, upload_bins

N_ROWS = 600  # over two tiles of the CPU


@pytest.fixture(params=["cpu", "from the host", "on the device", "long columns"])
def reading(request, cpu, gpu, monkeypatch):
    """A back end, and a function that puts a chunk where that is to find it."""
    if request.param == "long columns":
        monkeypatch.setattr("gputree.kernels.cuda.binning.chunks._LONG_COLUMN", N_ROWS)
    move = gpu.upload if request.param == "on the device" else np.asarray
    return cpu if request.param == "cpu" else gpu, lambda chunk: chunk.map(move)


def extremes(rng, dtype):
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        tiny = limits.smallest_subnormal
        values = [np.nan, np.inf, -np.inf, -0.0, tiny, -3 * tiny, limits.tiny, limits.max, 0.1]
    else:
        values = [np.iinfo(dtype).min, np.iinfo(dtype).max, 100]
    return rng.choice(np.array([*values, 1, 2, 7], dtype), N_ROWS)


def check_floats(reading, chunk, expected):
    backend, place = reading
    assert_array_equal(backend.read(backend.floats(place(chunk))), expected, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_columns_become_the_narrowest_floats_that_hold_them(reading, dtype):
    rng = np.random.default_rng(0)
    types = [stored for stored in STORED_TYPES if dtype is np.float64 or np.can_cast(stored, dtype)]
    columns = [extremes(rng, stored)[::-1] for stored in types] + [rng.random(N_ROWS) < 0.5]
    check_floats(reading, Chunk(columns), np.array([c.astype(dtype) for c in columns]).T)


def test_markers_are_rounded_as_the_column_is_and_nulls_belong_to_one_column(reading):
    columns = [
        np.float32([0.1, np.inf, 7, 1]),
        np.float64([0.1, np.float32(0.1), 1e300, 1]),
        np.uint64([2**64 - 1, 0, 7, 1]),
        np.int8([1, -1, 7, 0]),
    ]
    nan = np.nan
    expected = [[nan, np.inf, nan, 1], [nan, np.float32(0.1), nan, 1], [nan, 0, nan, 1]]
    chunk = Chunk(columns, [0.1, 7, 1e300], {2: 2**64 - 1, 3: 1})
    check_floats(reading, chunk, np.array([*expected, [nan, -1, nan, 0]]).T)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("size", [0, 1, 2, 5, 8])
def test_a_lookup_lacks_what_it_does_not_list(reading, size, order):
    values = np.random.default_rng(0).integers(-2, 18, (N_ROWS, 2)).astype(np.int16, order)
    numbers = np.arange(size, dtype=np.float32)[::-1]
    lookups = {0: Lookup(numbers), 1: Lookup(numbers, 2.0 * np.arange(size))}
    by_index, by_key = ({step * i: x for i, x in enumerate(numbers)} for step in (1, 2))
    expected = [[by_index.get(a, np.nan), by_key.get(b, np.nan)] for a, b in values.tolist()]
    check_floats(reading, Chunk(values, lookups=lookups), np.float32(expected))


@pytest.mark.parametrize("n_bins", [9, 255, 1000])
def test_columns_of_any_type_are_binned_together(reading, n_bins):
    backend, place = reading
    rng = np.random.default_rng(0)
    host = make_bins(rng, N_ROWS, (n_bins,) * (len(STORED_TYPES) + 1))
    host.bin_upper_bounds[:, :n_bins] = np.append(np.arange(n_bins - 1.0), np.inf)
    host.categorical[-1] = True
    columns = [extremes(rng, stored) for stored in STORED_TYPES]
    codes = Lookup(np.float32([n_bins - 1, np.nan, 0]))
    indices = rng.integers(-1, 3, N_ROWS, np.int8)
    bins = upload_bins(backend, host)
    backend.bin(place(Chunk([*columns, indices], [2], {4: 7}, {len(columns): codes})), bins, 0)
    floats = np.array([column.astype(np.float64) for column in columns])
    floats[floats == 2] = floats[4, floats[4] == 7] = np.nan
    floats = np.vstack([floats, np.append(codes.numbers, np.nan)[indices]])
    expected = np.where(np.isnan(floats), n_bins, host.bin_upper_bounds[0].searchsorted(floats))
    assert_array_equal(backend.read(bins.by_column), expected)
    assert_array_equal(backend.read(bins.by_row)[:, : len(floats)], expected.T)


@pytest.mark.parametrize(
    "indices", [[], [2, -1, 0, 2, 3, 100], [2, -1, 0, 2, 3, 100] * 500], ids=len
)
def test_indices_out_of_range_are_not_counted(cpu, gpu, indices):
    for backend in (cpu, gpu):
        counts = backend.count_indices(backend.upload(np.int8(indices)), 3)
        assert counts.tolist() == [indices.count(i) for i in range(3)]


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.int64])
def test_more_values_are_counted_than_shared_memory_holds(gpu, dtype):
    indices = np.random.default_rng(0).integers(9000, size=20_000).astype(dtype)
    counts = gpu.count_indices(gpu.upload(indices)[::-2], 8000)
    assert_array_equal(counts, np.bincount(indices[::-2])[:8000], strict=True)
