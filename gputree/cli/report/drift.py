"""How far each column has moved from training to the judged rows, in words."""

from typing import NamedTuple

import numpy as np

from gputree import metrics
from gputree.cli._terminal import count, listed
from gputree.cli.report.rows import Study
from gputree.export._captions import shortened
from gputree.export._thresholds import ShownTime
from gputree.metrics._drift import COUNTS_KEY
from gputree.model.schema import Time

_SHIFTS = {"large": 0.25, "moderate": 0.1}  # the least index of each, by custom
_SURE_BELOW = 0.05  # a p-value, for all columns together


class ColumnDrift(NamedTuple):
    """A row of the page's table."""

    feature: str
    psi: float
    p_value: float
    shift: str  # a key of `_SHIFTS`, "small" or "too few rows"
    group: str  # the one that adds most to the index
    train_share: float
    share: float


class DriftTable(NamedTuple):
    features: list[ColumnDrift]  # from the highest index
    verdict: str  # or, if there are no features, the reason

    @property
    def shifted(self) -> list[str]:
        return [own.feature for own in self.features if own.shift in _SHIFTS]


def measure_drift(study: Study) -> DriftTable:
    """Compare with the training rows if they are at hand, or else with the model's counts."""
    model = study.saved.model
    train = None if study.has_folds else study.comparison.train
    if train is None and study.is_training_file:
        return DriftTable(
            [], "These are the rows of training. Report on a later file to see drift."
        )
    if train is None and COUNTS_KEY not in model.metadata_:
        reason = "This model holds no counts of its training rows. To see drift, pass --train FILE."
        return DriftTable([], reason)
    found = metrics.drift(model, study.rows.X, train and train.X)
    if not found:
        return DriftTable([], "The model uses no column.")
    schema = study.saved.schema
    times = {schema.name(j): time for j, time in (schema.times or {}).items()}
    table = DriftTable([_row(own, len(found), times.get(own.feature)) for own in found], "")
    used = f"the {count(len(found), 'column')} that the model uses"
    if table.shifted:
        verdict = f"Of {used}, these have drifted since training: {listed(table.shifted)}."
    elif any(own.shift != "small" for own in table.features):
        verdict = f"There are too few rows to tell drift from chance in some of {used}."
    else:
        verdict = f"There is little or no drift since training in {used}."
    return table._replace(verdict=verdict)


def _row(found: metrics.Drift, n_columns: int, time: Time | None) -> ColumnDrift:
    shift = next((name for name, least in _SHIFTS.items() if found.psi >= least), "small")
    if shift != "small" and found.p_value * n_columns >= _SURE_BELOW:
        shift = "too few rows"
    i = int(np.abs(np.sqrt(found.shares) - np.sqrt(found.train_shares)).argmax())
    shares = float(found.train_shares[i]), float(found.shares[i])
    return ColumnDrift(*found[:3], shift, _group_name(found, i, time), *shares)


def _group_name(found: metrics.Drift, i: int, time: Time | None) -> str:
    def shown(value: float) -> str:
        if time is not None:
            return repr(ShownTime(float(value), time))
        return f"{value:,.1f}".removesuffix(".0") if 1e4 <= abs(value) < 1e15 else f"{value:.5g}"

    if i == len(found.shares) - 1:
        return "missing" if found.categories is None else "missing or new"
    if found.categories is not None:
        return listed([shown(v) if time else shortened(v, 24) for v in found.categories[i]], 3)
    assert found.edges is not None
    bounds = [f"over {shown(edge)}" for edge in found.edges[max(i - 1, 0) : i]]
    bounds += [f"up to {shown(edge)}" for edge in found.edges[i : i + 1]]
    return ", ".join(bounds) or "any value"
