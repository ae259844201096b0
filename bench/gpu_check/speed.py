"""Step two: whole fits and predictions at default settings, one process at a time."""

import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba.core.event import install_timer
from sklearn.metrics import accuracy_score, log_loss

from bench import tables
from bench.contestants import Model
from bench.gpu_check.card import Sizes
from bench.gpu_check.jobs import Channel, Job
from bench.gpu_check.meters import KernelTimes, LeastFreeMemory
from bench.gpu_check.report import Role, Status
from bench.timer import timed
from gputree.comparison import contestants, machine
from gputree.comparison.contestants import BOOSTING, CUML, OURS, XGBOOST, Contestant, Task, at_most
from gputree.comparison.trial import take
from gputree.kernels.devices import to_host

FORMS = ("array", "frame", "device")

_LIMIT = 150  # for one fit or prediction
_PEER_LIMIT = 60
_WARM_CALLS = 3
_WARM_SECONDS = 3.0  # No further warm call begins after this long.
# The defaults of gputree's booster.
_HELD_OUT_SHARE = 0.1
_PATIENCE = 10


class Family(NamedTuple):
    name: str  # of gputree's estimator
    peer: Contestant  # gputree's defaults in the peer's terms, or the peer's own defaults


FAMILIES = {
    "boosting": Family(BOOSTING, Model(BOOSTING, 100, leaves=31).of(XGBOOST)),
    "forest": Family("RandomForest", Model("RandomForest", 100).of(CUML)),
    "auto": Family("AutoBoosting", Contestant(XGBOOST)),
}


class Case(NamedTuple):
    family: str
    form: str
    rows: int
    contestant: str = OURS

    @property
    def work(self) -> str:
        return f"{self.family}, {self.rows:,} rows, {self.form}"

    @property
    def entrant(self) -> Contestant:
        family = FAMILIES[self.family]
        return Contestant(OURS, family.name) if self.contestant == OURS else family.peer


def jobs(sizes: Sizes, scratch: Path) -> list[Job]:
    def job(case: Case, role: Role) -> Job:
        limit = _PEER_LIMIT if role is Role.PEER else _LIMIT
        work = partial(_measure, case, sizes, scratch)
        return Job([f"{case.work}: {case.contestant}"], work, limit, role)

    planned = []
    for form in FORMS:
        cases = [
            Case(family, form, sizes.rows if family == "boosting" else sizes.quarter)
            for family in FAMILIES
        ]
        is_first = form == FORMS[0]
        planned += [job(case, Role.REQUIRED if is_first else Role.OPTIONAL) for case in cases]
        planned += [
            job(c._replace(contestant=FAMILIES[c.family].peer.library), Role.PEER) for c in cases
        ]
        if is_first:
            planned.append(job(Case("forest", form, sizes.rows), Role.OPTIONAL))
    return planned


def make(case: Case, sizes: Sizes, X: Any) -> Any:
    estimator = case.entrant.make(Task(X, 2, "cuda", sizes.cores))
    if case.contestant == XGBOOST:
        estimator.set_params(early_stopping_rounds=_PATIENCE)
    return at_most(sizes.trees, estimator)


def fit(contestant: str, model: Any, X: Any, y: Any) -> None:
    """XGBoost stops early only if it is given rows to hold out. It gets the last ones, uncopied."""
    if contestant != XGBOOST:
        model.fit(X, y)
        return
    cut = round(len(y) * (1 - _HELD_OUT_SHARE))
    held_out = take(X, slice(cut, None)), y[cut:]
    model.fit(take(X, slice(cut)), y[:cut], eval_set=[held_out], verbose=False)


def _load(case: Case, scratch: Path) -> tables.Split:
    unscaled_rows = max(case.rows, tables.TEST_ROWS)  # A tiny table gets as few test rows.
    table = tables.Table("events-frame" if case.form == "frame" else "events", unscaled_rows)
    folder = tables.store(table, case.rows / unscaled_rows, None, scratch)
    X, y, X_test, y_test = tables.load(folder)
    X, X_test = map(case.entrant.as_input, (X, X_test))
    if case.form == "device":
        X, y, X_test = map(import_module("cupy").asarray, (X, y, X_test))
    return tables.Split(X, y, X_test, y_test)


def _clock(call: Callable[[], object], repeats: int = 1) -> float:
    """The median time until the card has finished, with any compiling."""
    wait = import_module("cupy").cuda.runtime.deviceSynchronize
    return timed(lambda: (call(), wait()), repeats, at_most=_WARM_SECONDS, cold=True).median


def _measure(case: Case, sizes: Sizes, scratch: Path, channel: Channel) -> None:
    channel.note(work=case.work, contestant=case.contestant)
    if not contestants.installed(case.contestant):
        channel.end(Status.SKIPPED, "not installed")
        return
    os.environ["CUPY_CACHE_DIR"] = str(scratch / f"cupy-{case.family}")
    X, y, X_test, y_test = _load(case, scratch)
    model = make(case, sizes, X)
    train = partial(fit, case.contestant, model, X, y)
    predict = partial(model.predict_proba, X)

    channel.note(numba_seconds=0.0)
    with install_timer("numba:compile", lambda seconds: channel.note(numba_seconds=seconds)):
        channel.note(cold_fit=_clock(train), **_how_it_ran(case.contestant, model))
    channel.note(cold_predict=_clock(predict))
    channel.note(warm_predict=_clock(predict, _WARM_CALLS))
    chances = np.asarray(to_host(model.predict_proba(X_test)), np.float64)[:, 1]
    channel.note(log_loss=log_loss(y_test, chances), accuracy=accuracy_score(y_test, chances > 0.5))

    def train_anew() -> None:  # An earlier model would stay in memory until the fit ends.
        fit(case.contestant, make(case, sizes, X), X, y)

    del model, train, predict
    channel.note(warm_fit=_clock(train_anew, _WARM_CALLS))
    _profile(train_anew, sizes, channel)


def _how_it_ran(contestant: str, model: Any) -> dict[str, Any]:
    if contestant == OURS:
        rounds = getattr(model, "n_iter_", None)
        return {"path": model.path_.name, "why": str(model.path_), "rounds": rounds and int(rounds)}
    if contestant != XGBOOST:
        return {}
    if Contestant(XGBOOST).device_of(model) == "cpu":
        raise RuntimeError("This build of XGBoost cannot use the card, and fell back to the CPU")
    return {"rounds": model.get_booster().num_boosted_rounds()}


def _profile(train: Callable[[], None], sizes: Sizes, channel: Channel) -> None:
    """Measure one more fit. It is not among the warm ones, because the meters slow it down."""
    host_bytes = machine.resident_bytes()
    kernels, free = KernelTimes(), LeastFreeMemory()
    with kernels.recording(), free.recording():
        seconds = _clock(train)
    channel.note(device_bytes=max(0, sizes.free_bytes - free.bytes))
    if host_bytes is not None:
        channel.note(host_bytes=max(0, machine.peak_bytes() - host_bytes))
    if kernels.launches:
        total = sum(kernels.seconds.values())
        channel.note(
            kernel_seconds=total,
            host_seconds=seconds - total,
            kernels=kernels.seconds,
            launches=kernels.launches,
        )
