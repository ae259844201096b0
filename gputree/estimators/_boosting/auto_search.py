"""How an automatic booster finds its settings, by fitting ordinary boosters on held-out rows."""

from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from gputree.ensemble.boosting_data import BoostingData
from gputree.ensemble.context import FitContext
from gputree.ensemble.folds import Fold
from gputree.estimators._boosting import auto_rules
from gputree.estimators._boosting.auto_rules import AUTO, Settings, TableSize
from gputree.estimators._boosting.booster import FitExtras
from gputree.estimators._boosting.folds import folds_of
from gputree.kernels.rules.arithmetic import stream

Booster = Any  # a copy of the automatic booster, in which nothing is left at "auto"

_VALIDATED = {"early_stopping": True, "keep_best": True}
_ON_ALL_ROWS = {"early_stopping": False, "keep_best": False}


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
    tried: list[Booster] | None = None  # the winner's trials, if the members are others

    @property
    def score(self) -> float:
        """That of the rounds that the members kept. Their scores go on past their best round."""
        return fmean(member.validation_score_[member.n_iter_] for member in self.members)


class Search:
    """``auto`` is the estimator, whose ``_fit_member`` fits one booster."""

    def __init__(self, auto: Any, fit: Fit, size: TableSize) -> None:
        self._auto = auto
        self._train = auto._fit_member
        self._size = size
        self._folds: list[Fold] = []  # those that are tried
        if auto.cv is not None:
            self._folds = folds_of(auto.cv, fit.context, fit.prepared, fit.extras.X)
            # Where one booster is validated, it takes the last, which by time has the most rows.
            fit = fit._replace(extras=fit.extras._replace(fold=self._folds[-1]))
        self._fit = fit._replace(means_seed=0 if auto._may_add_means(fit.context.data) else None)
        # Folds from ``cv`` or by time may differ widely in their best rounds, so they share one.
        self._is_in_step = bool(self._folds) or fit.context.data.given.time is not None

    def run(self) -> Outcome:
        """Fit a pilot, try the candidates that it suggests, and train the final boosters.

        A trial calls no callbacks, and always ends at its best round. So with callbacks or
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

        validates = auto.early_stopping is True or extras.validation or self._folds
        if auto._is_set("max_iter") and not validates:
            return self._one_booster(candidates[0], early_stopping=False)
        has_callbacks = bool(extras.callbacks or auto.callbacks)
        keeps_best = auto.keep_best == AUTO or auto.keep_best
        is_alone = len(candidates) == 1 and not self._folds
        if auto.early_stopping and (has_callbacks or not keeps_best) and is_alone:
            return self._pilot_if_further(pilot, self._one_early_stopped(candidates[0], keeps_best))

        uses_folds = self._choose_folds(len(candidates))
        best = self._best_of(candidates, uses_folds)
        if self._size.is_small:
            best = self._judge_means(best, uses_folds)
        if self._is_late():
            return self._pilot_if_further(pilot, best)
        n_rounds = round(fmean(member.n_iter_ for member in best.members))
        if uses_folds:
            n_rounds = auto_rules.rounds_on_all_rows(n_rounds)
        if auto._is_set("max_iter"):
            n_rounds = min(n_rounds, auto.max_iter)
        if not auto.early_stopping:
            final = self._one_booster(best.settings | {"max_iter": n_rounds})
            return final._replace(tried=best.members)
        if has_callbacks or not keeps_best:
            return self._one_early_stopped(best.settings, keeps_best)._replace(tried=best.members)
        return self._on_all_rows(best, n_rounds) if uses_folds else best

    def _choose_folds(self, n_candidates: int) -> bool:
        """Whether folds judge the candidates, so that the model can then train on all rows."""
        auto, prepared = self._auto, self._fit.prepared
        is_fixed = auto._is_set("validation_fraction") or auto._is_set("max_iter")
        if self._folds or is_fixed or self._fit.extras.validation:
            return bool(self._folds)
        n_tried = auto_rules.n_tried_folds(self._size, n_candidates)
        n_folds = min(auto_rules.N_FOLDS, prepared.division.max_folds)
        if self._is_in_step:  # The latest rows matter most, so even a large table trains on them.
            self._folds = prepared.folds(n_folds)[-max(n_tried, auto_rules.MIN_TIME_FOLDS) :]
        elif self._size.is_small:
            self._folds = prepared.folds(n_folds)[:n_tried]
        return bool(self._folds)

    def _is_late(self) -> bool:
        return self._fit.context.is_late()

    def _one_booster(self, settings: Settings, **options: Any) -> Outcome:
        return Outcome(settings, [self._train(self._fit, **settings, **options)])

    def _one_early_stopped(self, settings: Settings, keeps_best: bool) -> Outcome:
        return self._one_booster(settings, early_stopping=True, keep_best=keeps_best)

    def _trial(self, settings: Settings, folds: list[Fold]) -> list[Booster]:
        """Boosters that end at their best round, trained without the user's callbacks."""
        fit = self._fit
        extras = fit.extras._replace(callbacks=(), fold=folds[0] if folds else fit.extras.fold)
        settings = settings | _VALIDATED | {"callbacks": None}
        if len(folds) > 1:
            return self._auto._fit_in_step(fit._replace(extras=extras), folds, **settings)
        return [self._train(fit._replace(extras=extras), **settings)]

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
        folds = self._folds if uses_folds else []
        together = [folds] if self._is_in_step or not folds else [[fold] for fold in folds]
        trials = [Outcome(settings, []) for settings in candidates]
        for own in together:  # The candidates take turns, so that each fold is prepared once.
            for trial in trials:
                members = self._trial(trial.settings, own)
                if self._is_late():
                    return trials[0] if trials[0].members else trial._replace(members=members)
                trial.members.extend(members)
        return max(trials, key=lambda trial: trial.score)

    def _on_all_rows(self, best: Outcome, n_rounds: int) -> Outcome:
        """Boosters of the chosen rounds, each with its own seed. A large table affords only one."""
        settings = best.settings | {"max_iter": n_rounds}
        fit = self._fit
        members = []
        n_models = auto_rules.N_MODELS if self._size.is_small else 1
        for i, seed in enumerate(_seeds(fit.context.seed, n_models)):
            own = fit._replace(context=fit.context._replace(seed=seed))
            if fit.means_seed is not None:
                own = own._replace(means_seed=i)
            member = self._train(own, **settings, **_ON_ALL_ROWS)
            if self._is_late():
                break
            members.append(member)
        return Outcome(settings, members, best.members, best.members) if members else best

    def _pilot_if_further(self, pilot: Outcome, other: Outcome) -> Outcome:
        """A fit that the deadline cut short has taken small steps, and may be behind the pilot."""

        def progress(outcome: Outcome) -> float:
            return outcome.members[0].n_iter_ * outcome.settings["learning_rate"]

        is_behind = self._is_late() and progress(other) < progress(pilot)
        return pilot if is_behind and not self._auto._is_set("max_iter") else other


def _seeds(seed: int, n: int) -> list[int]:
    return stream(np.uint64(seed), np.arange(n)).tolist()
