from itertools import count

from bench.tasks import serial
from gputree.kernels.cpu.runtime.thread_pool import parallel_run


def test_only_kernels_on_several_threads_count_as_shared(monkeypatch):
    """The clock ticks at each reading, and a shared call takes two readings a tick apart."""

    def seconds(n_threads):
        monkeypatch.setattr(serial, "perf_counter", count().__next__)
        return serial.serial_seconds(lambda: parallel_run(n_threads, len))

    assert seconds(1) == 1  # the whole of the one tick
    assert seconds(2) == 2  # of three ticks
