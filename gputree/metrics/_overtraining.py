"""Compare a model's scores on its training rows with those on unseen rows."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betainc
from scipy.stats import kstwo

from gputree.kernels.devices import to_host
from gputree.metrics._checks import Floats, weighted_rows

_FEWEST_IN_A_TAIL = 10  # effective rows, of both samples together


class Tail(NamedTuple):
    """The shares of one class's training rows and test rows that a cut on the score passes.

    Attributes
    ----------
    threshold : float
    passing : {"above", "below"}
        Whether ``score >= threshold`` passes, or ``score <= threshold``.
    train_share, test_share : float
    p_value : float
        The chance of so great a difference in any of the tails that were tried.
    """

    threshold: float
    passing: Literal["above", "below"]
    train_share: float
    test_share: float
    p_value: float


class _Figures(NamedTuple):
    train_mean: float
    test_mean: float
    distance: float
    p_value: float


class ScoreComparison(_Figures):
    """One class's scores in training and in testing. It unpacks into the first four figures.

    Attributes
    ----------
    train_mean, test_mean : float
    distance : float
        Kolmogorov and Smirnov's: the widest gap between the two cumulative distributions.
    p_value : float
        The chance of so wide a gap without overtraining. This test overlooks the tails, where cuts
        are made, and raises false alarms if the weights depend on the score.
    tail : Tail or None
        The tail in which the samples differ most surely; None if there are too few rows.
    overall_p_value : float
        The one to judge by: that of ``tail`` or, without one, ``p_value``. Both are approximate,
        since weighted rows count by their effective number.
    """

    tail: Tail | None = None

    @property
    def overall_p_value(self) -> float:
        return self.p_value if self.tail is None else self.tail.p_value

    def __repr__(self) -> str:
        names = (*self._fields, "tail", "overall_p_value")
        return f"ScoreComparison({', '.join(f'{name}={getattr(self, name)}' for name in names)})"


def overtraining_check(
    y_train: ArrayLike,
    score_train: ArrayLike,
    y_test: ArrayLike,
    score_test: ArrayLike,
    *,
    weight_train: ArrayLike | None = None,
    weight_test: ArrayLike | None = None,
) -> dict[Any, ScoreComparison]:
    """Test, for each class, whether training rows score differently from unseen ones.

    A small ``overall_p_value`` says that scores on training rows flatter the model. It does not say
    that a simpler model would do better: a deep forest always fails this check.

    Parameters
    ----------
    y_train, y_test : array-like of shape (n_rows,)
    score_train, score_test : array-like of shape (n_rows,) or (n_rows, n_classes)
        One score per row, or the output of ``predict_proba``, of which each class is judged on
        its own column.
    weight_train, weight_test : array-like of shape (n_rows,), optional
        They may be negative.

    Returns
    -------
    dict
        A `ScoreComparison` for each label whose total weight is positive in both sets.

    Examples
    --------
    >>> check = overtraining_check([0, 0, 1, 1], [0, 0, 1, 1], [0, 0, 1, 1], [0, 0.5, 0.5, 0.5])
    >>> check[0].distance, check[1].distance
    (0.5, 1.0)
    """
    train_y, train_scores, train_weights = weighted_rows(y_train, score_train, weight_train)
    test_y, test_scores, test_weights = weighted_rows(y_test, score_test, weight_test)
    classes = np.unique(np.asarray(to_host(y_train))).tolist()
    shapes = {train_scores.shape[1:], test_scores.shape[1:]}
    if shapes not in ({()}, {(len(classes),)}):
        raise ValueError(
            f"Both scores need one value per row, or a column for each of the {len(classes)} "
            f"training classes, not the shapes {np.shape(score_train)} and {np.shape(score_test)}."
        )
    if np.isnan(train_scores).any() or np.isnan(test_scores).any():
        raise ValueError("The scores hold NaN. Leave such rows out.")

    result = {}
    for i, label in enumerate(classes):
        train = train_y == label
        test = test_y == label
        column = (i,) if train_scores.ndim == 2 else ()
        if train_weights[train].sum() > 0 and test_weights[test].sum() > 0:
            result[label] = _compare(
                train_scores[train, *column],
                train_weights[train],
                test_scores[test, *column],
                test_weights[test],
            )
    if not result:
        raise ValueError("y_train and y_test have no label in common.")
    return result


def _compare(a: Floats, a_weights: Floats, b: Floats, b_weights: Floats) -> ScoreComparison:
    # SciPy's two-sample test takes no weights.
    a_shares = a_weights / a_weights.sum()
    b_shares = b_weights / b_weights.sum()
    scores, group = np.unique(np.r_[a, b], return_inverse=True)
    gaps = np.bincount(group, np.r_[a_shares, -b_shares]).cumsum()
    distance = min(float(np.abs(gaps).max()), 1.0)
    # Shares that square-sum to 1/n are worth n equal rows (Kish); two samples, 1 / (1/n + 1/m).
    rows = 1 / float(a_shares @ a_shares + b_shares @ b_shares)
    p_value = float(kstwo.sf(distance, max(1, round(rows))))
    result = ScoreComparison(float(a @ a_shares), float(b @ b_shares), distance, p_value)
    # Counting rows is right if the two samples' weights follow one law, and counting effective rows
    # if they do not. Each count raises false alarms in the other case, so the milder result holds.
    counts = [(len(a), len(b)), (1 / (a_shares @ a_shares), 1 / (b_shares @ b_shares))]
    found = [_surest(list(_tails(scores, group, a_shares, b_shares, *pair))) for pair in counts]
    result.tail = max(filter(None, found), key=attrgetter("p_value"), default=None)
    return result


def _surest(tails: list[Tail]) -> Tail | None:
    """The tail of the least p-value, with Bonferroni's correction for the others."""
    surest = min(tails, key=attrgetter("p_value"), default=None)
    return surest and surest._replace(p_value=min(1.0, surest.p_value * len(tails)))


def _tails(
    scores: Floats,
    group: NDArray[np.intp],
    a_shares: Floats,
    b_shares: Floats,
    a_rows: float,
    b_rows: float,
) -> Iterator[Tail]:
    """Test the outer half of both samples' rows at each end, then the outer quarter, and so on.

    ``group`` gives the place among the distinct ``scores`` of each row of a, and then of b. The
    tails are chosen without regard to which sample a row is from, so that choice biases no test.
    """
    weights = np.r_[a_rows * a_shares, b_rows * b_shares]
    is_b = np.arange(len(weights)) >= len(a_shares)
    summed = (np.ones_like(weights), weights, weights * is_b, weights**2)
    by_score = np.array([np.bincount(group, values) for values in summed])
    sizes = len(weights) / 2.0 ** np.arange(1, len(weights).bit_length())
    ends: dict[Any, int] = {"above": -1, "below": 1}
    for passing, step in ends.items():
        n_rows, total, of_b, squares = by_score[:, ::step].cumsum(axis=1)
        for i in np.unique(np.searchsorted(n_rows, sizes)):
            if i == len(scores) - 1 or total[i] < np.sqrt(_FEWEST_IN_A_TAIL * squares[i]):
                continue
            # A share is uncertain through the rows in the tail, and through those in its total.
            share = total[i] / total[-1]
            variance = squares[i] * (1 - share) ** 2 + (squares[-1] - squares[i]) * share**2
            draws = total[i] ** 2 / variance
            p_value = _binomial_test(of_b[i] / total[i], draws, b_rows / (a_rows + b_rows))
            shares = float((total[i] - of_b[i]) / a_rows), float(of_b[i] / b_rows)
            yield Tail(float(scores[::step][i]), passing, *shares, p_value)


def _binomial_test(share: float, n: float, chance: float) -> float:
    """Twice the chance of so extreme a share of ``n`` draws, where ``n`` need not be whole."""
    k = n * min(max(share, 0.0), 1.0)
    at_least = betainc(k, n - k + 1, chance) if k > 0 else 1.0
    at_most = betainc(n - k, k + 1, 1 - chance) if k < n else 1.0
    return float(2 * min(at_least, at_most))
