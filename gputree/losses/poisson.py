"""The Poisson loss, for counts."""

from gputree.kernels.rules.arithmetic import exp
from gputree.losses._log_link import LogLinkLoss


class PoissonLoss(LogLinkLoss):
    name = "poisson"
    parameter = 1.0

    @staticmethod
    def derivatives(target: float, score: float, _: float) -> tuple[float, float]:
        mean = exp(score)
        return mean, target - mean

    @staticmethod
    def row_loss(target: float, score: float, _: float) -> float:
        return exp(score) - target * score
