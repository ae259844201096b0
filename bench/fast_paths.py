"""Turn each of the CPU's fast paths off in turn: `python -m bench.fast_paths`.

Each path is timed on the work that it is for: a whole fit on binned rows, or a whole prediction.
The times are one thread's CPU time, taken in turn with and without the path, and the least counts.
"""

import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from time import process_time
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer
from sklearn.base import clone

import gputree
from bench import tables
from bench.output import Grid, MarkdownOption, NamesOption, check_choices, conclude, log
from bench.timer import timed
from gputree.comparison.trial import take
from gputree.kernels.fast_paths import FastPath, turned_off

LEAST_GAIN = 1.05
_ROOT = Path(__file__).parents[1]
_Forest, _Regressor = gputree.RandomForestClassifier, gputree.RandomForestRegressor
_Booster = partial(gputree.HistGradientBoostingClassifier, max_iter=50, early_stopping=False)
_Medians = partial(gputree.HistGradientBoostingRegressor, "absolute_error", max_iter=10)

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@cache
def _table(source: str, n_rows: int) -> tuple[Any, np.ndarray]:
    if source not in ("flags", "categories"):
        return tables.generate(source, n_rows, 1)[:2]
    X, y = tables.events(n_rows, 0)
    if source == "categories":
        return np.clip(3 * X[:, :12] + 7.5, 0, 14).astype(np.int32), y
    codes = np.clip(4 * X[:, :12] + 10, 0, 19).astype(np.int32)
    return (codes[:, :, None] == np.arange(20)).reshape(n_rows, -1).astype(np.float32), y


class Work(NamedTuple):
    words: str
    model: Any
    source: str  # a generated table
    n_rows: int
    predicts: type | None = None  # the dtype of the rows to predict; None times the fit

    def prepare(self, scale: float) -> Callable[[], Any]:
        X, y = _table(self.source, max(tables.FEWEST_ROWS, round(self.n_rows * scale)))
        model = clone(self.model).set_params(device="cpu", n_jobs=1, random_state=0)
        if self.predicts:
            rows = take(X, np.tile(np.arange(len(y)), 3)).astype(self.predicts)
            return partial(model.fit(X, y).predict_proba, rows)
        categorical = range(X.shape[1]) if self.source == "categories" else "from_dtype"
        max_bins = model._setting("max_bins")
        data = gputree.Dataset(X, y, max_bins=max_bins, categorical_features=categorical)
        return lambda: model.fit(data).fingerprint_


# Each piece of work, and the paths that are for it.
WORK = {
    Work("a forest on 300 rows", _Forest(300), "events", 300): [FastPath.SMALL_BATCHES],
    Work("a regression forest", _Regressor(3), "events-score", 10_000): [
        FastPath.SUBTREES,
        FastPath.FEW_ROWS,
    ],
    Work("a forest of two classes", _Forest(10), "events", 20_000): [FastPath.COUNTS],
    Work(
        "a monotonic forest", _Regressor(3, monotonic_cst=[0] * 27 + [1]), "events-score", 2_000
    ): [FastPath.ROW_MARKS],
    Work("extra trees", gputree.ExtraTreesClassifier(8), "events", 20_000): [FastPath.RANDOM_CUTS],
    Work("extra trees for regression", gputree.ExtraTreesRegressor(3), "events-score", 10_000): [
        FastPath.TWO_ROWS
    ],
    Work("extra trees on one-hot columns", gputree.ExtraTreesRegressor(3), "flags", 5_000): [
        FastPath.CONSTANT_FEATURES
    ],
    Work(
        "a deep tree on a large table", _Regressor(1, min_samples_leaf=20), "events-score", 400_000
    ): [FastPath.BY_ROW],
    Work(
        "a large tree of depth 6", gputree.DecisionTreeClassifier(max_depth=6), "events", 600_000
    ): [FastPath.SUBTRACTION, FastPath.PACKED_SUMS, FastPath.CONTIGUOUS],
    Work("a forest on a sparse table", _Forest(2), "sparse", 3_000): [FastPath.SPARSE_TREES],
    Work("C4.5", gputree.C45Classifier(), "events", 1_000): [FastPath.MULTIWAY_ROWS],
    Work("a booster on 5,000 rows", _Booster(), "events", 5_000): [
        FastPath.WHOLE_ROUNDS,
        FastPath.VECTOR_CUTS,
    ],
    Work("a booster on a large table", _Booster(max_iter=5), "events", 500_000): [
        FastPath.GATHERED_ROWS
    ],
    Work("a booster with random cuts", _Booster(extra_trees=True), "events", 5_000): [
        FastPath.RANDOM_SUMS
    ],
    Work("a booster on categories", _Booster(), "categories", 12_000): [FastPath.SHORT_KEYS],
    Work("a booster on one-hot columns", _Booster(), "flags", 10_000): [
        FastPath.FEATURE_RUNS,
        FastPath.SPARSE_FEATURES,
    ],
    Work(
        "a booster on a sparse table", _Booster(max_iter=5, min_samples_leaf=5), "sparse", 12_000
    ): [FastPath.UNBINNED, FastPath.COLUMN_BOUNDS],
    Work("a booster's predictions", _Booster(max_iter=100), "events", 30_000, np.float32): [
        FastPath.SWEEP
    ],
    Work("a booster with the absolute error", _Medians(), "events-score", 100_000): [
        FastPath.SWEPT_ROUTES
    ],
    Work("a forest's predictions", _Forest(20), "events", 30_000, np.float32): [
        FastPath.PACKED_TREES
    ],
    Work("predictions from a sparse table", _Forest(10), "sparse", 3_000, np.float32): [
        FastPath.SPARSE_WALK
    ],
}


def measure(path: FastPath, call: Callable[[], Any], turns: int) -> tuple[float, float, bool]:
    """The seconds with the path and without it, and whether the results were the same."""
    time = partial(timed, call, at_least=0.05, clock=process_time)
    pairs = []
    for _ in range(turns):
        with turned_off(path):
            without = time()
        pairs.append((time(), without))
    on, off = (min(timing.least for timing in side) for side in zip(*pairs, strict=True))
    return on, off, all(np.array_equal(a.result, b.result) for a, b in pairs)


def state_gain(path: FastPath, gain: float, words: str) -> None:
    """Rewrite the sentence in the header of the path's file."""
    sentence = f"Fast path {path.name}: {gain:.{2 if gain < 2 else 1}f} x as fast for {words}."
    for file in (*_ROOT.glob("gputree/**/*.py"), *_ROOT.glob("kernels/cpu/**/*.py")):
        text, n_found = re.subn(f"Fast path {path.name}: .*", sentence, file.read_text("utf-8"))
        if n_found:
            file.write_text(text, "utf-8")


@app.command()
def main(
    path: NamesOption = None,
    turns: Annotated[int, typer.Option(min=1)] = 5,
    scale: Annotated[float, typer.Option(min=0, help="A factor on the rows.")] = 1.0,
    write: Annotated[bool, typer.Option(help="Put the gains in the files' headers.")] = False,
    markdown: MarkdownOption = None,
) -> None:
    """Time each fast path. Exit with 1 if any changes a result, or gains under 5%."""
    names = check_choices("--path", path, FastPath.__members__)
    rows = []
    gains = []
    passed = True
    for work, paths in WORK.items():
        prepare = cache(work.prepare)
        for chosen in (each for each in paths if each.name in names):
            on, off, is_same = measure(chosen, prepare(scale), turns)
            gains.append((chosen, off / on, work.words))
            passed &= is_same and off / on >= LEAST_GAIN
            figures = f"{1000 * on:.1f}", f"{1000 * off:.1f}", f"{off / on:.2f}"
            rows.append([chosen.name, work.words, *figures, "same" if is_same else "differs"])
            log(f"{chosen.name}: {off / on:.2f}")
    for gain in gains if write else ():
        state_gain(*gain)
    header = ["Path", "Work", "On, ms", "Off, ms", "Gain", "Result"]
    conclude([Grid("The CPU's fast paths", header, rows, [])], markdown, passed)


if __name__ == "__main__":
    app(prog_name="python -m bench.fast_paths")
