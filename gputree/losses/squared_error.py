"""Half the squared error."""

from gputree.losses._base import Loss


class SquaredError(Loss):
    name = "squared_error"

    @staticmethod
    def derivatives(target: float, score: float, _: float) -> tuple[float, float]:
        return 1.0, target - score

    @staticmethod
    def row_loss(target: float, score: float, _: float) -> float:
        return 0.5 * (score - target) * (score - target)
