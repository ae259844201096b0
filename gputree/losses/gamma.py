"""The gamma loss, for positive amounts."""

from gputree.data.labels.targets import refuse_targets
from gputree.kernels.communicator import Communicator
from gputree.kernels.layouts import Array
from gputree.kernels.rules.arithmetic import exp
from gputree.losses._log_link import LogLinkLoss


class GammaLoss(LogLinkLoss):
    name = "gamma"
    parameter = 2.0
    keeps_total = True
    has_events = False

    @staticmethod
    def derivatives(target: float, score: float, _: float) -> tuple[float, float]:
        ratio = target * exp(-score)
        return 0.5 * ratio + 0.5, ratio - 1.0

    @staticmethod
    def row_loss(target: float, score: float, _: float) -> float:
        return score + target * exp(-score)

    def check_targets(self, targets: Array, name: str, communicator: Communicator) -> None:
        refuse_targets("loss='gamma' needs targets above 0", targets <= 0, targets, name)
