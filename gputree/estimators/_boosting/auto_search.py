"""How an automatic booster finds its settings, by fitting ordinary boosters on held-out rows."""

import time
from collections.abc import Callable
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from gputree.ensemble.boosting_data import BoostingData
from gputree.ensemble.context import FitContext
from gputree.ensemble.folds import Fold
from gputree.estimators._boosting import auto_rules
from gputree.estimators._boosting.auto_rules import AUTO, Settings, TableSize
from gputree.estimators._boosting.booster import FitExtras
from gputree.kernels.rules.arithmetic import stream

Booster = Any  # a copy of the automatic booster, in which nothing is left at "auto"

_VALIDATED = {"early_stopping": True, "keep_best": True}


class Fit(NamedTuple):
    """What each of the boosters of one call of ``fit`` trains on."""

    context: FitContext
    prepared: BoostingData
    extras: FitExtras
    means_seed: int | None = None  # of the out-of-fold means of categories; None leaves them out


class Outcome(NamedTuple):
    settings: Settings
    members: list[Booster]  # The model is their mean.
    # If the members trained on all rows, the boosters whose held-out rows chose their rounds.
    validated: list[Booster] | None = None

    @property
    def score(self) -> float:
        return fmean(member.validation_score_[-1] for member in self.members)


class Search:
    """``auto`` is the estimator, and ``train(fit, **settings)`` fits one booster for it."""

    def __init__(self, auto: Any, train: Callable[..., Booster], fit: Fit, size: TableSize) -> None:
        self._auto = auto
        self._train = train
        self._fit = fit._replace(means_seed=0 if auto._may_add_means(fit.context.data) else None)
        self._size = size
        self._folds: list[Fold] = []  # those that are tried

    def run(self) -> Outcome:
        """Fit a pilot, try the candidates that it suggests, and train the final boosters.

        Callbacks hear of no trial, and a trial always ends at its best round. So with callbacks or
        ``keep_best=False``, the winner is trained once more.
        """
        auto = self._auto
        extras = self._fit.extras
        pilot = self._pilot()
        if self._is_late():
            [member] = pilot.members
            if auto._is_set("max_iter") and member.n_iter_ > auto.max_iter:
                return pilot._replace(members=[member.truncate(auto.max_iter)])
            return pilot
        proposed = auto_rules.candidates(self._size, pilot.members[0].n_iter_)
        candidates = []
        for settings in map(auto._settled, proposed):
            if settings not in candidates:  # The user's own choices can make two of them equal.
                candidates.append(settings)

        if auto._is_set("max_iter") and auto.early_stopping is not True and not extras.validation:
            return self._one_booster(candidates[0], early_stopping=False)
        has_callbacks = bool(extras.callbacks or auto.callbacks)
        keeps_best = auto.keep_best == AUTO or auto.keep_best
        if auto.early_stopping and (has_callbacks or not keeps_best) and len(candidates) == 1:
            return self._pilot_if_further(pilot, self._one_early_stopped(candidates[0], keeps_best))

        is_fixed = auto._is_set("validation_fraction") or auto._is_set("max_iter")
        uses_folds = self._size.is_small and not (is_fixed or extras.validation)
        if uses_folds:
            prepared = self._fit.prepared
            folds = prepared.folds(min(auto_rules.N_FOLDS, prepared.division.max_folds))
            self._folds = folds[: auto_rules.n_tried_folds(self._size, len(candidates))]
        best = self._best_of(candidates, uses_folds)
        if self._size.is_small:
            best = self._judge_means(best, uses_folds)
        if self._is_late():
            return self._pilot_if_further(pilot, best)
        n_rounds = round(fmean(member.n_iter_ for member in best.members))
        if uses_folds:
            n_rounds = auto_rules.rounds_on_all_rows(n_rounds)
        if not auto.early_stopping:
            return self._one_booster(best.settings | {"max_iter": n_rounds})
        if has_callbacks or not keeps_best:
            return self._one_early_stopped(best.settings, keeps_best)
        return self._on_all_rows(best, n_rounds) if uses_folds else best

    def _is_late(self) -> bool:
        context = self._fit.context
        return context.communicator.any(time.monotonic() > context.deadline)

    def _one_booster(self, settings: Settings, **options: Any) -> Outcome:
        return Outcome(settings, [self._train(self._fit, **settings, **options)])

    def _one_early_stopped(self, settings: Settings, keeps_best: bool) -> Outcome:
        return self._one_booster(settings, early_stopping=True, keep_best=keeps_best)

    def _trial(self, fit: Fit, settings: Settings) -> Booster:
        """A booster that ends at its best round, and that no callback hears of."""
        silent = fit._replace(extras=fit.extras._replace(callbacks=()))
        return self._train(silent, **settings, **_VALIDATED, callbacks=None)

    def _pilot(self) -> Outcome:
        settings = auto_rules.pilot_settings(self._size)
        quick = {name: settings[name] for name in ("learning_rate", "max_iter", "n_iter_no_change")}
        pilot = self._best_of([self._auto._settled(settings) | quick], uses_folds=False)
        # A high learning rate is a poor judge of the means, but a large table affords no other.
        return pilot if self._size.is_small else self._judge_means(pilot, uses_folds=False)

    def _judge_means(self, outcome: Outcome, uses_folds: bool) -> Outcome:
        """Repeat a trial without the means of categories, and drop them unless they did better."""
        fit = self._fit
        if fit.means_seed is None or self._is_late():
            return outcome
        self._fit = fit._replace(means_seed=None)
        plain = self._best_of([outcome.settings], uses_folds)
        if not self._is_late() and plain.score >= outcome.score:
            return plain
        self._fit = fit
        return outcome

    def _best_of(self, candidates: list[Settings], uses_folds: bool) -> Outcome:
        """Try every candidate on the same held-out rows, as far as the time allows."""
        fit = self._fit
        fits = [fit]
        if uses_folds:
            fits = [fit._replace(extras=fit.extras._replace(fold=fold)) for fold in self._folds]
        trials = [Outcome(settings, []) for settings in candidates]
        for own in fits:  # The candidates take turns, so that each fold is prepared once.
            for trial in trials:
                member = self._trial(own, trial.settings)
                if self._is_late():
                    return trials[0] if trials[0].members else trial._replace(members=[member])
                trial.members.append(member)
        return max(trials, key=lambda trial: trial.score)

    def _on_all_rows(self, best: Outcome, n_rounds: int) -> Outcome:
        """Several boosters of the chosen rounds, each with its own seed."""
        settings = best.settings | {"max_iter": n_rounds}
        fit = self._fit
        members = []
        for i, seed in enumerate(_seeds(fit.context.seed, auto_rules.N_MODELS)):
            own = fit._replace(context=fit.context._replace(seed=seed))
            if fit.means_seed is not None:
                own = own._replace(means_seed=i)
            member = self._train(own, **settings, early_stopping=False)
            if self._is_late():
                break
            members.append(member)
        return Outcome(settings, members, best.members) if members else best

    def _pilot_if_further(self, pilot: Outcome, other: Outcome) -> Outcome:
        """A fit that the deadline cut short has taken small steps, and may be behind the pilot."""

        def progress(outcome: Outcome) -> float:
            return outcome.members[0].n_iter_ * outcome.settings["learning_rate"]

        is_behind = self._is_late() and progress(other) < progress(pilot)
        return pilot if is_behind and not self._auto._is_set("max_iter") else other


def _seeds(seed: int, n: int) -> list[int]:
    return stream(np.uint64(seed), np.arange(n)).tolist()
