"""``gputree.compare``"""

import os
from collections.abc import Iterable
from contextlib import closing
from math import inf
from numbers import Integral, Real
from typing import Any

from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    StrOptions,
    validate_parameter_constraints,
)

from gputree.comparison import runner, summary
from gputree.comparison.contestants import (
    AUTO,
    BOOSTING,
    CATBOOST,
    CUML,
    FOREST,
    LIGHTGBM,
    OURS,
    SKLEARN,
    XGBOOST,
    Contestant,
    installed,
    of_size,
)
from gputree.comparison.problem import BINS, make_problem
from gputree.comparison.results import CONSTANT, Comparison
from gputree.comparison.saved import SavedTrial, open_models, split_for
from gputree.comparison.trial import Split, Trial
from gputree.data.labels.record import Labels
from gputree.data.training_data import BinningOptions
from gputree.kernels import devices
from gputree.model.schema import as_markers

PEERS = {
    SKLEARN: "scikit-learn",
    XGBOOST: "XGBoost",
    LIGHTGBM: "LightGBM",
    CATBOOST: "CatBoost",
    CUML: "cuML forest",
}
_OURS = {AUTO: "gputree auto", BOOSTING: "gputree boosting", FOREST: "gputree forest"}
_ROUNDS = 100
_LEAVES = 31
_START_SECONDS = 120  # what a peer's process has for its imports, beyond the time limit
_CONSTRAINTS = {
    "mode": [StrOptions({"defaults", "same"})],
    "rounds": [Interval(Integral, 1, None, closed="left"), None],
    "leaves": [Interval(Integral, 2, None, closed="left"), None],
    "cv": [Interval(Integral, 2, None, closed="left"), HasMethods("split"), list, tuple],
    "task": [StrOptions({"classification", "regression"}), None],
    "negative_weights": [StrOptions({"error", "drop", "absolute"})],
    "time_limit": [Interval(Real, 0, None, closed="neither"), None],
    "device": [str],
    "n_jobs": [Integral, None],
    "random_state": [Interval(Integral, 0, 2**30, closed="both")],
}


def compare(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    groups: Any = None,
    times: Any = None,
    mode: str = "defaults",
    rounds: int | None = None,
    leaves: int | None = None,
    peers: Iterable[str] | None = None,
    models: Any = (),
    cv: Any = 3,
    task: str | None = None,
    categorical_features: Any = "from_dtype",
    missing_values: Any = None,
    negative_weights: str = "error",
    time_limit: float | None = 600,
    device: str = "auto",
    n_jobs: int | None = None,
    random_state: int = 0,
    verbose: bool = True,
) -> Comparison:
    """Train gputree and the other installed libraries on the same folds of a table.

    Each contestant has a process of its own, and they take turns. One that fails or runs out of
    time gets a row that says so.

    Parameters
    ----------
    X, y, sample_weight
        As for ``fit``, with one column of ``y``.
    groups, times : array of shape (n_rows,), optional
        The folds then keep each group whole, or test on later rows than they train on.
    mode : "defaults" or "same", default="defaults"
        Whether each library runs at its defaults, or all with the same rounds and leaves.
    rounds, leaves : int, optional
        For ``mode="same"``: 100 and 31, unless given.
    peers : list of str, optional
        Any of "scikit-learn", "xgboost", "lightgbm", "catboost" and "cuml". By default, all that
        are installed. cuML needs a GPU.
    models : list or dict, optional
        Models that are trained already: gputree's or their files, or whatever ``import_model``
        takes. They are scored on the same test rows, which they may have seen in training.
    cv : int, a scikit-learn splitter, or a list of (train, test), default=3
        The number of folds, or the folds themselves.
    task : "classification" or "regression", optional
        By default, text, booleans and up to 20 whole numbers that repeat are classes.
    categorical_features, missing_values
        As for an estimator. They hold for every library that is trained.
    negative_weights : "error", "drop" or "absolute", default="error"
        The peers cannot keep negative weights.
    time_limit : float or None, default=600
        The seconds that a peer has for one fit. gputree is not stopped, since it may be compiling.
    device : str, default="auto"
        "cpu", "cuda" or "cuda:N", for every library that can use it. "auto" takes any usable GPU.
    n_jobs : int, optional
        The threads of every library. By default, all cores.
    random_state : int, default=0
        Seeds the folds and the models.
    verbose : bool, default=True
        Whether to report each fit on standard error.

    Examples
    --------
    >>> import gputree, pandas
    >>> X = pandas.read_csv("examples/penguins.csv")
    >>> y = X.pop("species")
    >>> result = gputree.compare(X, y, mode="same", rounds=20, peers=[], verbose=False)
    >>> result["gputree boosting"].loss < result["a constant"].loss
    True
    """
    validate_parameter_constraints(_CONSTRAINTS, locals(), "compare")
    if mode != "same" and (rounds or leaves):
        raise ValueError("Rounds and leaves can be set only in the mode 'same'. Choose that mode.")
    size = (rounds or _ROUNDS, leaves or _LEAVES) if mode == "same" else None
    threads = devices.thread_count(n_jobs)
    device, environment = _resolve(device)
    libraries, absent = _libraries(peers, device)
    options = BinningOptions(
        BINS, categorical_features, as_markers(missing_values), negative_weights
    )
    labels = Labels(y, sample_weight, group=groups, time=times)
    problem = make_problem(X, labels, options, task, cv, random_state)
    trials = {
        name: Trial(contestant, problem.metrics, threads, device, random_state, ("save",))
        for name, contestant in _contestants(libraries, size).items()
    }
    saved = open_models(models, X)
    for name, model in saved.items():
        if name in (*trials, CONSTANT):
            raise ValueError(f"Another contestant is named {name!r}. Give the model another name.")
        trials[name] = SavedTrial(name, model, problem, threads, device)

    def split(name: str, fold: int) -> Split:
        return split_for(saved[name], problem, fold) if name in saved else problem.split(fold)

    def limit(name: str, step: str) -> float:
        if time_limit is None or trials[name].library == OURS:
            return inf
        return time_limit + (0 if step == "fit" else _START_SECONDS)

    n_folds = len(problem.folds)
    turns = runner.run(trials, split, n_folds, limit=limit, environment=environment)
    with closing(turns):
        *_, outcomes = summary.reported(turns, n_folds) if verbose else turns
    entries = summary.entries_of(outcomes, problem, saved.keys())
    setup = summary.setup_of(problem, cv, size, device, threads)
    notes = summary.notes_on(entries, problem, absent)
    given = problem.positions
    folds = [(given[train], given[test]) for train, test in problem.folds]
    return Comparison(entries, *problem.metrics, setup, notes, folds)


def _resolve(device: str) -> tuple[str, dict[str, str]]:
    """The kind of device, and the variables that leave a process only the chosen GPU."""
    if devices.for_training(device, n_jobs=None, work=None, holder=None).name == "cpu":
        return "cpu", {}
    index = int(device.partition(":")[2] or 0)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return "cuda", {"CUDA_VISIBLE_DEVICES": visible.split(",")[index] if visible else str(index)}


def _libraries(asked: Iterable[str] | None, device: str) -> tuple[list[str], list[str]]:
    """The peers to run, and those that are passed over because they are not installed."""
    usable = [peer for peer in PEERS if peer != CUML or device == "cuda"]
    if asked is None:
        return list(filter(installed, usable)), [peer for peer in usable if not installed(peer)]
    names = [asked] if isinstance(asked, str) else list(asked)
    peers = list(dict.fromkeys(str(name).strip().lower() for name in names))
    for peer in peers:
        if peer not in PEERS:
            raise ValueError(f"There is no peer {peer!r}. Choose among {', '.join(PEERS)}.")
        if peer not in usable:
            raise ValueError("cuML runs only on a GPU. Choose the device cuda, or leave it out.")
        if not installed(peer):
            raise ModuleNotFoundError(f"{peer} is not installed. Install it, or leave it out.")
    return peers, []


def _contestants(peers: list[str], size: tuple[int, int] | None) -> dict[str, Contestant]:
    """cuML has no booster, so gputree's forest joins it. The automatic booster has no set size."""
    families = [*([] if size else [AUTO]), BOOSTING, *([FOREST] if CUML in peers else [])]
    entries = {_OURS[family]: (OURS, family) for family in families}
    entries |= {PEERS[peer]: (peer, FOREST if peer == CUML else BOOSTING) for peer in peers}
    return {name: of_size(*e, *size) if size else Contestant(*e) for name, e in entries.items()}
