"""Compare a model's scores on its training rows with those on unseen rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import kstwo

from gputree.kernels.devices import to_host
from gputree.metrics._checks import weighted_rows

_Floats = NDArray[np.float64]


class ScoreComparison(NamedTuple):
    """One class's scores in training and in testing.

    Attributes
    ----------
    train_mean, test_mean : float
    distance : float
        Kolmogorov and Smirnov's: the widest gap between the two cumulative distributions.
    p_value : float
        The chance of so wide a gap without overtraining. It is approximate: weighted rows count
        by their effective number, and tied scores make it too large.
    """

    train_mean: float
    test_mean: float
    distance: float
    p_value: float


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

    A small p-value says that scores on training rows flatter the model. It does not say that a
    simpler model would do better: a deep forest always fails this check.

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


def _compare(a: _Floats, a_weights: _Floats, b: _Floats, b_weights: _Floats) -> ScoreComparison:
    # SciPy's two-sample test takes no weights.
    a_shares = a_weights / a_weights.sum()
    b_shares = b_weights / b_weights.sum()
    _, group = np.unique(np.r_[a, b], return_inverse=True)
    gaps = np.bincount(group, np.r_[a_shares, -b_shares]).cumsum()
    distance = min(float(np.abs(gaps).max()), 1.0)
    # Shares that square-sum to 1/n are worth n equal rows (Kish); two samples, 1 / (1/n + 1/m).
    rows = 1 / float(a_shares @ a_shares + b_shares @ b_shares)
    p_value = float(kstwo.sf(distance, max(1, round(rows))))
    return ScoreComparison(float(a @ a_shares), float(b @ b_shares), distance, p_value)
