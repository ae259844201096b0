"""A loss of the user's own, whose derivatives are computed on the host."""

import inspect
import math
from dataclasses import replace
from typing import Any

import numpy as np

from gputree.data.labels.record import Labels
from gputree.data.shard import Shard
from gputree.data.statistics import order_free_mean, order_free_sums
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.booster import LossInputs
from gputree.kernels.communicator import Communicator
from gputree.kernels.layouts import Array
from gputree.losses._base import GrownTree, Loss, class_loss
from gputree.losses._given import GivenLoss
from gputree.losses._intercept import best_constant
from gputree.losses._line_search import step_lengths
from gputree.losses._weights import cancellation_floor
from gputree.prediction.outputs import row_sums, softmax

_LEAST_CURVATURE = 1e-15


class UserLoss(GivenLoss):
    """Wraps an object with ``gradients(y, raw)``, and perhaps ``value(y, raw)``.

    ``raw`` is [rows], or [rows, classes] with over two classes. A class in ``y`` is its index.

    A classifier's raw scores are log odds, so it gets the limits of the log loss on its leaves.
    A regressor's have no known unit, so the step of each leaf is checked against the gradients.
    """

    reason_for_steps = "the loss is written in Python"

    def __init__(self, loss: Any, n_classes: int, shard: Shard) -> None:
        """``n_classes`` is 0 for a regressor."""
        if isinstance(loss, type) and inspect.isfunction(vars(loss).get("gradients")):
            raise TypeError(f"loss is a class, and not an object. Write loss={loss.__name__}().")
        self._loss = loss
        self._shard = shard
        self._n_classes = n_classes
        self._built_in = class_loss("log_loss", n_classes) if n_classes else Loss()
        self._latest = np.empty(0), np.empty(0)  # the derivatives of the latest round
        self.n_outputs = self._built_in.n_outputs
        self.refits_leaves = not n_classes

    def max_leaf_value(self, learning_rate: float) -> float:
        return self._built_in.max_leaf_value(learning_rate)

    def min_hessian(self, backend: Backend, rows: Labels) -> float:
        floor = cancellation_floor(rows)  # A checked step needs no more.
        if self._n_classes:
            floor = self._built_in.min_hessian(backend, rows)
        return floor and floor * self.typical_hessian(backend, rows)

    def typical_hessian(self, backend: Backend, rows: Labels) -> float:
        """The mean hessian at the best constant, as a multiple of the built-in loss's."""
        constant = self.baseline(backend, rows)
        targets, weights = map(devices.to_host, (rows.y, rows.weight))
        hessians = self._derivatives(targets, np.tile(constant, (len(targets), 1)))[1]
        mean = order_free_mean(row_sums(hessians), weights, rows.communicator)
        if self._n_classes:
            shares = softmax(devices.cpu(1), constant[None].copy())[0, -self.n_outputs :]
            mean /= max(math.fsum(shares * (1.0 - shares)), _LEAST_CURVATURE)
        return mean if 0 < mean < math.inf else 1.0

    def _call(self, method: str, targets: np.ndarray, raw_scores: np.ndarray) -> Any:
        """The user gets copies, so that no change to them can reach the fit."""
        y = targets.astype(np.int64 if self._n_classes else np.float64)
        raw = raw_scores[:, 0] if self.n_outputs == 1 else raw_scores
        return getattr(self._loss, method)(y, raw.copy())

    def _refusal(self, method: str, problem: str) -> ValueError:
        return ValueError(f"The loss {type(self._loss).__name__}.{method} returned {problem}.")

    def _derivatives(self, targets: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        result = self._call("gradients", targets, raw)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise self._refusal("gradients", "no pair. Return (gradient, hessian)")
        shape = raw.shape if self.n_outputs > 1 else raw.shape[:1]
        arrays = []
        for name, part in zip(("gradient", "hessian"), result, strict=True):
            if np.shape(part) not in (shape, ()):
                problem = f"a {name} of shape {np.shape(part)}. Give it the shape of raw, {shape}"
                raise self._refusal("gradients", problem)
            arrays.append(np.broadcast_to(np.asarray(part, np.float64), shape).reshape(raw.shape))
        return arrays[0], arrays[1]

    def derivative_inputs(
        self, backend: Backend, labels: LossInputs, raw_scores: Array
    ) -> list[tuple[LossInputs, Array]]:
        gradients, hessians = self._derivatives(*map(backend.read, (labels.targets, raw_scores)))
        for name, values, is_valid, fix in (
            ("gradient", gradients, np.isfinite(gradients), "finite, and not NaN"),
            ("hessian", hessians, (hessians >= 0) & (hessians < np.inf), "finite and not negative"),
        ):
            if not is_valid.all():
                row = self._shard.numbers(np.flatnonzero(~is_valid.all(axis=1)))[0]
                problem = f"the {name} {values[~is_valid][0]} in row {row}. It must be {fix}"
                raise self._refusal("gradients", problem)
        self._latest = gradients, hessians
        return [
            (
                labels._replace(targets=backend.upload(-gradients[:, k])),
                backend.upload(hessians[:, k : k + 1].copy()),
            )
            for k in range(self.n_outputs)
        ]

    def baseline(self, backend: Backend, rows: Labels) -> np.ndarray:
        no_offset = np.zeros((len(rows), self.n_outputs))
        return self.baseline_beside(backend, replace(rows, offset=no_offset))

    def baseline_beside(self, backend: Backend, rows: Labels) -> np.ndarray:
        rows = rows.map(devices.to_host)

        def derivatives(constant: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return self._derivatives(rows.y, rows.offset + constant)

        best = best_constant(derivatives, rows, self.n_outputs)
        gradients, hessians = derivatives(best)
        is_sloped, is_curved = rows.communicator.max(np.array([gradients.any(), hessians.any()]))
        if is_sloped and not is_curved:
            problem = "a hessian of 0 in every row. If the loss has no curvature, return 1"
            raise self._refusal("gradients", problem)
        return best

    def refit_leaves(
        self, backend: Backend, communicator: Communicator, grown: GrownTree
    ) -> np.ndarray | None:
        """Search for the minimum of each leaf whose Newton step is far too long or too short."""
        read = backend.read
        in_sample = read(grown.hessians) != 0
        leaves = read(grown.leaves)
        targets, raw = read(grown.labels.targets), read(grown.raw_scores)
        weights = in_sample * (1.0 if grown.labels.weights is None else read(grown.labels.weights))

        def by_leaf(column: np.ndarray) -> np.ndarray:
            terms = np.where(in_sample, column[:, 0], 0.0) * weights
            return order_free_sums(terms, leaves, len(grown.steps), communicator)

        with np.errstate(all="ignore"):
            slopes, curvatures = map(by_leaf, self._latest)
            is_sloped = (grown.steps * slopes < 0) & (curvatures > 0)
            newton = np.where(is_sloped, -slopes / curvatures, 0.0)  # without any penalty

            def remaining(lengths: np.ndarray) -> np.ndarray:
                moved = raw + (lengths * newton)[leaves, None]
                return by_leaf(self._derivatives(targets, moved)[0]) / slopes

            lengths = step_lengths(remaining, is_sloped)
        if (lengths == 1).all():
            return None
        longest = np.where(lengths < 1, np.abs(lengths * newton), np.inf)
        return np.clip(grown.steps * np.maximum(lengths, 1.0), -longest, longest)

    def value(self, backend: Backend, targets: Array, raw_scores: Array) -> Array:
        values = np.array(self._call("value", *map(backend.read, (targets, raw_scores))), float)
        if values.shape != targets.shape or np.isnan(values).any():
            raise self._refusal("value", "NaN or the wrong shape. Return a number for each row")
        return backend.upload(values)
