"""One round of gradient boosting: gradients, a tree for each output, and the new raw scores."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gputree.ensemble.context import FitContext
from gputree.growth.grow import grow
from gputree.growth.monotonic import clip_leaves
from gputree.growth.plan import plan
from gputree.kernels.batches import TreeWork
from gputree.kernels.booster import BoostedRounds, LossInputs
from gputree.kernels.fit_path import FitPath
from gputree.kernels.layouts import IS_LEAF, Array, BoostParams, Sampling, TreeInputs, Trees
from gputree.kernels.rules.arithmetic import RngStream, tree_keys
from gputree.kernels.rules.gradient_scales import GradientOverflowError, round_scales
from gputree.losses import GrownTree, Loss
from gputree.model.traverse import leaf_nodes
from gputree.model.trees import TreeBuffer


class StepwiseBooster:
    """Takes each step of a round from Python. Raw scores and gradients stay on the back end."""

    def __init__(
        self,
        context: FitContext,
        loss: Loss,
        labels: LossInputs,
        params: BoostParams,
        raw_scores: Array,
        leaf_offset: Array,
        hessians: Array | None,  # as in ``BoosterInputs``
    ) -> None:
        self._context = context
        self._loss = loss
        self._labels = labels
        self._params = params
        self._raw_scores = raw_scores
        self._loss_scores = raw_scores if hessians is None else hessians
        self._leaf_offset = leaf_offset
        self._multipliers = np.zeros((loss.n_outputs, 2))  # of the latest round
        self._plan = plan(context.params, context.data, context.backend)
        context.note_path(FitPath("stepwise_rounds"))  # The plan or the back end has said why.
        bins, tree = context.bins, context.params
        shape = tree.limits.max_leaves, len(bins.n_bins), np.dtype(np.int32), loss.n_outputs
        size = context.backend.plan_batches(TreeWork(bins, tree.split_params, *shape)).size
        self._batch_size = int(context.communicator.min(np.array(size)))

    def run(self, first_round: int, n_needed: int, n_allowed: int) -> BoostedRounds:
        """One round, as a ``Booster``. It scores no evaluation sets."""
        return BoostedRounds(self.round(first_round), np.empty((1, 0)))

    def round(self, number: int) -> Trees:
        """Grow the trees of a round, and add them to the raw scores."""
        context = self._context
        trees = self._fitted_trees(number)
        context.backend.add_scores(context.bins, trees, self._raw_scores)
        return trees

    def _fitted_trees(self, number: int) -> Trees:
        box, scales = self._gradients(number)
        if self._loss.keeps_total:
            scales["offset"] = float(self._leaf_offset[0])
        # A lone tree's builder takes the only reference, and so can free the gradients early.
        is_used_once = self._loss.n_outputs == 1 and not self._loss.refits_leaves
        trees = self._grow_trees(number, box.pop if is_used_once else lambda: box[0], scales)

        values = trees.nodes["number"]
        is_leaf = trees.nodes["test"] & IS_LEAF != 0
        if self._loss.refits_leaves:
            self._refit_leaves(trees, box[0][0, :, 0].copy(), scales["weight_unit"][0])
        limit = self._params.max_leaf_value
        np.clip(values, -limit, limit, out=values, where=is_leaf)
        return trees

    def _refit_leaves(self, tree: Trees, hessians: Array, weight_unit: float) -> None:
        values = tree.nodes["number"]
        at = leaf_nodes(tree.nodes)
        rate, longest = self._params.learning_rate, self._params.max_step
        context = self._context
        rows = context.backend.route(context.bins, tree), self._labels, self._raw_scores, hessians
        grown = GrownTree(values[at] / rate, np.rint(tree.leaf_weights / weight_unit), *rows)
        steps = self._loss.refit_leaves(context.backend, context.communicator, grown)
        if steps is not None:
            values[at] = rate * np.clip(steps, -longest, longest)
            if len(directions := context.params.split_params.constraints.monotonic):
                clip_leaves(tree, directions, False)

    def _gradients(self, number: int) -> tuple[list[Array], np.ndarray]:
        """The rows' statistics, alone in a list, and the trees' scales.

        The multipliers seldom change, so those of the last round are tried while the greatest
        values are being found. Only if they turn out wrong is the pass repeated.
        """
        context = self._context
        parts = self._loss.derivative_inputs(context.backend, self._labels, self._loss_scores)
        counts = self._subsample(number)
        row_stats, own_max = self._quantise(parts, counts)
        max_abs = context.communicator.max(own_max)
        if not np.isfinite(max_abs).all():
            raise GradientOverflowError(number)
        multipliers, scales = round_scales(self._params, max_abs)
        if not np.array_equal(multipliers, self._multipliers):
            self._multipliers = multipliers
            del row_stats
            row_stats, _ = self._quantise(parts, counts)
        return [row_stats], scales

    def _quantise(
        self, parts: list[tuple[LossInputs, Array]], counts: Array | None
    ) -> tuple[Array, np.ndarray]:
        results = [
            self._context.backend.gradients(*part, own, counts)
            for part, own in zip(parts, np.split(self._multipliers, len(parts)), strict=True)
        ]
        row_stats, max_abs = zip(*results, strict=True)
        return results[0] if len(parts) == 1 else (np.concatenate(row_stats), np.vstack(max_abs))

    def _subsample(self, number: int) -> Array | None:
        if self._params.subsample == 1:
            return None
        context = self._context
        n_rows = context.data.n_rows
        sampling = Sampling(n_rows, max(1, int(self._params.subsample * n_rows)), replace=False)
        key = tree_keys(context.seed, range(number, number + 1), RngStream.ROWS)
        return context.data.shard.draw(context.backend, sampling, key)[0]

    def _grow_trees(self, number: int, gradients: Callable[[], Array], scales: np.ndarray) -> Trees:
        context = self._context
        n = self._loss.n_outputs
        keys = tree_keys(context.seed, range(number * n, number * n + n), RngStream.ROOT)

        def inputs(batch: slice) -> TreeInputs:
            features = context.all_features(batch.stop - batch.start)
            split_params = context.params.split_params
            return TreeInputs(context.bins, split_params, gradients()[batch], None, features, None)

        buffer = TreeBuffer()
        while (first := len(buffer)) < n:
            batch = slice(first, min(first + self._batch_size, n))
            try:
                trees = grow(
                    context.backend,
                    partial(inputs, batch),
                    context.params,
                    self._plan,
                    keys[batch],
                    scales[batch],
                    context.communicator,
                )
            except MemoryError:
                if self._batch_size == 1 or context.communicator.is_distributed:
                    raise
                self._batch_size //= 2
            else:
                buffer.add(trees)
        return buffer.finish()
