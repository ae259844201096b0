"""The choice of the code that grows a fit's trees. Every path gives the same model.

The choice here follows from the parameters and the table. Only a back end knows what its memory
holds, so it may still fall back on a slower path, and then gives a reason of its own.
"""

import math
from typing import NamedTuple

from gputree.data.training_data import TrainingData
from gputree.growth.params import TreeParams
from gputree.kernels.backend import Backend
from gputree.kernels.fast_paths import FastPath, is_on, mask_without
from gputree.kernels.fit_path import FitPath
from gputree.kernels.layouts import (
    GINI,
    MAX_ROWS,
    NEWTON,
    SQUARED_ERROR,
    TWO_CLASS_GINI,
    SplitParams,
)

_CELLS_PER_STORED_BIN = 32  # In a fuller table, the dense kernels are the faster.
_TIMED_SUBTREE_ROWS = 64  # A deadline cannot stop a subtree kernel, so keep its work short.


class Plan(NamedTuple):
    trees: FitPath  # for a batch of trees, including those of a stepwise round of boosting
    rounds: FitPath  # for gradient boosting
    subtree_max_rows: int  # No larger node goes to a subtree kernel.
    fast_paths: int  # a mask, without the CPU's searches that do not suit the parameters


def plan(
    params: TreeParams,
    data: TrainingData,
    backend: Backend,
    *,
    reason_for_steps: str = "",
    needs_dense_bins: bool = False,
) -> Plan:
    """Choose the paths of a fit, each with the reason why a faster one will not do.

    ``reason_for_steps`` is that of a booster's loss. A fit that sends the training rows down each
    new tree ``needs_dense_bins``.
    """
    on_cpu = backend.name == "cpu"
    reason_for_levels = _reason_for_host_levels(params)
    if params.row_search:
        trees = _row_search(params, data)
    elif params.multiway:
        trees = FitPath("host_search", "the kernels lack this criterion or kind of split")
    elif on_cpu:  # Here the host always plans the levels, at little cost.
        is_sparse = is_on(FastPath.SPARSE_TREES) and not needs_dense_bins
        is_sparse = is_sparse and _suits_sparse_kernel(params, data)
        trees = FitPath("cpu_sparse" if is_sparse else "cpu_trees")
    elif data.shard.communicator.is_distributed:
        trees = FitPath("host_levels", "the rows are divided among workers")
    else:
        trees = FitPath("host_levels" if reason_for_levels else "device_levels", reason_for_levels)

    if not on_cpu:  # The device's rounds run in its level loop.
        reason_for_steps = reason_for_steps or reason_for_levels
    elif not is_on(FastPath.WHOLE_ROUNDS):
        reason_for_steps = reason_for_steps or "whole rounds are turned off"
    whole_rounds = "cpu_rounds" if on_cpu else "device_rounds"
    rounds = FitPath("stepwise_rounds" if reason_for_steps else whole_rounds, reason_for_steps)
    subtree_max_rows = _TIMED_SUBTREE_ROWS if params.max_time < math.inf else MAX_ROWS
    return Plan(trees, rounds, subtree_max_rows, _subtree_searches(params.split_params))


def _subtree_searches(params: SplitParams) -> int:
    """Beside its general search, the CPU's subtree kernel has three for the usual criteria."""
    is_variance = params.criterion in (SQUARED_ERROR, TWO_CLASS_GINI)
    is_plain = not (params.random_cuts or params.stats.signed)
    suits = {
        FastPath.FEW_ROWS: is_variance and not params.random_cuts,
        FastPath.COUNTS: is_plain and (is_variance or params.criterion == GINI),
        FastPath.RANDOM_CUTS: params.random_cuts and is_variance,
    }
    is_free = not params.constraints.limits_values
    return mask_without(*(path for path in suits if not (is_free and suits[path])))


def _reason_for_host_levels(params: TreeParams) -> str:
    """Why the host must see every level of a binary tree, or else an empty text."""
    if params.max_time < math.inf:
        return "max_time is checked after each level"
    if params.min_impurity:
        return "min_impurity is set"
    return "interaction_cst is set" if params.split_params.constraints.limits_interactions else ""


def _row_search(params: TreeParams, data: TrainingData) -> FitPath:
    if data.shard.communicator.is_distributed:
        raise ValueError(
            "A tree of several outputs, or of the absolute error, needs all rows in one process. "
            "Fit it on one machine."
        )
    if params.row_search and params.row_search.targets.shape[1] > 1:
        return FitPath("row_search", "y has several outputs")
    return FitPath("row_search", "the criterion is the absolute error")


def _suits_sparse_kernel(params: TreeParams, data: TrainingData) -> bool:
    """It grows whole trees depth first, so it serves no option that needs the level kernels."""
    needs_levels = params.min_impurity or params.limits.max_leaves or params.max_time < math.inf
    if needs_levels or params.split_params.criterion == NEWTON or not data.is_sparse:
        return False
    bins = data.host_bins()
    assert bins.sparse is not None
    return _CELLS_PER_STORED_BIN * len(bins.sparse.rows) < len(bins.by_row) * len(bins.n_bins)
