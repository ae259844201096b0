"""Races between streams are caught, and what CUDA orders is let through."""

from pathlib import Path

import numpy as np
import pytest

from gputree.kernels.cuda.runtime.gpu import Gpu
from tests.emulator import Stream, StreamRace, emulated_gpu

FEATURES = str(Path(__file__).with_name("features"))


def fill(gpu, array, value):
    gpu.kernel(FEATURES, "fill")(1, 32, array, np.int32(len(array)), np.float32(value))


USES = {
    "kernel": lambda gpu, a: fill(gpu, a, 2),
    "operator": lambda gpu, a: a + 1,
    "assignment": lambda gpu, a: a.fill(2),
    "index": lambda gpu, a: a[[1, 0]],
    "read": lambda gpu, a: a.get(),
}
# Each makes the second stream wait for the first.
ORDERS = {
    "event": lambda first, second: second.wait_event(first.record()),
    "host": lambda first, second: first.synchronize(),
    "host and event": lambda first, second: first.record().synchronize(),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("order", ORDERS)
def test_a_planted_race_fails_until_the_streams_are_ordered(gpu, use, order):
    first, second = Stream(non_blocking=True), Stream(non_blocking=True)
    with first:
        array = gpu.empty(4, np.float32)
        fill(gpu, array, 1)
    with second:
        with pytest.raises(StreamRace):
            USES[use](gpu, array)
        ORDERS[order](first, second)
        USES[use](gpu, array)
        second.synchronize()


def test_an_event_covers_only_the_work_before_it(gpu):
    first, second = Stream(non_blocking=True), Stream(non_blocking=True)
    with first:
        early = gpu.zeros(1, int)
        second.wait_event(first.record())
        late = gpu.zeros(1, int)
    with second:
        assert early.item() == 0
        with pytest.raises(StreamRace):
            late.item()


def test_two_streams_may_read_but_a_write_must_wait_for_both(gpu):
    array = gpu.zeros(1, int)
    array.get()
    streams = [Stream(non_blocking=True) for _ in range(2)]
    for stream in streams:
        with stream:
            array + 1
    with pytest.raises(StreamRace):
        array.fill(1)
    for stream in streams:
        stream.synchronize()
    array.fill(1)


def test_only_blocking_streams_take_turns_with_the_default_stream(gpu):
    array = gpu.zeros(1, int)
    first, second = Stream(), Stream()
    with Stream(non_blocking=True), pytest.raises(StreamRace):
        array += 1
    with first:
        array += 1
    with second, pytest.raises(StreamRace):
        array += 1
    assert array.item() == 1


def test_memory_may_not_be_freed_while_another_stream_uses_it():
    def free_early():
        array = Gpu().zeros(1, int)
        array.get()
        with Stream(non_blocking=True):
            array + 1

    with pytest.raises(StreamRace, match="freed"), emulated_gpu():
        free_early()
