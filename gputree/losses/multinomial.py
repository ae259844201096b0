"""The log loss of over two classes, with a raw score for each."""

import numpy as np

from gputree.kernels.rules.arithmetic import exp, log
from gputree.losses._log_loss import LogLoss
from gputree.model.model import Link


class MultinomialLogLoss(LogLoss):
    """Each call of ``exp`` or ``log`` has a loop of its own, so that it is vectorised."""

    name = "log_loss"
    task = "over two classes"
    link = Link.SOFTMAX
    couples_outputs = True

    @staticmethod
    def derivatives(
        targets: np.ndarray,
        scores: np.ndarray,
        _: float,
        hessians: np.ndarray,
        neg_gradients: np.ndarray,
    ) -> None:
        n, n_classes = scores.shape
        for i in range(n):
            top = scores[i, 0]
            for k in range(n_classes):
                top = max(top, scores[i, k])
            for k in range(n_classes):
                neg_gradients[k, i] = scores[i, k] - top
        sums = hessians[n_classes - 1]  # This space is unused until the last class is written.
        sums[:] = 0.0
        for k in range(n_classes):
            odds = neg_gradients[k]
            for i in range(n):
                odds[i] = exp(odds[i])
                sums[i] += odds[i]
        for k in range(n_classes):
            for i in range(n):
                p = neg_gradients[k, i] / sums[i]
                hessians[k, i] = p * (1.0 - p)
                neg_gradients[k, i] = (1.0 if targets[i] == k else 0.0) - p

    @staticmethod
    def row_loss(targets: np.ndarray, scores: np.ndarray, _: float, losses: np.ndarray) -> None:
        n, n_classes = scores.shape
        for i in range(n):
            top = scores[i, 0]
            for k in range(n_classes):
                top = max(top, scores[i, k])
            for k in range(n_classes):
                scores[i, k] -= top
            losses[i] = scores[i, np.uint64(targets[i])]
        odds = scores.reshape(-1)
        for i in range(len(odds)):
            odds[i] = exp(odds[i])
        sums = odds[:n]  # Row i's sum overwrites odds that have been added already.
        for i in range(n):
            total = 0.0
            for k in range(n_classes):
                total += scores[i, k]
            sums[i] = total
        for i in range(n):
            losses[i] = log(sums[i]) - losses[i]
