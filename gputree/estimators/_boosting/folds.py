"""Boosting by folds: those that ``cv`` asks for, their fits, and their held-out predictions."""

import copy
import warnings
from collections.abc import Sequence, Sized
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gputree.data.binning.binner import dense_bins, take_rows
from gputree.data.labels.classes import count_true
from gputree.data.labels.record import Labels
from gputree.ensemble.boosting import boost
from gputree.ensemble.boosting_data import BoostingData
from gputree.ensemble.context import FitContext
from gputree.ensemble.folds import Fold
from gputree.estimators._boosting.rounds import ScoreHistory
from gputree.kernels import devices
from gputree.model.model import Model
from gputree.prediction import outputs

Booster = Any  # the class in ``booster.py``, which imports this module
FitExtras = Any

USER_CV = "custom"  # what a model file holds in place of a splitter
_CELLS_AT_ONCE = 1 << 26
_MOST_GATHERED = 1 << 20  # held-out predictions, which every worker and the client then hold


def train_by_folds(
    booster: Booster, context: FitContext, prepared: BoostingData, extras: FitExtras
) -> None:
    """Let the folds of ``cv`` choose the number of rounds, and train that many on all rows."""
    folds = folds_of(booster.cv, context, prepared, extras.X)
    members, history = boost_folds(booster, context, prepared, extras, folds)
    chosen = members[-1]  # in case there is no time left
    if extras.refits and not context.is_late():
        settings = {"early_stopping": False, "keep_best": False, "callbacks": None}
        final = booster._with(max_iter=chosen.n_iter_, **settings)
        final._boost(context, prepared, None, extras._replace(callbacks=()))
        chosen = final if final.n_iter_ == chosen.n_iter_ else chosen
    booster._take_over(chosen)
    booster._history = history
    booster.do_early_stopping_ = members[0].do_early_stopping_
    booster._fitted_folds = held_out_predictions(members, context, prepared)
    booster._fitted_folds["scores"] = {
        metric: np.array([member.evals_result_["validation"][metric] for member in members])
        for metric in history.metrics
    }


def boost_folds(
    booster: Booster,
    context: FitContext,
    prepared: BoostingData,
    extras: FitExtras,
    folds: list[Fold],
) -> tuple[list[Booster], ScoreHistory]:
    """A copy of the booster for each fold, ending at the round of the best mean; and the means."""
    stopping = booster._stopping(context.data, extras)
    fits = [booster._start(context, prepared, extras._replace(fold=own), True) for own in folds]
    means = boost(booster._with_callbacks(context, extras), fits, stopping)
    if np.isnan(means["validation"][1:]).all():
        number = next(k for k, fit in enumerate(fits) if np.isnan(fit.history["validation"]).any())
        raise ValueError(
            f"The score of fold {number} is NaN, as AUC is where a class is absent, so the folds "
            "cannot choose the rounds. Use larger folds, or put 'loss' first in scoring."
        )
    n_best = 1 + int(np.nan_to_num(means["validation"][1:], nan=-np.inf).argmax())
    members = [booster._with(_fold=fold, do_early_stopping_=bool(stopping)) for fold in folds]
    for member, fit in zip(members, fits, strict=True):
        member._keep_fit(context, fit)
        member._cut(n_best)
    series = {key: np.array(scores) for key, scores in means.items()}
    return members, members[0]._history._replace(series=series)


def folds_of(cv: Any, context: FitContext, prepared: BoostingData, X: Any) -> list[Fold]:
    """``cv`` is a number of folds, a scikit-learn splitter, or pairs of arrays of rows."""
    if isinstance(cv, Integral):
        return prepared.whole_folds(int(cv))
    data = context.data
    labels = data.given_on_host
    folds = []
    for given in given_folds(cv, X, labels, context.seed):
        held, trained = given.held, ~given.untrained
        fold = (
            Fold(held, trained) if data.kept is None else Fold(held[data.kept], trained[data.kept])
        )
        folds.append(prepared.checked(fold))
    return folds


def given_folds(cv: Any, X: Any, labels: Labels, seed: int) -> list[Fold]:
    """The checked folds of a splitter or of pairs, as masks of all the user's rows."""
    if isinstance(cv, str | type):
        raise ValueError(
            f"cv={cv!r} is no splitter. Pass one, or a number of folds, to set_params(cv=...). "
            f"A model file holds no splitter, and has {USER_CV!r} in its place."
        )
    folds = []
    for number, (train, test) in enumerate(_splits(cv, X, labels, seed)):
        trained, held = (_mask(rows, len(labels), number) for rows in (train, test))
        if labels.weight is not None:
            trained, held = (mask & (labels.weight != 0) for mask in (trained, held))
        _check_apart(labels, trained, held, number)
        folds.append(Fold(held, trained))
    if not folds:
        raise ValueError("cv gave no folds. A generator can be read only once, so pass a list.")
    return folds


def _splits(cv: Any, X: Any, labels: Labels, seed: int) -> list[tuple[Any, Any]]:
    if not hasattr(cv, "split"):
        pairs = list(cv)
        if not all(isinstance(pair, Sized) and len(pair) == 2 for pair in pairs):
            raise ValueError(
                "cv must list pairs of (train, test) rows. For the number of each row's fold, pass "
                "scikit-learn's PredefinedSplit."
            )
        return pairs
    if hasattr(cv, "random_state"):  # A second attempt must draw the same folds.
        cv = copy.deepcopy(cv)
        cv.random_state = seed % 2**32 if cv.random_state is None else cv.random_state
    with warnings.catch_warnings():  # ``_check_apart`` refuses any fold that divides a group.
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        return list(cv.split(X, labels.y, labels.group))


def _mask(rows: Any, n_rows: int, number: int) -> np.ndarray:
    rows = np.asarray(devices.to_host(rows))
    mask = np.zeros(n_rows, np.bool_)
    try:
        mask[rows if rows.size else []] = True
    except IndexError as error:
        raise ValueError(f"Fold {number} of cv does not name rows of X: {error}.") from None
    if rows.dtype != np.bool_ and np.count_nonzero(mask) < rows.size:
        raise ValueError(f"Fold {number} of cv names a row twice. Use sample_weight for repeats.")
    return mask


def _check_apart(labels: Labels, trained: np.ndarray, held: np.ndarray, number: int) -> None:
    fold = f"Fold {number} of cv"
    if not (trained.any() and held.any()):
        purpose = "validate" if trained.any() else "train"
        raise ValueError(f"{fold} has no row with weight to {purpose} on. Use larger folds.")
    if (both := trained & held).any():
        raise ValueError(f"{fold} both trains and validates on row {both.argmax()}. Choose one.")
    groups, times = labels.group, labels.time
    if groups is not None and (divided := held & np.isin(groups, groups[trained])).any():
        raise ValueError(
            f"{fold} validates on row {divided.argmax()}, and trains on others of its group. Use a "
            "splitter that takes groups, such as GroupKFold, or a number of folds as cv."
        )
    if times is not None and (early := held & (times <= times[trained].max())).any():
        raise ValueError(
            f"{fold} validates on row {early.argmax()}, and trains on rows whose times are not "
            "earlier. Use a number of folds as cv, which follows the times, or leave them out."
        )


def held_out_predictions(
    boosters: Sequence[Booster], context: FitContext, prepared: BoostingData
) -> dict[str, Any]:
    """The user's rows that any of the boosters held out, and their mean prediction for each.

    A cluster leaves both out if they are many.
    """
    read, data, communicator = context.backend.read, context.data, context.communicator
    n_held = sum(count_true(booster._fold.held, communicator) for booster in boosters)
    if communicator.is_distributed and n_held > _MOST_GATHERED:
        return {}
    transform = outputs.probabilities if is_classifier(boosters[0]) else outputs.values
    rows, predictions = [], []
    for booster in boosters:
        held = np.flatnonzero(booster._fold.held)
        rows.append(read(held))
        raw_scores = _raw_scores(context, booster._model, rows[-1])
        if prepared.rows.offset is not None:
            raw_scores += read(prepared.rows.offset[held])
        predictions.append(transform(booster._model, devices.cpu(1), raw_scores))
    distinct, places, counts = np.unique(np.concatenate(rows), False, True, True)
    sums = np.zeros((len(distinct), *predictions[0].shape[1:]))
    np.add.at(sums, places, np.concatenate(predictions))
    numbers = data.given.shard.numbers(distinct if data.kept is None else data.kept[distinct])
    of_workers = communicator.gather((numbers, (sums.T / counts).T))
    numbers, means = map(np.concatenate, zip(*of_workers, strict=True))
    return {"n_rows": data.given.n_rows, "rows": numbers, "predictions": means}


def _raw_scores(context: FitContext, model: Model, positions: np.ndarray) -> np.ndarray:
    """Of some ascending rows of the training table, without their offset."""
    backend, data = context[:2]
    scores = np.tile(model.baseline, (len(positions), 1))
    step = max(1, _CELLS_AT_ONCE // data.schema.n_features)  # A sparse table is made dense.
    for first in range(0, len(positions), step):
        bins = take_rows(backend, data.stored_bins(backend), positions[first : first + step])
        bins = bins if bins.sparse is None else dense_bins(backend, bins)
        block = backend.upload(scores[first : first + step])
        backend.add_scores(bins, model.trees, block)
        scores[first : first + step] = backend.read(block)
    return scores
