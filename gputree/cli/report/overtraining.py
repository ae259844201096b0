"""Whether a classifier's training rows flatter it, and the sentences that say so."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gputree import metrics
from gputree.cli.report.cut import BestCut
from gputree.cli.report.rows import Scored, Study
from gputree.cli.report.words import chance, percent

_OVERTRAINED_BELOW = 0.05  # a p-value, for all classes together
_DOUBTFUL_RATIO = 1.5  # between the shares that a cut passes
_ENOUGH_ROWS = 30  # effective rows of a class, below which the test can find little
_TINY = np.finfo(np.float64).tiny


class Sample(NamedTuple):
    """Rows with their score for the class of interest or, without one, for their own class."""

    y: np.ndarray
    weight: np.ndarray
    probability: np.ndarray
    log_odds: np.ndarray


@dataclass(frozen=True)
class Overtraining:
    train: Sample
    test: Sample
    by_class: dict[Any, metrics.ScoreComparison]
    p_value: float  # for all classes together
    outcome: str  # "found", "undecided" or "not found"
    verdict: str


def check_overtraining(study: Study, cut: BestCut | None, may_drift: bool) -> Overtraining | None:
    """None unless some class has both training rows and unseen rows.

    `may_drift` says that the unseen rows may come from another population.
    """
    if study.trained is None:
        return None
    y, weights = study.trained.rows.y, study.trained.rows.weights_or_ones()
    if weights.sum() <= 0 or not any(weights[y == c].sum() > 0 for c in study.largest_classes()):
        return None
    train = _sample(study, study.trained)
    test = _sample(study, Scored(study.rows, study.outputs.proba))
    arrays = train.y, train.probability, test.y, test.probability
    by_class = metrics.overtraining_check(
        *arrays, weight_train=train.weight, weight_test=test.weight
    )
    # Each class is one more chance of a false alarm.
    p_values = {c: min(1.0, len(by_class) * own.overall_p_value) for c, own in by_class.items()}
    surest = min(p_values, key=p_values.__getitem__)
    p_value = p_values[surest]
    at_cut, cut_differs = ("", False) if cut is None else _at_cut(cut, train, test)

    if p_value < _OVERTRAINED_BELOW:
        outcome = "found"
        cause = "overtraining, drift or both" if may_drift else "overtraining"
        verdict = (
            f"There is {cause}: training rows score differently from unseen ones "
            f"({chance(p_value)}), so judge the model only on unseen rows."
            f"{at_cut or _in_tail(study, surest, by_class[surest].tail)} {_advice(study)}"
        )
    elif cut_differs or min(_fewest_rows(own, by_class) for own in (train, test)) < _ENOUGH_ROWS:
        outcome = "undecided"
        verdict = f"There are too few rows to tell overtraining from chance ({chance(p_value)})."
        verdict += at_cut
    else:
        outcome = "not found"
        verdict = (
            "The test finds no overtraining: in each class, training rows score like unseen ones, "
            f"at the extremes too ({chance(p_value)}).{at_cut}"
        )
    return Overtraining(train, test, by_class, p_value, outcome, verdict)


def _sample(study: Study, scored: Scored) -> Sample:
    rows, proba = scored
    labels = study.saved.classes()
    is_wanted = np.array([label == study.signal for label in labels])
    if study.signal is None:
        is_wanted = np.column_stack([rows.y == label for label in labels])
    own, others = ((proba * mask).sum(axis=1) for mask in (is_wanted, ~is_wanted))
    log_odds = np.log(own.clip(_TINY)) - np.log(others.clip(_TINY))
    return Sample(rows.y, rows.weights_or_ones(), own, log_odds)


def _fewest_rows(sample: Sample, labels: Iterable[Any]) -> float:
    """The effective number of rows in the scarcest of these classes."""
    by_class = (sample.weight[sample.y == label] for label in labels)
    return min(1 / ((weights / weights.sum()) ** 2).sum() for weights in by_class)


def _at_cut(cut: BestCut, train: Sample, test: Sample) -> tuple[str, bool]:
    """A sentence on what the cut passes, and whether the two samples disagree much about that."""

    def passed(sample: Sample, of_signal: bool) -> float:
        weights = sample.weight * ((sample.y == cut.scan.signal) == of_signal)
        kept = weights[sample.probability > cut.cut.threshold].sum()
        return kept / weights.sum() if weights.sum() > 0 else np.nan

    background, signal = ([passed(own, kind) for own in (train, test)] for kind in (False, True))
    sentence = (
        f" The best cut passes {percent(background[0])} of the background in training and "
        f"{percent(background[1])} of unseen background. Of the signal, it passes "
        f"{percent(signal[0])} and {percent(signal[1])}."
    )
    return sentence, any(max(pair) > _DOUBTFUL_RATIO * min(pair) for pair in (background, signal))


def _in_tail(study: Study, label: Any, tail: metrics.Tail | None) -> str:
    if tail is None:
        return ""
    bound = "at least" if tail.passing == "above" else "at most"
    whose = "it" if study.signal in (None, label) else study.name_of(study.signal)
    return (
        f" Where the truth is {study.name_of(label)}, the model gives {whose} a probability of "
        f"{bound} {tail.threshold:.4g} in {percent(tail.train_share)} of the training rows, and in "
        f"{percent(tail.test_share)} of the unseen rows."
    )


def _advice(study: Study) -> str:
    if hasattr(study.saved.model, "decision_function"):
        return "If the validation curve has stopped falling, use fewer rounds or smaller trees."
    return "Deep trees and forests always differ so, and a forest is no worse for it."
