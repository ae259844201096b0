"""Correct kernels give the answers that CUDA defines, and wrong launches are refused."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from gputree.kernels.backend import CompileError
from gputree.kernels.cuda.runtime.gpu import Gpu
from tests.emulator import KernelError, emulated_gpu

FEATURES = str(Path(__file__).with_name("features"))
RECORD = np.dtype([("value", np.float64), ("tag", np.int32)], align=True)


class Scale(NamedTuple):
    negate: object
    factor: object


class Table(NamedTuple):
    n: object
    records: object
    scale: object
    new_tags: object = None


def table_on(gpu):
    records = gpu.upload(np.array([(1.5, 7), (-2, 8)], RECORD))
    return Table(np.int32(2), records, Scale(np.True_, np.float64(2)))


def test_warp_operations(any_gpu):
    x = np.random.default_rng(0).integers(-4, 5, 32)
    lanes = np.arange(32)
    out = any_gpu.empty((10, 32), np.int64)
    any_gpu.kernel(FEATURES, "warp_operations")(1, 32, any_gpu.upload(x.astype(np.int32)), out)
    expected = [
        x[5],
        x[np.where(lanes >= 3, lanes - 3, lanes)],
        x[np.where(lanes % 8 < 5, lanes + 3, lanes)],
        x[lanes ^ 5] << 40,
        np.trunc(x[lanes ^ 1] / 2),
        (x > 0) @ (1 << lanes),
        (x[:, None] == x) @ (1 << lanes),
        1,
        (x > 0).sum(),
        1,
    ]
    np.testing.assert_array_equal(any_gpu.read(out), np.broadcast_arrays(*expected))


def test_intrinsics(any_gpu):
    def signed(x):
        return (x + 2**63) % 2**64 - 2**63

    words = [0, 1, 0b1011000, 2**63, 2**64 - 1, 0x123456789ABCDEF0]
    reals = [0.5, 1.5, -2.5, 1e30, -1e30, 2.0**52 + 1]
    out = any_gpu.empty((6, 9), np.int64)
    inputs = any_gpu.upload(np.array(words, np.uint64)), any_gpu.upload(np.array(reals))
    any_gpu.kernel(FEATURES, "intrinsics")(1, 6, *inputs, out)
    for x, real, row in zip(words, reals, out.tolist(), strict=True):
        assert row == [
            x.bit_count(),
            (x & -x).bit_length(),
            64 - x.bit_length(),
            32 - (x % 2**32).bit_length(),
            ([bit for bit in range(32) if x >> bit & 1] + [-1] * 3)[2],
            signed(x * x >> 64),
            signed(x) * -3 >> 64,
            min(max(round(real), -(2**63)), 2**63 - 1),
            np.rint(real).view(np.int64),
        ]


def test_atomics(any_gpu):
    x = np.random.default_rng(0).integers(-99, 100, 300, np.int32)
    out = any_gpu.zeros(5, np.int32)
    wide = any_gpu.zeros(1, np.int64)
    real = any_gpu.zeros(1, float)
    any_gpu.kernel(FEATURES, "atomics")(3, 100, any_gpu.upload(x), out, wide, real)
    assert out.tolist() == [-x.sum(), x.min(), x.max(), np.bitwise_xor.reduce(x), x.sum()]
    assert (wide.item(), real.item()) == (int(x.sum()) << 32, x.sum() / 2)


def test_a_template_over_many_blocks(any_gpu):
    values = np.random.default_rng(0).integers(0, 300, 5000).astype(np.uint16)
    counts = any_gpu.zeros(300, np.uint32)
    histogram = any_gpu.kernel(FEATURES, "histogram<unsigned short, 300>")
    histogram(7, 96, any_gpu.upload(values), np.int64(5000), counts)
    np.testing.assert_array_equal(any_gpu.read(counts), np.bincount(values, minlength=300))


def test_structs_records_and_large_shared_memory(any_gpu):
    rescale = any_gpu.kernel(FEATURES, "rescale")
    table = table_on(any_gpu)
    out = any_gpu.empty(2, RECORD)
    rescale(1, 32, table, out, shared=32)
    assert any_gpu.read(out).tolist() == [(-3, 7), (4, 8)]
    tagged = table._replace(new_tags=any_gpu.upload(np.int32([0, 1, 2]))[1:])
    rescale(1, 32, tagged, out, shared=any_gpu.shared_limit)
    assert any_gpu.read(out).tolist() == [(-3, 1), (4, 2)]


def test_the_seed_decides_the_order_of_blocks_and_threads():
    def arrivals(seed):
        with emulated_gpu(seed=seed):
            gpu = Gpu()
            out = gpu.empty((12, 40), np.int32)
            gpu.kernel(FEATURES, "arrivals")((2, 3, 2), (8, 5), gpu.zeros(1, np.int32), out)
            return gpu.read(out)

    first = arrivals(1)
    again = arrivals(1)
    other = arrivals(2)
    assert sorted(first.ravel()) == list(range(480))
    assert (first == again).all()
    assert (first // 40 != other // 40).any()
    assert (first % 40 != other % 40).any()


@pytest.mark.parametrize(
    ("grid", "block", "shared", "message"),
    [
        ((1, 65536), 32, 32, "the grid"),
        (2**31, 32, 32, "the grid"),
        (-1, 32, 32, "the grid"),
        (1, 0, 32, "the block"),
        (1, (1, 1, 65), 32, "the block"),
        (1, 129, 32, "the block .* 128 threads"),
        (1, 32, (64 << 10) + 1, "too much shared memory"),
    ],
)
def test_launch_limits(gpu, grid, block, shared, message):
    rescale = gpu.kernel(FEATURES, "rescale")
    with pytest.raises(KernelError, match=message):
        rescale(grid, block, table_on(gpu), gpu.empty(2, RECORD), shared=shared)


def test_arguments_must_match_the_parameters(gpu, card):
    fill = gpu.kernel(FEATURES, "fill")
    out = gpu.empty(4, np.float32)
    n = np.int32(4)
    value = np.float32(1)
    for arguments, message in [
        ((out, n), "takes 3 arguments, not 2"),
        ((out, 4, value), "not builtins.int"),
        ((out, np.int64(4), value), "argument 1: the kernel takes int32, not int64"),
        ((out, n, np.float64(1)), "takes float32, not float64"),
        ((out, out, value), "takes int32, not a device array"),
        ((np.empty(4, np.float32), n, value), "not numpy.ndarray"),
        ((out.view(np.int32), n, value), "pointer to float32, not an array of int32"),
        ((np.uintp(np.empty(4).ctypes.data), n, value), "not the address of a device array"),
    ]:
        with pytest.raises(TypeError, match=message):
            fill(1, 32, *arguments)
    assert card.launches == 0


def test_fields_must_match_the_struct(gpu):
    rescale = gpu.kernel(FEATURES, "rescale")
    table = table_on(gpu)
    out = gpu.empty(2, RECORD)
    other_record = np.dtype([("tag", np.int32), ("value", np.float64)], align=True)
    for change, message in [
        ({"n": np.int64(2)}, "field n: the kernel takes int32, not int64"),
        ({"scale": Scale(np.True_, np.int64(2))}, "field scale, field factor"),
        ({"scale": Scale(np.True_, np.float32(2))}, "takes struct of 40 bytes"),
        ({"new_tags": gpu.zeros(2, np.int64)}, "field new_tags: .* not an array of int64"),
        ({"new_tags": np.zeros(2, np.int32)}, "not numpy.ndarray"),
        ({"records": gpu.zeros(2, other_record)}, "field records"),
    ]:
        with pytest.raises(TypeError, match=message):
            rescale(1, 32, table._replace(**change), out, shared=32)


def test_an_unknown_kernel_is_refused(gpu):
    with pytest.raises(CompileError, match='no extern "C" kernel is named histogram'):
        gpu.kernel(FEATURES, "histogram")(1, 32)
