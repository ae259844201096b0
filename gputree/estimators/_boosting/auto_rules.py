"""The rules by which the automatic boosters choose their settings.

They read the size of the table and the result of a short pilot fit, and never a clock, so that they
choose alike on every machine.
"""

from typing import Any, NamedTuple

Settings = dict[str, Any]  # parameters of an ordinary booster

AUTO = "auto"
N_FOLDS = 5
MIN_TIME_FOLDS = 2  # At least this many are tried, since one period may be unlike the next.
N_MODELS = 3  # This many boosters are averaged, unless the table is large.
MIN_ROWS_TO_VALIDATE = 40

_PILOT_RATE = 0.25
_PILOT_ROUNDS = 80
_WANTED_ROUNDS = 180
_MAX_ROUNDS = 2000
_WEAK_ROUNDS = 10  # A pilot that is at its best sooner has found little to learn.
_MAX_SMALL_WORK = 2_000_000
_TRIAL_WORK = 2_000_000  # of all trials together, unless one fold for each candidate is more
_MAX_TRIALS = 9
_MAX_HELD_OUT_ROWS = 50_000


class TableSize(NamedTuple):
    n_rows: int
    n_features: int
    n_scores: int  # the trees in a round
    row_weight: float  # the mean weight, times any part of the hessian that has the unit of y

    @property
    def work(self) -> int:
        """The rough cost of a round. Wide tables are mostly sparse, so their width is capped."""
        return self.n_rows * (8 + min(self.n_features, 60)) * self.n_scores

    @property
    def is_small(self) -> bool:
        """Whether it affords several candidates, and a mean of several boosters."""
        return self.work <= _MAX_SMALL_WORK


def pilot_settings(size: TableSize) -> Settings:
    """A quick fit with a high learning rate. Its best round measures how much there is to learn."""
    return {
        "learning_rate": _PILOT_RATE,
        "max_iter": _PILOT_ROUNDS,
        "max_leaf_nodes": 31,
        "min_samples_leaf": min(10, max(1, size.n_rows // 20)),
        "l2_regularization": size.row_weight / size.n_scores,
        "max_features": 0.5 if size.n_features > 4 else 1.0,
        "subsample": 0.8,
        "extra_trees": False,
        "n_iter_no_change": 8,
        "validation_fraction": min(1 / N_FOLDS, _MAX_HELD_OUT_ROWS / size.n_rows),
    }


def final_settings(size: TableSize, pilot_rounds: int) -> Settings:
    """Little signal gets small trees and small steps. Much signal gets larger ones of both."""
    is_weak = pilot_rounds < _WEAK_ROUNDS
    is_unfinished = pilot_rounds > 0.9 * _PILOT_ROUNDS
    max_leaves = 31
    if is_weak:
        max_leaves = 8
    elif is_unfinished:
        max_leaves = 127 if size.n_rows >= 50_000 else 63
    learning_rate = max(_PILOT_RATE * pilot_rounds / _WANTED_ROUNDS, 0.03)
    if not size.is_small:
        learning_rate *= 1.3 if size.n_scores == 1 else 2.0
    settings = pilot_settings(size)
    if not is_weak:
        settings["l2_regularization"] /= 4
        settings["min_samples_leaf"] = min(5, settings["min_samples_leaf"])
    return settings | {
        "learning_rate": round(learning_rate, 3),
        "max_iter": _MAX_ROUNDS,
        "max_leaf_nodes": max_leaves,
        "n_iter_no_change": 20 if size.is_small else 10,
        "validation_fraction": min(0.1, _MAX_HELD_OUT_ROWS / size.n_rows),
    }


def candidates(size: TableSize, pilot_rounds: int) -> list[Settings]:
    """The settings among which held-out rows choose. The first is the best guess.

    Random cuts suit smooth targets. In large trees that see every feature, they also suit targets
    with little noise and many interactions.
    """
    greedy = final_settings(size, pilot_rounds)
    if not size.is_small:
        return [greedy]
    smooth = {
        "learning_rate": round(1.5 * greedy["learning_rate"], 3),
        "max_features": 0.3 if size.n_features > 8 else greedy["max_features"],
    }
    detailed = {
        "max_features": 1.0,
        "max_leaf_nodes": 2 * max(31, greedy["max_leaf_nodes"]),
        "min_samples_leaf": min(2, greedy["min_samples_leaf"]),
    }
    return [greedy, *(greedy | changes | {"extra_trees": True} for changes in (smooth, detailed))]


def n_tried_folds(size: TableSize, n_candidates: int) -> int:
    """The fewer rows a fold has, the more folds it takes to tell the candidates apart."""
    return max(1, min(_TRIAL_WORK // size.work, _MAX_TRIALS) // n_candidates)


def rounds_on_all_rows(rounds_on_folds: int) -> int:
    """More rows support more rounds."""
    return round(1.1 * rounds_on_folds)


def unvalidated_settings(size: TableSize) -> Settings:
    """For a table that is too small to hold rows out of, or a loss that cannot be scored."""
    return pilot_settings(size) | {"learning_rate": 0.05, "max_iter": 100, "max_leaf_nodes": 8}
