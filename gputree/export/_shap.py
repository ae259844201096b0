"""The dictionary that ``shap.TreeExplainer`` takes."""

from typing import Any

import numpy as np

from gputree.export._additive import Additive, Term, additive_form
from gputree.export._markers import for_nan_only
from gputree.model.model import Link


def to_shap(estimator: Any, *, markers: bool = True) -> dict[str, Any]:
    """A fitted model on numeric columns, for ``shap.TreeExplainer``.

    A row's SHAP values and the expected value add up to its ``predict`` or ``predict_proba``; for
    a boosted classifier, to ``decision_function``; and for a boosted regressor, to its raw scores,
    before any link function and before quantiles are sorted. The model's own ``shap_values`` also
    takes categories.

    Parameters
    ----------
    estimator : a fitted estimator
    markers : bool, default=True
        Whether the trees treat the numbers in ``missing_values`` as missing, which takes extra
        nodes. With False, the rows must have NaN in their place, as ``encode`` gives them.

    Examples
    --------
    >>> from gputree import RandomForestRegressor
    >>> len(to_shap(RandomForestRegressor(3).fit([[1], [2]], [5, 7]))["trees"])
    3
    """
    form = additive_form(estimator, "SHAP")
    if categories := form.model.schema.categories:
        raise ValueError(
            f"Column {form.model.schema.name(min(categories))!r} is categorical, and SHAP's "
            "dictionary has no test for a set of categories. Use model.shap_values(X), which "
            "takes them."
        )
    if len(form.labels) > 1:
        raise ValueError(
            "SHAP's dictionary cannot hold the classes of several outputs. "
            "Use model.shap_values(X)."
        )
    form = for_nan_only(form, "SHAP's dictionary", markers)
    exported = {
        "trees": [_tree(form, term) for term in form.terms()],
        "base_offset": form.initial.copy(),
        "input_dtype": np.float64,
        "internal_dtype": np.float64,
    }
    if form.link == Link.LOGISTIC:
        return exported | {"tree_output": "log_odds", "objective": "binary_crossentropy"}
    averages_classes = bool(form.labels) and form.link == Link.IDENTITY
    return exported | {"tree_output": "probability" if averages_classes else "raw_value"}


def _tree(form: Additive, term: Term) -> dict[str, np.ndarray]:
    tree = term.tree
    values = np.zeros((len(tree.is_leaf), len(form.initial)))
    scores = slice(term.first_score, term.first_score + term.values.shape[1])
    divisor = form.divisor if form.link == Link.IDENTITY else 1
    values[tree.is_leaf, scores] = term.values.toarray() / divisor
    # A boosted tree's weights are hessians or a round's own, not those of the training rows.
    is_boosted = form.stacked or form.link != Link.IDENTITY
    weights = tree.covers() if is_boosted else tree.weights()
    return {
        "children_left": tree.left,
        "children_right": tree.right,
        "children_default": tree.default,
        "features": tree.feature,
        "thresholds": tree.threshold,
        "values": values,
        "node_sample_weight": weights / weights[0],
    }
