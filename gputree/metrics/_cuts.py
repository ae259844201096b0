"""Yields, efficiency, purity and significance at every cut on a score."""

from dataclasses import dataclass, field
from math import nan
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gputree.data.cautions import warn
from gputree.metrics._checks import (
    Floats,
    check_choice,
    check_one_score,
    check_total,
    quotient,
    signal_label,
    weighted_rows,
)
from gputree.metrics._thresholds import midpoints, short_text

Goal = Literal["efficiency", "rejection", "purity", "significance", "purity_significance", "ams"]
MIN_BACKGROUND = 10.0  # effective rows, which measure B to about 30%
AMS_REGULARIZATION = 10.0  # as in the Higgs Machine Learning Challenge

_DETAILS = ("s", "s_error", "b", "b_error", "effective_background", "ams", "ams_error")


class _Figures(NamedTuple):
    threshold: float
    efficiency: float
    rejection: float
    purity: float
    significance: float


class Cut(_Figures):
    """One cut of a `CutScan`, which explains its figures. It unpacks into the first five.

    Attributes
    ----------
    threshold, efficiency, rejection, purity, significance : float
    s, s_error, b, b_error, effective_background, ams, ams_error : float
    threshold_text : str
        The threshold in few digits, but enough to select the same rows when it is typed back.

    Examples
    --------
    >>> cut = cut_scan([0, 1], [0.99991234, 0.99995678], min_background=0).best()
    >>> cut.threshold_text, cut.s, cut.b
    ('0.99993', 1.0, 0.0)
    """

    s = s_error = b = b_error = effective_background = ams = ams_error = nan
    threshold_text = ""

    def _with(self, **details: Any) -> Self:
        vars(self).update(details)
        return self

    def __repr__(self) -> str:
        figures = {name: getattr(self, name) for name in (*self._fields[1:], *_DETAILS)}
        shown = ", ".join(f"{name}={value:.4g}" for name, value in figures.items())
        return f"Cut(threshold={self.threshold_text or self.threshold}, {shown})"


@dataclass(frozen=True, eq=False)
class CutScan:
    """What each cut keeps, by rising threshold. S and B are the weights that pass.

    With negative weights, shares may leave the range from 0 to 1, and a figure is NaN where the
    sums that define it are negative.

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
    s, b : ndarray
        S and B.
    s_error, b_error : ndarray
        Their statistical errors: the root of the sum of the squared weights that pass.
    min_background, ams_regularization : float
        As given to `cut_scan`.

    Examples
    --------
    >>> scan = cut_scan([0, 0, 1], [1, 2, 3], [3, 4, 1])
    >>> scan.b, scan.b_error
    (array([7., 4., 0.]), array([5., 4., 0.]))
    """

    threshold: Floats
    efficiency: Floats
    rejection: Floats
    purity: Floats
    significance: Floats
    signal: Any
    passing: Literal["above", "below"]
    s: Floats = field(default_factory=lambda: np.empty(0))
    s_error: Floats = field(default_factory=lambda: np.empty(0))
    b: Floats = field(default_factory=lambda: np.empty(0))
    b_error: Floats = field(default_factory=lambda: np.empty(0))
    min_background: float | None = None
    ams_regularization: float = AMS_REGULARIZATION
    # How far each threshold can move without coming near a score.
    _margin: Floats = field(default_factory=lambda: np.empty(0), repr=False)

    @property
    def purity_significance(self) -> Floats:
        """Purity times significance."""
        return self.purity * self.significance

    @property
    def effective_background(self) -> Floats:
        """(B / its error)^2: the number of equally weighted rows that would measure B as well."""
        ratio = np.divide(self.b, self.b_error, out=np.zeros_like(self.b), where=self.b > 0)
        return ratio**2

    @property
    def ams(self) -> Floats:
        """The Asimov significance, sqrt(2 ((S + R) ln(1 + S / R) - S)).

        R is B plus ``ams_regularization``. Where S is small beside R, it is about S / sqrt(R).
        """
        ratio = self._signal_ratio()
        square = 2 * (self.b + self.ams_regularization) * ((1 + ratio) * np.log1p(ratio) - ratio)
        return np.sqrt(np.maximum(square, 0.0))

    @property
    def ams_error(self) -> Floats:
        """The statistical error of `ams`, propagated from those of S and B."""
        ratio = self._signal_ratio()
        spread = np.hypot(np.log1p(ratio) * self.s_error, (np.log1p(ratio) - ratio) * self.b_error)
        return quotient(spread, self.ams)

    @property
    def is_reliable(self) -> NDArray[np.bool_]:
        """Marks the cuts whose `effective_background` reaches ``min_background``."""
        least = MIN_BACKGROUND if self.min_background is None else self.min_background
        # Ten equal weights may round to an effective count just below ten.
        return (self.effective_background * (1 + 1e-9) >= least) & (self.b >= 0)

    def best(self, goal: Goal = "significance") -> Cut:
        """The reliable cut with the most of `goal`; among equals, the most significant.

        Parameters
        ----------
        goal : str, default="significance"
            "ams", "significance", "purity_significance", "purity", "efficiency" or "rejection".
        """
        check_choice("goal", goal, Goal)
        values = getattr(self, goal)
        candidates = np.flatnonzero(self._eligible() & ~np.isnan(values) & (self.s >= 0))
        if not len(candidates):
            raise ValueError(f"No cut has a defined {goal}: the weights that pass are negative.")
        tied = candidates[values[candidates] == values[candidates].max()]
        return self._cut(int(tied[np.nan_to_num(self.significance[tied]).argmax()]))

    def _eligible(self) -> NDArray[np.bool_]:
        if (reliable := self.is_reliable).any():
            return reliable
        most = f"No cut keeps more than {self.effective_background.max():.3g} effective rows"
        if self.min_background is not None:
            raise ValueError(
                f"{most} of background, and the least allowed is {self.min_background:g}. Lower "
                "that limit, or use more rows."
            )
        warn(
            f"{most} of background, and {MIN_BACKGROUND:g} are needed to believe one. This is the "
            "best of all cuts, and its figures may be far off."
        )
        return self.b >= 0

    def _cut(self, index: int) -> Cut:
        cut = Cut(*(float(getattr(self, name)[index]) for name in Cut._fields))
        details = {name: float(getattr(self, name)[index]) for name in _DETAILS}
        return cut._with(threshold_text=short_text(cut.threshold, self._margin[index]), **details)

    def _signal_ratio(self) -> Floats:
        is_defined = (self.s >= 0) & (self.b >= 0)
        return np.where(is_defined, quotient(self.s, self.b + self.ams_regularization), nan)


def cut_scan(
    y: ArrayLike,
    score: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    signal: Any = None,
    passing: Literal["above", "below"] = "above",
    yields: tuple[float, float] | None = None,
    min_background: float | None = None,
    ams_regularization: float = AMS_REGULARIZATION,
) -> CutScan:
    """Try every cut on a model's score, or on a feature.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
    score : array-like of shape (n_rows,)
        A row whose score is NaN passes no cut.
    sample_weight : array-like of shape (n_rows,), optional
        They may be negative, if the totals of signal and of background are positive.
    signal : label, optional
        All other labels are background. By default the later of two labels in sorted order,
        which is the class of ``predict_proba(X)[:, 1]``.
    passing : {"above", "below"}, default="above"
        Whether ``score > threshold`` passes, or ``score <= threshold``.
    yields : (float, float), optional
        The expected signal and background before any cut. The weights of each are scaled to add
        up to these. Significance grows with the weights, so held-out rows need this.
    min_background : float, optional
        The least effective count of background rows that the best cut must keep: 10 by default,
        and 0 for no limit. If no cut reaches it, `CutScan.best` raises an error, or only warns if
        the limit is the default.
    ams_regularization : float, default=10
        Added to B in the Asimov significance, so that it stays finite where B is small.

    Examples
    --------
    >>> scan = cut_scan([0, 0, 1, 0, 1, 1], [1, 2, 3, 4, 5, 6], min_background=1)
    >>> best = scan.best("significance")
    >>> best.threshold, best.s, best.b, best.significance
    (2.5, 3.0, 1.0, 1.5)
    """
    _check_options(passing, yields, min_background, ams_regularization)
    labels, scores, weights = weighted_rows(y, score, sample_weight)
    check_one_score(scores)
    signal = signal_label(labels, signal)
    is_signal = labels == signal

    cuts = _Cuts(scores, passing)
    signal_yield, background_yield = (None, None) if yields is None else yields
    s, s_error, efficiency = cuts.sums(weights * is_signal, "the signal", signal_yield)
    b, b_error, kept = cuts.sums(weights * ~is_signal, "the background", background_yield)
    return CutScan(
        threshold=cuts.threshold,
        efficiency=efficiency,
        rejection=1 - kept,
        purity=quotient(s, s + b),
        significance=quotient(s, np.sqrt(np.maximum(s + b, 0.0))),
        signal=signal,
        passing=passing,
        s=s,
        s_error=s_error,
        b=b,
        b_error=b_error,
        min_background=min_background,
        ams_regularization=ams_regularization,
        _margin=cuts.margin,
    )


def _check_options(
    passing: str, yields: Any, min_background: float | None, ams_regularization: float
) -> None:
    if passing not in ("above", "below"):
        raise ValueError(f"passing must be 'above' or 'below', not {passing!r}.")
    if yields is not None and (np.shape(yields) != (2,) or not all(0 < n < np.inf for n in yields)):
        raise ValueError(
            f"yields must be two positive numbers, the expected signal and background, not "
            f"{yields}."
        )
    limits = {"min_background": min_background or 0, "ams_regularization": ams_regularization}
    for name, value in limits.items():
        if not 0 <= value < np.inf:
            raise ValueError(f"{name} must be finite and 0 or more, not {value}.")


class _Cuts:
    """The thresholds that select different rows, and sums over the rows that pass each."""

    def __init__(self, scores: Floats, passing: str) -> None:
        self._is_known = ~np.isnan(scores)
        self._step = -1 if passing == "above" else 1
        values, self._group = np.unique(scores[self._is_known], return_inverse=True)
        # No threshold lets a score of minus infinity pass as "above" it.
        self._first = int(passing == "above" and len(values) > 0 and values[0] == -np.inf)
        if len(values) == self._first:
            raise ValueError("No row can pass a cut: every score is NaN or minus infinity.")
        middle = midpoints(values)
        with np.errstate(invalid="ignore", over="ignore"):
            margin = np.minimum(middle - values[:-1], values[1:] - middle) / 2
        place = 0 if passing == "above" else len(middle)
        self.threshold = np.insert(middle, place, self._step * np.inf)[self._first :]
        self.margin = np.insert(margin, place, 0.0)[self._first :]

    def sums(
        self, weights: Floats, whose: str, expected: float | None
    ) -> tuple[Floats, Floats, Floats]:
        """The weight that passes, its error, and its share of the total."""
        passed, total = self._accumulate(weights)
        check_total(total, whose)
        largest = np.abs(weights).max()  # Tiny or huge weights cannot be squared as they are.
        error = largest * np.sqrt(self._accumulate((weights / largest) ** 2)[0])
        scale = 1.0 if expected is None else expected / total
        return scale * passed, scale * error, passed / total

    def _accumulate(self, weights: Floats) -> tuple[Floats, float]:
        # Summed from the tight end, so that a light tail is not the difference of heavy sums.
        kept = np.bincount(self._group, weights[self._is_known])[:: self._step].cumsum()
        return kept[:: self._step][self._first :], float(kept[-1] + weights[~self._is_known].sum())
