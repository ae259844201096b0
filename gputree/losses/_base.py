"""What every loss has, and the registry that finds one by its name."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from gputree.data.labels.record import Labels
from gputree.data.statistics import order_free_mean
from gputree.kernels.backend import Backend
from gputree.kernels.booster import LossInputs
from gputree.kernels.communicator import Communicator
from gputree.kernels.layouts import Array
from gputree.losses._weights import MIN_HESSIAN, cancellation_floor, mean_weight
from gputree.model.model import Link

Task = Literal["regression", "two classes", "over two classes", "ranking", "survival"]
REGISTRY: dict[tuple[str, Task], type["Loss"]] = {}

_MAX_STEP = 100.0
_MAX_LEAF_VALUE = 2.0


class GrownTree(NamedTuple):
    """A tree of one output whose leaves may still change, and the rows that it grew on."""

    steps: np.ndarray  # float64 [leaves]: the Newton steps, before the learning rate
    leaf_hessians: np.ndarray  # float64 [leaves]: the sums of ``hessians``, over all workers
    leaves: Array  # int32 [rows]
    labels: LossInputs
    raw_scores: Array  # float64 [rows, 1], without this tree
    hessians: Array  # int32 [rows], weighted and quantised; 0 for the rows that took no part


class Loss:
    """A subclass that sets ``name`` is registered. It has two ``Formulas`` as static methods.

    Targets are float64, and a class is its index. Weights are at most 1, a mask, or None. The
    arrays of rows are on the back end that a method is given. In a cluster they are one worker's,
    so every sum, count or extreme must go through ``rows.communicator``.
    """

    name: ClassVar[str]  # the estimators' ``loss``
    task: ClassVar[Task] = "regression"
    option: ClassVar[str] = ""  # the estimators' parameter that sets ``parameter``, if any
    link: ClassVar[Link] = Link.IDENTITY
    derivatives: ClassVar[Callable[..., Any]]
    row_loss: ClassVar[Callable[..., Any]]
    couples_outputs: ClassVar[bool] = False
    has_log_scores: ClassVar[bool] = False  # whether raw scores are logarithms, with no link
    keeps_total: ClassVar[bool] = False  # whether each round makes the predictions add up to y
    has_events: ClassVar[bool] = False  # whether y may be 0, so long as some of it is positive
    parameter = 0.0
    n_outputs = 1
    refits_leaves = False
    reason_for_steps = ""  # why a back end's ``Booster`` cannot compute it, if it cannot

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls) and REGISTRY.setdefault((cls.name, cls.task), cls) is not cls:
            raise TypeError(f"Two losses for {cls.task} are named {cls.name!r}.")

    def __init__(self, parameter: float | None = None, n_classes: int = 0) -> None:
        if parameter is not None:
            self.parameter = float(parameter)
        if n_classes > 2:
            self.n_outputs = n_classes

    def adapted(self, backend: Backend, rows: Labels) -> Self:
        """The loss for these rows, if a default depends on them. It may also refuse them."""
        return self

    def check_targets(self, targets: Array, name: str, communicator: Communicator) -> None:
        """Refuse targets outside the loss's range."""

    def max_leaf_value(self, learning_rate: float) -> float:
        """The most that one tree may change a raw score.

        Under a logarithmic link, a leaf whose rows are confidently wrong has almost no hessian.
        Its full step would overshoot, and later rounds would oscillate.
        """
        if self.link == Link.IDENTITY and not self.has_log_scores:
            return math.inf
        return min(_MAX_STEP * learning_rate, _MAX_LEAF_VALUE)

    def kernel_inputs(self, targets: Array, weights: Array | None) -> LossInputs:
        """Classes and masks are small integers until here, and become floats on the back end."""
        floats = None if weights is None else weights.astype(np.float64, copy=False)
        targets = targets.astype(np.float64, copy=False)
        return LossInputs(type(self), self.parameter, targets, floats)

    def derivative_inputs(
        self, backend: Backend, labels: LossInputs, raw_scores: Array
    ) -> list[tuple[LossInputs, Array]]:
        """The arguments of the gradient kernels. The outputs of all the pairs are joined."""
        return [(labels, raw_scores)]

    def min_hessian(self, backend: Backend, rows: Labels) -> float:
        """The least hessian of a leaf, where the user has set no ``min_child_weight``."""
        return max(MIN_HESSIAN * mean_weight(rows), cancellation_floor(rows))

    def typical_hessian(self, backend: Backend, rows: Labels) -> float:
        """A row's hessian at the start, if that depends on the unit of y; and otherwise 1."""
        return 1.0

    def least_value(self, backend: Backend, targets: Array) -> Array:
        """Each row's loss if it were predicted exactly."""
        return np.zeros_like(targets, np.float64)

    def baseline(self, backend: Backend, rows: Labels) -> np.ndarray:
        """The best constant raw scores: float64 [outputs], on the host. By default, the mean."""
        return np.array([order_free_mean(rows.y, rows.weight, rows.communicator)])

    def baseline_beside(self, backend: Backend, rows: Labels) -> np.ndarray:
        """The best constant to add to the rows' offset."""
        return self.baseline(backend, replace(rows, y=rows.y - rows.offset[:, 0]))

    def value(self, backend: Backend, targets: Array, raw_scores: Array) -> Array:
        """Each row's loss, as scikit-learn's boosting defines it: halved, and with no constant."""
        return backend.row_losses(self.kernel_inputs(targets, None), raw_scores)

    def refit_leaves(
        self, backend: Backend, communicator: Communicator, grown: GrownTree
    ) -> np.ndarray | None:
        """Under ``refits_leaves``: a new step for each leaf, or None to keep their own."""
        raise NotImplementedError


def loss_names(*tasks: Task) -> list[str]:
    return sorted({name for name, task in REGISTRY if task in tasks})


def find_loss(name: str, task: Task) -> type[Loss]:
    if (name, task) not in REGISTRY:
        raise ValueError(f"There is no loss {name!r} for {task}. Use one of {loss_names(task)}.")
    return REGISTRY[name, task]


def class_loss(name: str, n_classes: int) -> Loss:
    task: Task = "over two classes" if n_classes > 2 else "two classes"
    return find_loss(name, task)(n_classes=n_classes)
