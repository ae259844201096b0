"""The parameters of a CART tree, which single trees and forests share."""

import math
from numbers import Integral
from typing import Any

from gputree.criteria import criterion_names
from gputree.data.training_data import TrainingData
from gputree.estimators._core.many_categories import CategoryParameters
from gputree.estimators._core.parameters import (
    integers,
    not_negative,
    one_of,
    parameter,
    parameters,
    reals,
    shares,
)
from gputree.kernels.layouts import SplitParams

UNLIMITED_DEPTH = 2**31 - 1
CLASS_CRITERIA = criterion_names(for_classes=True, binary=True)
NUMBER_CRITERIA = criterion_names(for_classes=False, binary=True)


@parameters
class CartParameters(CategoryParameters):
    criterion: str = parameter(one_of(*CLASS_CRITERIA), default="gini")
    max_depth: int | None = parameter(integers(1), default=None)
    min_samples_split: float = parameter(integers(2), shares("right"), default=2)
    min_samples_leaf: float = parameter(integers(1), shares("neither"), default=1)
    min_weight_fraction_leaf: float = parameter(reals(0.0, 0.5, "both"), default=0.0)
    max_features: float | str | None = parameter(
        integers(1), shares("right"), one_of("sqrt", "log2", "third"), default=None
    )
    max_leaf_nodes: int | None = parameter(integers(2), default=None)
    min_impurity_decrease: float = parameter(not_negative(), default=0.0)
    ccp_alpha: float = parameter(not_negative(), default=0.0)
    monotonic_cst: Any = parameter("array-like", dict, default=None)


def resolve_max_features(wanted: float | str | None, n_features: int) -> int:
    """How many features ``max_features`` draws at a node."""
    n = n_features
    if isinstance(wanted, str):
        return max(1, {"sqrt": math.isqrt(n), "log2": n.bit_length() - 1, "third": n // 3}[wanted])
    if isinstance(wanted, Integral):
        return min(int(wanted), n)
    return n if wanted is None else max(1, int(wanted * n))


def resolve_rows(limit: float, data: TrainingData) -> int:
    """A number of rows, from a count or from a share of the table."""
    return int(limit) if isinstance(limit, Integral) else math.ceil(limit * data.n_rows)


def binding_leaf_limit(max_leaf_nodes: int | None, params: SplitParams, n_rows: int) -> int:
    """The leaf limit, or 0 if no tree can have that many leaves, to avoid best-first growth."""
    most = min(n_rows, 1 << min(params.max_depth, 32))
    return int(max_leaf_nodes) if max_leaf_nodes and max_leaf_nodes < most else 0
