"""The Tweedie loss, for amounts that may be 0."""

from gputree.kernels.rules.arithmetic import exp
from gputree.losses._log_link import LogLinkLoss


class TweedieLoss(LogLinkLoss):
    name = "tweedie"
    option = "tweedie_variance_power"
    parameter = 1.5
    keeps_total = True

    @staticmethod
    def derivatives(target: float, score: float, power: float) -> tuple[float, float]:
        observed = target * exp((1.0 - power) * score)
        expected = exp((2.0 - power) * score)
        share = 0.5 * (power - 1.0)
        return share * observed + (1.0 - share) * expected, observed - expected

    @staticmethod
    def row_loss(target: float, score: float, power: float) -> float:
        one, two = 1.0 - power, 2.0 - power
        return exp(two * score) / two - target * exp(one * score) / one
