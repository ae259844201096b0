"""The log loss of two classes. The raw score is the log odds of the second."""

from gputree.kernels.rules.arithmetic import exp, log
from gputree.losses._log_loss import LogLoss
from gputree.model.model import Link


class BinaryLogLoss(LogLoss):
    name = "log_loss"
    task = "two classes"
    link = Link.LOGISTIC

    @staticmethod
    def derivatives(target: float, score: float, _: float) -> tuple[float, float]:
        odds = exp(-score)
        p = 1.0 / (1.0 + odds)
        q = odds * p
        return p * q, q if target > 0 else -p

    @staticmethod
    def row_loss(target: float, score: float, _: float) -> float:
        return log(1.0 + exp(-abs(score))) + (max(score, 0.0) - target * score)
