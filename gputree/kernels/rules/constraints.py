"""Monotonic and interaction constraints, and the other limits on the values of a tree.

A node's step is its mean value, or its Newton step, in the units of the integer statistics. A split
on a monotonic feature puts a bound midway between its children's steps, and each child passes its
bounds on. So every leaf on one side ends up below every leaf on the other:

    rising in x        x <= 3: step 1.0, at most 1.5        x > 3: step 2.0, at least 1.5

``kernels/cuda/rules/constraints.cuh`` repeats the functions on steps, operation for operation.
"""

import numpy as np
from numba import int64, uint64

from gputree.kernels.layouts import VALUE, WEIGHT, Constraints, SplitParams
from gputree.kernels.numba.jit import Record, inline, routine
from gputree.kernels.rules.arithmetic import permute
from gputree.kernels.rules.splits import NodeStats


@inline
def direction_of(constraints: Constraints, feature: int) -> int:
    """1 if the model must rise with the feature, -1 if it must fall, and otherwise 0."""
    return int64(constraints.monotonic[feature]) if len(constraints.monotonic) else 0


@inline
def clipped(x: float, lower: float, upper: float) -> float:
    return min(max(x, lower), upper)


@inline
def shrunk(gradient: float, l1: float) -> float:
    """Soft thresholding: the gradient, moved towards 0 by at most ``l1``."""
    return gradient - clipped(gradient, -l1, l1)


@inline
def step_of(node: Record, weight: int, value: int) -> float:
    """The step of a node with these sums, within its bounds."""
    step = shrunk(float(value), node.l1) / (max(weight, node.min_weight) + node.l2)
    return clipped(step, node.lower, node.upper)


@inline
def bound_children(
    params: SplitParams,
    feature: int,
    left: Record,
    right: Record,
    left_total: np.ndarray,
    right_total: np.ndarray,
) -> None:
    """Tighten the bounds of two new nodes, which so far have those of their parent."""
    direction = direction_of(params.constraints, feature)
    if direction == 0:
        return
    # With a weight for each of two classes, the second class's weight is at index VALUE.
    left_weight = left_total[WEIGHT] + params.stats.by_class * left_total[VALUE]
    right_weight = right_total[WEIGHT] + params.stats.by_class * right_total[VALUE]
    left_step = step_of(left, left_weight, left_total[VALUE])
    middle = 0.5 * (left_step + step_of(right, right_weight, right_total[VALUE]))
    if direction > 0:
        left.upper = middle
        right.lower = middle
    else:
        left.lower = middle
        right.upper = middle


@inline
def keeps_order(node: NodeStats, direction: int, left_weight: int, left_value: int) -> bool:
    """Whether a tree may make a cut. As in scikit-learn, both means must be within the bounds."""
    if direction == 0:
        return True
    left = float(left_value) / float(left_weight)
    right = float(node.value - left_value) / float(node.weight - left_weight)
    is_inside = (min(left, right) >= node.lower) & (max(left, right) <= node.upper)
    return is_inside & ((right - left) * direction >= 0)


@routine
def mark_allowed(
    constraints: Constraints, root_key: int, path: np.ndarray, allowed: np.ndarray
) -> None:
    """Fill a node's mask of features. ``path`` has the feature of each split above the node."""
    n_distinct = 0
    for i in range(len(path)):
        n_distinct += not _contains(path[:i], path[i])
    is_full = 0 < constraints.max_path_features <= n_distinct
    n_drawn = constraints.n_tree_features
    for feature in range(len(allowed)):
        is_allowed = n_drawn == 0 or permute(root_key, feature, len(allowed)) < n_drawn
        is_allowed &= not is_full or _contains(path, feature)
        if len(constraints.groups):
            is_allowed &= _share_a_group(constraints.groups, path, feature)
        allowed[feature] = is_allowed


@inline
def _contains(path: np.ndarray, feature: int) -> bool:
    found = False
    for other in path:
        found |= other == feature
    return found


@inline
def _share_a_group(groups: np.ndarray, path: np.ndarray, feature: int) -> bool:
    shared = uint64(0)
    for word in range(groups.shape[1]):
        bits = groups[feature, word]
        for other in path:
            bits &= groups[other, word]
        shared |= bits
    return shared != 0
