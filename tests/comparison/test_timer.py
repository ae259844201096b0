from itertools import count

import numba
import numpy as np
import pytest

from gputree.comparison import machine
from gputree.comparison.timer import timed


@pytest.mark.parametrize(
    ("options", "n_calls"),
    [({}, 1), ({"repeats": 3}, 3), ({"at_least": 4.5}, 5), ({"repeats": 9, "at_most": 2}, 2)],
)
def test_calls_are_repeated_by_number_and_by_time(options, n_calls):
    timing = timed(count(1).__next__, clock=count().__next__, **options)
    assert (timing.times, timing.result) == ([1] * n_calls, n_calls)


@pytest.mark.parametrize(("cold", "n_calls"), [(False, 2), (True, 1)])
def test_a_call_that_compiles_is_made_again_unless_it_is_meant_to_be_cold(cold, n_calls):
    kernel = numba.njit(lambda x: x)
    calls = count(1)
    timing = timed(lambda: kernel(next(calls)), cold=cold)
    assert (len(timing.times), timing.result) == (1, n_calls)


def test_the_peak_is_what_the_call_allocates():
    peak = timed(lambda: np.ones(80_000_000, np.uint8).sum(), memory=True).peak_bytes
    assert peak == (machine.resident_bytes() and pytest.approx(80e6, rel=0.1))
