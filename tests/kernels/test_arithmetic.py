"""The exp, log and random numbers that are the same on every device."""

from decimal import Decimal

import numpy as np
import pytest

from gputree.kernels.rules import arithmetic

RNG = np.random.default_rng(0)
NEAR_ZERO = RNG.normal(size=1000) * 10.0 ** RNG.uniform(-15, -1, 1000)


def worst_error_in_ulps(function, exact, x):
    expected = np.array([float(exact(Decimal(value))) for value in x])
    return np.max(np.abs(function(x) - expected) / np.spacing(np.abs(expected)))


@pytest.mark.parametrize("x", [RNG.uniform(-700, 700, 3000), NEAR_ZERO], ids=["wide", "near 0"])
def test_exp_is_within_three_units_in_the_last_place(x):
    assert worst_error_in_ulps(arithmetic.exps, Decimal.exp, x) <= 3


@pytest.mark.parametrize(
    "x",
    [10.0 ** RNG.uniform(-307, 308, 2000), RNG.uniform(0.5, 2, 2000), 1 + NEAR_ZERO],
    ids=["wide", "middle", "near 1"],
)
def test_log_is_within_three_units_in_the_last_place(x):
    assert worst_error_in_ulps(arithmetic.logs, Decimal.ln, x) <= 3


def test_the_ends_are_exact_or_held_in_range():
    exps = arithmetic.exps(np.array([0.0, -np.inf, np.inf]))
    assert exps.tolist() == [1, pytest.approx(np.exp(-700), abs=0), pytest.approx(np.exp(700))]
    assert arithmetic.logs(np.array([1.0, 0.0])).tolist() == [0, pytest.approx(-1022 * np.log(2))]


def test_the_stream_is_splitmix64():
    published = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]  # for the seed 0
    assert arithmetic.stream(np.uint64(0), np.arange(3)).tolist() == published
