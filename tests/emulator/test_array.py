"""Device arrays do what CuPy's do, and refuse what CuPy's refuse."""

import pickle

import numpy as np
import pytest

from gputree.kernels.cuda.runtime.gpu import Gpu
from tests.emulator import DeviceArray, array, emulated_gpu

HOST = np.arange(12.0).reshape(3, 4) - 3

EXPRESSIONS = {
    "operators": lambda a: (np.float64(2) * a - 1) / (a + 0.5) + (np.float64(1) < a),
    "slices": lambda a: a.T[::-1, 1:][None],
    "element": lambda a: a[1, 2],
    "fancy": lambda a: a[np.array([2, 0]), [1, 3]],
    "mask": lambda a: a[a > 2],
    "reductions": lambda a: a.sum(axis=0) + np.max(a) + a.argmin(),
    "casts": lambda a: a.astype(np.int32).view(np.uint32).reshape(2, -1),
    "functions": lambda a: np.where(a > 0, np.concatenate([a[1:], a[:1]]), np.zeros_like(a)),
    "like": lambda a: np.asarray(HOST, like=a) + np.arange(4, like=a) * np.ones_like(a),
    "out": lambda a: np.add(a, 1, out=np.empty_like(a)),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_results_are_numpys_and_stay_on_the_device(any_gpu, name):
    on_device = any_gpu.upload(HOST)
    result = EXPRESSIONS[name](on_device)
    assert type(result) is type(on_device)
    np.testing.assert_array_equal(result.get(), EXPRESSIONS[name](HOST), strict=True)


def test_assignment_reaches_through_views(any_gpu):
    def change(a):
        a[0] = a[2]
        a.T[1] *= 2
        a[1][2] = 50
        a[[0, 2], 3] = np.array([7.0, 8.0])
        a[a < 3] = -1
        return a

    np.testing.assert_array_equal(change(any_gpu.upload(HOST)).get(), change(HOST.copy()))


REFUSED = {
    "conversion": np.asarray,
    "host operand": lambda a: a + HOST,
    "host operand first": lambda a: HOST * a,
    "list operand": lambda a: a + [1, 2, 3, 4],  # noqa: RUF005
    "host index": lambda a: HOST[a.astype(int)[1]],
    "host argument": lambda a: np.concatenate([a, HOST]),
    "host assignment": lambda a: a.__setitem__(0, HOST[0]),
    "assignment to the host": lambda a: HOST.copy().__setitem__(0, a[0]),
    "initial": lambda a: a.max(initial=0),
    "where": lambda a: np.add(a, a, where=a > 0, out=a),
    "missing ufunc method": np.maximum.accumulate,
    "missing function": lambda a: np.busday_count(a, a),
    "index": lambda a: range(a.astype(int)[1, 1]),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cupy_refuses_is_refused(any_gpu, name):
    with pytest.raises((TypeError, ValueError, NotImplementedError)):
        REFUSED[name](any_gpu.upload(HOST))


def test_float32_subnormals_are_moved_but_count_as_zero(any_gpu):
    host = np.array([0, 1e-45, 1], np.float32)
    a = any_gpu.upload(host)
    assert a[::-1].astype(np.float32).tolist() == host[::-1].tolist()
    assert a.astype(np.float64).tolist() == [0, 0, 1]
    assert (a > 0).tolist() == [False, False, True]
    assert len(np.unique(a)) == 2


@pytest.mark.parametrize(
    "work",
    [
        np.negative,
        lambda a: a.astype(int),
        lambda a: a[[1, 0]],
        lambda a: np.concatenate([a, a]),
        lambda a: a.fill(0),
        array.asarray,
    ],
)
def test_only_views_and_reads_reach_another_device(work):
    with emulated_gpu(devices=2):
        second = Gpu(1)
        a = second.upload(HOST)
        assert a[1:].T.astype(float, copy=False).tolist() == HOST[1:].T.tolist()
        with pytest.raises(ValueError, match="different from the current device"):
            work(a)
        with second.current():
            work(a)


def test_each_wait_for_the_device_counts_as_a_read(gpu, card):
    a = gpu.upload(HOST)
    total = (a * a).sum()
    assert (card.reads, card.bytes_uploaded, card.array_operations) == (0, 96, 2)
    assert (float(total), int(total), bool(total), total.item()) == (218, 218, True, 218)
    assert (card.reads, card.bytes_read) == (4, 32)
    assert len(a[a > 0]) == len(np.flatnonzero(a > 0)) == 8
    assert card.reads == 6


def test_pickling_gives_a_device_array_again(gpu):
    copy = pickle.loads(pickle.dumps(gpu.upload(HOST)))
    assert isinstance(copy, DeviceArray)
    assert copy.tolist() == HOST.tolist()


def test_nothing_is_offered_that_the_installed_cupy_lacks():
    cupy = pytest.importorskip("cupy")
    ufuncs = {value.__name__ for value in vars(np).values() if isinstance(value, np.ufunc)}
    assert (array.FUNCTIONS | ufuncs) - array.MISSING_UFUNCS <= set(dir(cupy))
    assert {name for name in dir(DeviceArray) if name[0] != "_"} <= set(dir(cupy.ndarray))
