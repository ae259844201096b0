"""Efficiency, rejection, purity and significance at every cut on a score."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gputree.metrics._checks import weighted_rows

Goal = Literal["efficiency", "rejection", "purity", "significance", "purity_significance"]


class Cut(NamedTuple):
    """One cut of a `CutScan`."""

    threshold: float
    efficiency: float
    rejection: float
    purity: float
    significance: float


@dataclass(frozen=True, eq=False)
class CutScan:
    """What each cut keeps, by rising threshold. S and B are the weights that pass.

    Attributes
    ----------
    threshold : ndarray
        Midway between neighbouring scores, and an infinite one that every score passes.
    efficiency : ndarray
        The share of signal kept.
    rejection : ndarray
        The share of background removed.
    purity : ndarray
        S / (S + B).
    significance : ndarray
        S / sqrt(S + B).
    signal : object
        The label that counted as signal.
    passing : {"above", "below"}
    """

    threshold: NDArray[np.float64]
    efficiency: NDArray[np.float64]
    rejection: NDArray[np.float64]
    purity: NDArray[np.float64]
    significance: NDArray[np.float64]
    signal: Any
    passing: Literal["above", "below"]

    @property
    def purity_significance(self) -> NDArray[np.float64]:
        """Purity times significance."""
        return self.purity * self.significance

    def best(self, goal: Goal = "significance") -> Cut:
        """The cut with the most of `goal`, an array's name; among equals, the most significant."""
        if goal not in get_args(Goal):
            raise ValueError(f"goal must be one of {get_args(Goal)}, not {goal!r}.")
        values = getattr(self, goal)
        tied = np.flatnonzero(values == values.max())
        index = tied[self.significance[tied].argmax()]
        return Cut(*(float(getattr(self, field)[index]) for field in Cut._fields))


def cut_scan(
    y: ArrayLike,
    score: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    signal: Any = None,
    passing: Literal["above", "below"] = "above",
) -> CutScan:
    """Try every cut on a model's score, or on a feature.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
    score : array-like of shape (n_rows,)
        A row whose score is NaN passes no cut.
    sample_weight : array-like of shape (n_rows,), optional
        Significance grows with the weights, so they should add up to the expected counts.
    signal : label, optional
        All other labels are background. By default the later of two labels in sorted order,
        which is the class of ``predict_proba(X)[:, 1]``.
    passing : {"above", "below"}, default="above"
        Whether ``score > threshold`` passes, or ``score <= threshold``.

    Examples
    --------
    >>> scan = cut_scan([0, 0, 1, 0, 1, 1], [1, 2, 3, 4, 5, 6])
    >>> scan.best("significance")
    Cut(threshold=2.5, efficiency=1.0, rejection=0.6666666666666667, purity=0.75, significance=1.5)
    >>> scan.best("purity").threshold
    4.5
    """
    if passing not in ("above", "below"):
        raise ValueError(f"passing must be 'above' or 'below', not {passing!r}.")
    labels, scores, weights = weighted_rows(y, score, sample_weight)
    if scores.ndim != 1:
        raise ValueError("score must have one value per row, such as predict_proba(X)[:, 1].")
    signal = _signal_label(np.unique(labels).tolist(), signal)
    is_signal = labels == signal

    threshold, (s, all_s), (b, all_b) = _passing_weights(
        scores, weights * is_signal, weights * ~is_signal, passing
    )
    return CutScan(
        threshold, s / all_s, 1 - b / all_b, s / (s + b), s / np.sqrt(s + b), signal, passing
    )


def _signal_label(classes: list[Any], signal: Any) -> Any:
    if len(classes) < 2:
        raise ValueError(f"A cut needs signal and background, but y holds only {classes[0]!r}.")
    if signal is None and len(classes) == 2:
        return classes[1]
    if signal not in classes:
        raise ValueError(f"Pass one of y's labels as signal, not {signal!r}: {classes[:20]}.")
    return signal


def midpoints(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Between each two of some rising values: at least the lower, and below the higher."""
    low, high = values[:-1], values[1:]
    with np.errstate(invalid="ignore"):
        middle = low / 2 + high / 2
    return np.where((low <= middle) & (middle < high), middle, low)


_Passing = tuple[NDArray[np.float64], float]


def _passing_weights(
    scores: NDArray[np.float64],
    signal: NDArray[np.float64],
    background: NDArray[np.float64],
    passing: str,
) -> tuple[NDArray[np.float64], _Passing, _Passing]:
    """The thresholds; then, for each of the two classes, the weight that passes and the total."""
    known = ~np.isnan(scores)
    values, group = np.unique(scores[known], return_inverse=True)
    middle = midpoints(values)
    threshold = np.r_[-np.inf, middle] if passing == "above" else np.r_[middle, np.inf]
    # No threshold lets a score of minus infinity pass as "above" it.
    first = int(passing == "above" and len(values) > 0 and values[0] == -np.inf)
    if len(values) == first:
        raise ValueError("No row can pass a cut: every score is NaN or minus infinity.")

    def accumulate(weights: NDArray[np.float64]) -> _Passing:
        # Summed from the tight end, so that a light tail is not the difference of heavy sums.
        step = -1 if passing == "above" else 1
        kept = np.bincount(group, weights[known])[::step].cumsum()
        return kept[::step][first:], float(kept[-1] + weights[~known].sum())

    return threshold[first:], accumulate(signal), accumulate(background)
