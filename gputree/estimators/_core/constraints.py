"""From ``monotonic_cst`` and ``interaction_cst`` to the arrays that the kernels take."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gputree.kernels.layouts import Constraints
from gputree.model.schema import Schema, column_position

_PATH_FEATURES = {"no_interactions": 1, "pairwise": 2}


def make_constraints(
    schema: Schema, n_classes: int, monotonic_cst: Any, interaction_cst: Any = None
) -> Constraints:
    constraints = Constraints()
    if monotonic_cst is not None and (directions := _directions(monotonic_cst, schema)).any():
        if n_classes > 2:
            raise ValueError(
                f"monotonic_cst has no meaning for the {n_classes} classes of y, because their "
                "probabilities cannot all rise. Use it with two classes or a numeric target."
            )
        constraints = constraints._replace(limits_values=True, monotonic=directions)
    if interaction_cst is None:
        return constraints
    if isinstance(interaction_cst, str):
        return constraints._replace(max_path_features=_PATH_FEATURES[interaction_cst])
    return constraints._replace(groups=_groups(interaction_cst, schema))


def _position(column: Any, schema: Schema, parameter: str) -> int:
    return column_position(column, schema.names, schema.n_features, parameter)


def _directions(monotonic_cst: Any, schema: Schema) -> np.ndarray:
    if isinstance(monotonic_cst, Mapping):
        given = {_position(key, schema, "monotonic_cst"): v for key, v in monotonic_cst.items()}
    elif len(monotonic_cst) == schema.n_features:
        given = dict(enumerate(monotonic_cst))
    else:
        raise ValueError(
            f"monotonic_cst has {len(monotonic_cst)} values, but X has {schema.n_features} "
            "columns. Give one for each, or a dict from column names to values."
        )
    directions = np.zeros(schema.n_features, np.int8)
    for feature, direction in given.items():
        name = schema.name(feature)
        if not np.isscalar(direction) or direction not in (-1, 0, 1):
            raise ValueError(
                f"monotonic_cst is {direction!r} for column {name!r}. Use 1 for rising, -1 for "
                "falling, or 0."
            )
        if direction and feature in schema.categories:
            raise ValueError(
                f"monotonic_cst limits column {name!r}, which is categorical. Set its value to 0, "
                "or convert the column to numbers."
            )
        directions[feature] = direction
    return directions


def _groups(interaction_cst: Any, schema: Schema) -> np.ndarray:
    """As in scikit-learn, the features that no group names form one more group."""
    groups = list(interaction_cst)
    is_member = np.zeros((schema.n_features, 64 * (len(groups) // 64 + 1)), np.bool_)
    for g, group in enumerate(groups):
        if isinstance(group, str) or not isinstance(group, Iterable):
            raise ValueError(
                f"interaction_cst holds {group!r}. Give a list of groups of columns, such as "
                "[[0, 1], [2, 3]], or 'pairwise' or 'no_interactions'."
            )
        is_member[[_position(column, schema, "interaction_cst") for column in group], g] = True
    is_member[:, len(groups)] = ~is_member.any(axis=1)
    return np.packbits(is_member, axis=1).view(np.uint64)
