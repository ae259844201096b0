"""Step one: the card must give the CPU's models and predictions, bit for bit."""

import hashlib
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import gputree
from bench import tables
from bench.gpu_check.card import Sizes
from bench.gpu_check.jobs import Channel, Job
from bench.gpu_check.report import COMPARED, Facts, Role
from gputree.comparison.contestants import at_most
from gputree.kernels.devices import to_host

REPEATS = 20

_LIMIT = 300  # The first fit of a family compiles its kernels, perhaps on a share of a slow core.
_DELAYING_PASSES = 200  # an even number
# Too little for the row buffers of all the forest's trees at once, which take 448 bytes a row.
_LIMITED_BYTES_A_ROW = 400
_LIMITED_FIXED_BYTES = 16 << 20


class Fit(NamedTuple):
    estimator: str
    parameters: dict[str, Any]
    table: str = "events"

    def make(self, device: str, trees: int | None) -> Any:
        estimator = getattr(gputree, self.estimator)(**self.parameters)
        return at_most(trees, estimator.set_params(device=device, random_state=0))

    def split(self, rows: int) -> tables.Split:
        # An odd number, so that the last warp and the last tile of rows are not full.
        return tables.generate(self.table, rows | 1, min(rows, tables.TEST_ROWS))


FITS = {
    "forest": Fit("RandomForestClassifier", {"n_estimators": 16}),
    "boosting": Fit("HistGradientBoostingClassifier", {}),
    "auto": Fit("AutoBoostingClassifier", {"max_iter": 40}, "events-frame"),
    "extra trees": Fit("ExtraTreesRegressor", {"n_estimators": 4}, "events-score"),
    "tree": Fit("DecisionTreeClassifier", {}, "events-frame"),
    "bagging": Fit("BaggingClassifier", {"n_estimators": 3}),
    "adaboost": Fit("AdaBoostClassifier", {"n_estimators": 20}),
}


def jobs(sizes: Sizes) -> list[Job]:
    """Each reference comes just before its first use, so that the two run side by side."""

    def on_cpu(family: str) -> Job:
        work = partial(_fit, FITS[family], sizes, device="cpu")
        return Job([f"{family}, CPU"], work, _LIMIT, Role.REQUIRED)

    def on_gpu(family: str, name: str, check: Any, role: Role = Role.REQUIRED) -> Job:
        work = partial(check, FITS[family], sizes)
        return Job([f"{family}, {name}"], work, _LIMIT, role, f"{family}, CPU")

    pairs = [job for family in FITS for job in (on_cpu(family), on_gpu(family, "GPU", _fit))]
    return [
        *pairs[:4],
        on_gpu("forest", f"{REPEATS} repeats", _repeat),
        on_gpu("forest", "side stream", _use_a_side_stream),
        on_gpu("boosting", "side stream", _use_a_side_stream),
        on_gpu("forest", "memory limit", _limit_the_memory),
        *pairs[4:],
        on_gpu("boosting", f"{REPEATS} repeats", _repeat, Role.OPTIONAL),
    ]


def _outcome(model: Any, X_test: Any) -> Facts:
    predictions = to_host(getattr(model, "predict_proba", model.predict)(X_test))
    return {
        "fingerprint": model.fingerprint_,
        "predictions": hashlib.sha256(np.ascontiguousarray(predictions).data).hexdigest(),
        "device": model.device_,
        "path": str(model.path_),
    }


def _require_equal(first: Facts, other: Facts, what: str) -> None:
    if any(other[fact] != first[fact] for fact in COMPARED):
        raise AssertionError(f"{what} gave {other}, but the first fit gave {first}")


def _fit(fit: Fit, sizes: Sizes, channel: Channel, device: str = "cuda") -> None:
    X, y, X_test, _ = fit.split(sizes.quarter)
    model = fit.make(device, sizes.trees).set_params(n_jobs=max(1, sizes.cores // 4))
    channel.note(rows=len(y), **_outcome(model.fit(X, y), X_test))


def _repeat(fit: Fit, sizes: Sizes, channel: Channel) -> None:
    """A race between threads may show in only one fit of many."""
    X, y, X_test, _ = fit.split(sizes.quarter)
    model = fit.make("cuda", sizes.trees)
    first = _outcome(model.fit(X, y), X_test)
    channel.note(**first)
    for number in range(2, REPEATS + 1):
        _require_equal(first, _outcome(model.fit(X, y), X_test), f"Fit {number}")
        channel.note(fits=number)


def _use_a_side_stream(fit: Fit, sizes: Sizes, channel: Channel) -> None:
    """Fit a table that another stream is still writing. Work on a wrong stream reads it early."""
    import cupy

    X, y, X_test, _ = map(cupy.asarray, fit.split(sizes.quarter))
    model = fit.make("cuda", sizes.trees)
    first = _outcome(model.fit(X, y), X_test)  # It compiles, which would hide the race.
    channel.note(**first)
    stream = cupy.cuda.Stream(non_blocking=True)
    with stream:
        for _ in range(_DELAYING_PASSES):
            X *= -1
        _require_equal(first, _outcome(model.fit(X, y), X_test), "The side stream")
    _require_equal(first, _outcome(model, X_test), "The return to the default stream")


def _limit_the_memory(fit: Fit, sizes: Sizes, channel: Channel) -> None:
    """With no room a fit must raise MemoryError. With little, it must give the usual model."""
    import cupy

    X, y, X_test, _ = fit.split(sizes.quarter)
    model = fit.make("cuda", sizes.trees)
    pool = cupy.get_default_memory_pool()
    pool.set_limit(size=X.size // 2)  # The bins alone take two bytes for each value.
    try:
        model.fit(X, y)
    except MemoryError as error:
        channel.note(refusal=str(error))
    else:
        raise AssertionError(f"A fit succeeded within {pool.get_limit():,} bytes")
    pool.set_limit(size=_LIMITED_BYTES_A_ROW * len(y) + _LIMITED_FIXED_BYTES)
    channel.note(limit_bytes=pool.get_limit(), **_outcome(model.fit(X, y), X_test))
