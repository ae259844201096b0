"""What ``describe()`` returns."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from gputree.export._inputs import labels_by_output
from gputree.export.text import printable
from gputree.model.model import Model
from gputree.model.schema import marker_texts
from gputree.model.tree import Tree

_LISTED = 8


@dataclass(frozen=True, repr=False)
class Summary:
    """Facts about a fitted model. It prints as text, and shows as a table in a notebook."""

    title: str
    facts: dict[str, str]

    def __repr__(self) -> str:
        width = max(map(len, self.facts))
        lines = (f"  {name:<{width}}  {fact}" for name, fact in self.facts.items())
        return "\n".join([self.title, *lines])

    def _repr_html_(self) -> str:
        row = '<tr><th style="text-align:left">{}</th><td style="text-align:left">{}</td></tr>'
        rows = "".join(row.format(escape(name), escape(fact)) for name, fact in self.facts.items())
        return f"<table><caption>{escape(self.title)}</caption>{rows}</table>"


def _some(items: list[Any]) -> str:
    more = f", and {len(items) - _LISTED:,} more" if len(items) > _LISTED else ""
    return ", ".join(printable(item) for item in items[:_LISTED]) + more


def summarise(estimator: Any, model: Model) -> Summary:
    schema = model.schema
    n = len(model)
    facts = {}
    if model.n_outputs > 1:
        facts["Outputs"] = f"{model.n_outputs:,}"
    for k, labels in enumerate(labels_by_output(model)[:_LISTED]):
        facts["Classes" if model.n_outputs == 1 else f"Classes of output {k}"] = _some(labels)
    facts["Features"] = f"{schema.n_features:,}"
    if schema.categories:
        facts["Categorical"] = _some([schema.name(j) for j in schema.categories])
    if schema.missing_values:
        facts["Missing values"] = _some(list(marker_texts(schema.missing_values)))
    depths = [Tree(model.take(t, t + 1)).max_depth for t in range(n)]
    facts["Trees"] = f"{n:,}"
    n_leaves = len(model.trees.leaf_rows)
    facts["Leaves"] = f"{n_leaves:,}" + (f", {n_leaves / n:,.0f} a tree" if n > 1 else "")
    facts["Depth"] = f"{min(depths)} to {max(depths)}" if len(set(depths)) > 1 else f"{depths[0]}"
    if (shares := estimator.feature_importances_).any():
        order = [j for j in np.argsort(-shares, kind="stable")[:5] if shares[j] > 0]
        facts["Most important"] = _some([f"{schema.name(j)} {shares[j]:.1%}" for j in order])
    if hasattr(estimator, "oob_score_"):
        facts["Out-of-bag score"] = f"{estimator.oob_score_:.4f}"
    if len(getattr(estimator, "validation_score_", ())):
        score = estimator._history.since(estimator.n_iter_)[0]  # Later rounds may have been cut.
        if estimator._history.metrics[0] == "loss":
            facts["Validation loss"] = f"{-score:.4g}"  # Its history holds the loss negated.
        else:
            facts["Validation score"] = f"{score:.4g}"
    arrays = *model.trees, *getattr(estimator, "_leaf_targets", ())
    facts["Size"] = f"{sum(array.nbytes for array in arrays):,} bytes"
    facts["Trained on"] = printable(estimator.device_)
    facts["Fingerprint"] = estimator.fingerprint_
    return Summary(type(estimator).__name__, facts)
