"""When a node is a leaf before any search. The grower and the subtree kernels must agree on it."""

import numpy as np

from gputree.kernels.jit import Record, inline
from gputree.kernels.layouts import ROWS, TWO_CLASS_GINI, VALUE, WEIGHT, Rules


@inline
def may_split(rules: Rules, node: Record, total: np.ndarray) -> bool:
    """False at the limits of depth and rows, and for a node of one class."""
    enough = total[ROWS] >= max(rules.min_rows_split, 2 * rules.min_rows_leaf)
    if node.depth >= rules.max_depth or not enough:
        return False
    if rules.criterion == TWO_CLASS_GINI:
        return (total[VALUE] > 0) & (total[VALUE] < total[WEIGHT])
    if rules.criterion > TWO_CLASS_GINI:
        return total[WEIGHT] // 2 >= node.min_weight
    n_classes = 0
    for k in range(1, len(total)):
        n_classes += total[k] > 0
    return n_classes > 1
