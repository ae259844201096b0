"""What a split on each feature would gain at the root of a tree."""

from collections.abc import Iterator, Mapping
from html import escape
from types import MappingProxyType
from typing import Any

import numpy as np

from gputree.data.labels.record import Labels
from gputree.data.statistics import class_statistics, target_statistics
from gputree.data.tables.kinds import open_table
from gputree.data.training_data import BinningOptions, TrainingData, bin_data
from gputree.estimators._trees.one_tree import warn_of_identifiers
from gputree.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
from gputree.export._thresholds import ShownTime, shortest
from gputree.export.text import printable
from gputree.growth.multiway.histograms import HistogramReader
from gputree.growth.multiway.impurity import DISTANCE, SQUARE, WHOLE
from gputree.growth.multiway.search import MultiwaySearch
from gputree.kernels import costs, devices
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import MAX_BINS, WEIGHT, BinnedData, TreeInputs, make_scale
from gputree.kernels.numba.interrupts import interruptible
from gputree.kernels.rules.arithmetic import between
from gputree.model.schema import Time, as_markers

Row = dict[str, float | None]

_MOST_NUMBERED_CLASSES = 20


class SplitGains(Mapping[str, Row]):
    """A row of measures for each feature, by name. It prints as a table."""

    _times: Mapping[str, Time] = MappingProxyType({})  # the features of dates or durations

    def __init__(self, rows: dict[str, Row], times: Mapping[str, Time] | None = None) -> None:
        self._rows = rows
        if times:
            self._times = times

    def __getitem__(self, feature: str) -> Row:
        return self._rows[feature]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def to_dict(self) -> dict[str, Row]:
        """Each feature's row. ``pandas.DataFrame(gains.to_dict()).T`` makes a frame of them."""
        return {feature: dict(row) for feature, row in self.items()}

    def _cells(self) -> list[list[str]]:
        lines = [["feature", *next(iter(self.values()))]]
        for feature, row in self.items():
            *measures, threshold = row.values()
            shown = [f"{x:.6f}" if not x or 1e-4 <= x < 1e12 else f"{x:.6g}" for x in measures]
            if threshold is not None:
                time = self._times.get(feature)
                threshold = ShownTime(threshold, time) if time else shortest(threshold)
            lines.append([printable(feature), *shown, "" if threshold is None else repr(threshold)])
        return lines

    def __repr__(self) -> str:
        lines = self._cells()
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        return "\n".join(
            "  ".join([name.ljust(first), *map(str.rjust, stats, widths)]).rstrip()
            for name, *stats in lines
        )

    def _repr_html_(self) -> str:
        rows = (
            "".join(f"<t{kind}>{escape(cell)}</t{kind}>" for cell in line)
            for kind, line in zip("h" + "d" * len(self), self._cells(), strict=True)
        )
        return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"


@interruptible()
def split_gains(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    task: str | None = None,
    categorical_features: Any = "from_dtype",
    missing_values: Any = None,
    device: str = "auto",
) -> SplitGains:
    """Measure one split on each feature: a branch for each category, or the cut of best gain.

    Missing values are a category of their own, or take the better side of a cut.

    Parameters
    ----------
    X, y, sample_weight, categorical_features, missing_values, device
        As for ``DecisionTreeClassifier`` and its ``fit``.
    task : {"classification", "regression"}, optional
        By default floats are a numeric target, and so are integers that seldom repeat or that
        have over 20 values.

    Returns
    -------
    SplitGains
        For classes: ``gain`` and ``split_information`` in bits, ``gain_ratio`` and
        ``gini_decrease``. For numbers: ``sse_reduction``, the fall in the weighted sum of squared
        errors, and ``sdr``. Both have ``threshold``, which is None where there is no cut.

    Examples
    --------
    >>> from gputree import split_gains
    >>> split_gains([[1, "a"], [2, "b"], [4, "b"], [5, "b"]], ["no", "no", "yes", "yes"])
    feature        gain  split_information  gain_ratio  gini_decrease  threshold
    feature_0  1.000000           1.000000    1.000000       0.500000        3.0
    feature_1  0.311278           0.811278    0.383689       0.166667
    """
    if task not in (None, "classification", "regression"):
        raise ValueError(f"task={task!r} is unknown. Use 'classification' or 'regression'.")
    table = open_table(X, markers=as_markers(missing_values))
    work = costs.training(table, table.n_rows * table.n_columns)
    backend = devices.for_training(device, None, work, table.gpu)
    options = BinningOptions(MAX_BINS, categorical_features)
    data = bin_data(table, Labels(y, sample_weight), backend, options)
    warn_of_identifiers(data, "or compare by gain_ratio, which discounts many branches")
    if data.n_outputs > 1:
        raise ValueError("split_gains does not take several outputs. Pass one column of y.")
    numeric = task == "regression" if task else _is_numeric(data.all_y)
    with backend.current():
        rows = _measure_features(backend, data, numeric)
        by_name = {data.schema.name(j): row for j, row in enumerate(rows)}
    return SplitGains(by_name, {data.schema.name(j): time for j, time in table.times.items()})


def _is_numeric(y: np.ndarray) -> bool:
    if y.dtype.kind not in "iu":
        return y.dtype.kind == "f"
    return len(np.unique(y)) > max(2, min(len(y) // 2, _MOST_NUMBERED_CLASSES))


def _measure_features(backend: Backend, data: TrainingData, numeric: bool) -> Iterator[Row]:
    tree: Any = DecisionTreeRegressor() if numeric else DecisionTreeClassifier(criterion="entropy")
    tree.set_params(categorical_split="multiway")
    params = tree._member_params(data, 1, shuffle_features=False)
    targets = data.targets_on(backend) if numeric else None
    if numeric:
        statistics = target_statistics(backend, targets, data.weights, data.n_rows)
    else:
        labels = data.class_indices_on(backend)
        statistics = class_statistics(backend, labels, data.weights, data.n_rows, False)
    bins = data.bins(backend)
    for j in range(data.schema.n_features):
        features = np.array([[j]], np.int32)
        inputs = TreeInputs(bins, params.split_params, statistics.pairs, None, features, targets)
        builder = backend.tree_builder(inputs)
        builder.start(np.zeros(1, np.uint64), make_scale(1.0), params.limits)
        root = builder.table.nodes[:1]
        [(_, histograms, [half_range])] = HistogramReader(backend, inputs, builder).read(root)
        search = MultiwaySearch(backend, inputs, builder, params, 1.0)
        found = search.evaluate(histograms, root["key"].copy())
        parts = np.zeros((histograms.branches.max() + 1, histograms.stats.shape[1]), np.int64)
        np.add.at(parts, histograms.branches, histograms.stats)
        gain = max(float(found.gains[0, 0]), 0.0)
        bits = float(found.bits[0, 0])
        if numeric:
            weight = float(parts[:, WEIGHT].sum()) * statistics.weight_unit
            reduction = gain * half_range * half_range * weight
            row = {"sse_reduction": reduction, "sdr": _sdr(parts) * half_range}
        else:
            row = {"gain": gain, "split_information": bits, "gain_ratio": bits and gain / bits}
            row["gini_decrease"] = _gini_decrease(parts[:, 1:])
        cut = _threshold(bins, j, histograms.bins, histograms.branches)
        yield {**{name: float(value) for name, value in row.items()}, "threshold": cut}


def _gini_decrease(counts: np.ndarray) -> float:
    weights = counts.sum(1)
    changes = counts / weights[:, None] - counts.sum(0) / weights.sum()
    return weights / weights.sum() @ (changes**2).sum(1)


def _sdr(parts: np.ndarray) -> float:
    stats = np.vstack([parts.sum(0), parts])
    shares = stats[:, WEIGHT] / stats[0, WEIGHT]
    spreads = shares * (stats[:, SQUARE] / WHOLE) - (stats[:, DISTANCE] / WHOLE) ** 2
    deviations = np.sqrt(np.maximum(spreads, 0.0))
    return max(deviations[0] - deviations[1:].sum(), 0.0)


def _threshold(
    bins: BinnedData, j: int, occupied: np.ndarray, branches: np.ndarray
) -> float | None:
    if bins.categorical[j] or not branches.any():
        return None
    low, high = occupied[branches.argmax() - 1], occupied[branches.argmax()]
    if high == bins.n_bins[j]:
        return np.inf  # The split separates the missing values from all others.
    bounds = bins.bin_upper_bounds[j]
    return float(between.py_func(bounds[low], bounds[high]) if bins.lossless[j] else bounds[low])
