"""From a booster's scores to probabilities, in one call."""

import numpy as np
from numba import uint64

from gputree.kernels.numba.jit import standalone
from gputree.kernels.rules.arithmetic import exp


@standalone
def softmax(scores: np.ndarray, shares: np.ndarray) -> None:
    """The steps that ``prediction.outputs.softmax`` takes on a GPU, in the same order."""
    n_rows, n_classes = uint64(len(shares)), uint64(shares.shape[1])
    for i in range(n_rows):
        if scores.shape[1] == 1:
            score = scores[i, 0]
            greatest = np.maximum(score * 0.0, score)
            shares[i, 0], shares[i, 1] = score * 0.0 - greatest, score - greatest
            continue
        greatest = scores[i, 0]
        for k in range(n_classes):
            greatest = np.maximum(greatest, scores[i, k])
        for k in range(n_classes):
            shares[i, k] = scores[i, k] - greatest
    flat = shares.flat
    for i in range(n_rows * n_classes):
        flat[i] = exp(flat[i])
    for i in range(n_rows):
        total = 0.0
        for k in range(n_classes):
            total += shares[i, k]
        for k in range(n_classes):
            shares[i, k] /= total
