"""Choosing among rows that are on different workers: a subsample, and the quantiles of leaves."""

import numpy as np

from gputree.distributed._crew import Crew, Held
from gputree.kernels.arithmetic import permute
from gputree.kernels.backend import Backend
from gputree.kernels.jit import kernel
from gputree.kernels.layouts import Array, Sampling

_SIGN = np.uint64(1 << 63)


def draw(backend: Backend, sampling: Sampling, keys: np.ndarray, runs: np.ndarray) -> Array:
    """A worker's rows of ``Backend.draw``, which go by their numbers in the whole table."""
    draws = np.empty((len(keys), np.diff(runs).sum()), np.uint32)
    _draw(keys, sampling.n_rows, sampling.n_draws, runs, draws)
    return backend.upload(draws)


@kernel
def _draw(keys: np.ndarray, n_rows: int, n_draws: int, runs: np.ndarray, draws: np.ndarray) -> None:
    for tree in range(len(keys)):
        at = 0
        for run in range(len(runs)):
            for row in range(runs[run, 0], runs[run, 1]):
                draws[tree, at] = permute(keys[tree], row, n_rows) < n_draws
                at += 1


def leaf_quantiles(
    crew: Crew, leaves: Held, values: Held, weights: Held, ranks: np.ndarray
) -> np.ndarray:
    """Radix selection: summed counts settle one byte of every leaf's answer at a time."""
    rows = Held(crew, crew.defer(_Candidates, crew.backend, leaves, values, weights))
    answers = np.zeros(len(ranks), np.uint64)
    for shift in range(56, -8, -8):
        sums = np.sum(crew.ask(_Candidates.weigh, rows, answers, shift), axis=0)
        short = np.cumsum(sums, axis=1) < ranks[:, None]
        ranks = ranks - (sums * short).sum(axis=1)
        answers |= short.sum(axis=1).astype(np.uint64) << np.uint64(shift)
    return np.where(answers & _SIGN, answers ^ _SIGN, ~answers).view(np.float64)


class _Candidates:
    """A worker's rows that may still hold their leaf's answer."""

    def __init__(self, backend: Backend, leaves: Array, values: Array, weights: Array) -> None:
        self._leaves, self._weights = backend.read(leaves), backend.read(weights)
        bits = backend.read(values).view(np.uint64)
        self._keys = np.where(bits & _SIGN, ~bits, bits | _SIGN)  # which sort as the floats do

    def weigh(self, answers: np.ndarray, shift: int) -> np.ndarray:
        """The weight of each value of the next byte: int64 [leaves, 256]."""
        if shift < 56:
            alive = (self._keys ^ answers[self._leaves]) >> np.uint64(shift + 8) == 0
            self._leaves, self._keys = self._leaves[alive], self._keys[alive]
            self._weights = self._weights[alive]
        byte = (self._keys >> np.uint64(shift)).astype(np.uint8)
        sums = np.zeros(256 * len(answers), np.int64)
        np.add.at(sums, 256 * self._leaves.astype(np.int64) + byte, self._weights.astype(np.int64))
        return sums.reshape(-1, 256)
