"""Test scores on a table, for the commands that judge accuracy: accuracy, options and parity."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench import tables
from bench.output import write_json
from gputree.comparison import machine, runner
from gputree.comparison.contestants import OURS, Contestant, installed, version
from gputree.comparison.runner import Outcome
from gputree.comparison.trial import Rows, Trial

# These have little or nothing to learn, and a model must not lose to a constant on them.
GENERATED = {
    "200 rows": "log loss",
    "noise": "log loss",
    "noisy numbers": "RMSE",
    "rare counts": "Poisson deviance",
}
_GENERATED_TEST_ROWS = 50_000


class Problem(NamedTuple):
    name: str
    split: Callable[[int], tuple[Rows, Rows]]  # the training and test rows of each turn
    metrics: tuple[str, ...]  # The first is the loss.


def problem(table: str, data: Path | None) -> Problem:
    """A real table with a quarter held out, or a generated one."""
    if table in GENERATED:
        return Problem(table, partial(_generate, table), (GENERATED[table],))
    rows = tables.real(table, data)
    split = partial(tables.quartered, rows)
    if table in tables.REGRESSIONS:
        return Problem(table, split, ("RMSE",))
    return Problem(table, split, ("log loss",) if rows.weight is None else ("log loss", "AUC"))


def _generate(table: str, seed: int) -> tuple[Rows, Rows]:
    random = np.random.default_rng(seed)
    n_train = {"200 rows": 200, "rare counts": 20_000}.get(table, 2_000)
    n = n_train + _GENERATED_TEST_ROWS
    X = pd.DataFrame(random.standard_normal((n, 10))).add_prefix("x")
    X["text"] = pd.Categorical(np.char.add("c", random.integers(0, 100, n).astype(str)))
    weak = 0.5 * X["x0"].to_numpy()
    if table == "rare counts":
        exposure = random.uniform(0.05, 1, n)
        rows = Rows(random.poisson(exposure * np.exp(weak / 2 - 5)) / exposure, exposure, X=X)
    elif table == "noisy numbers":
        rows = Rows(random.standard_normal(n), X=X)
    else:
        rows = Rows((weak * (table == "200 rows") + random.logistic(size=n) > 0).astype(int), X=X)
    return rows.take(slice(n_train)), rows.take(slice(n_train, n))


def measure(
    problem: Problem,
    contestants: dict[str, Contestant],
    rounds: int,
    threads: int,
    cache: Path | None = None,
) -> dict[str, Outcome]:
    """Run the contestants. The peers' turns are kept in `cache`, by version and machine."""
    setup = f"{problem.name}, {problem.metrics}, {rounds} turns, {threads} threads"
    keys = {
        name: f"{name} {version(c.library)}, {setup}, {machine.describe()}"
        for name, c in contestants.items()
        if cache and c.library != OURS and installed(c.library)
    }
    known = json.loads(cache.read_text("utf-8")) if cache and cache.exists() else {}
    kept = {name: Outcome(turns=known[key]) for name, key in keys.items() if key in known}
    trials = {
        name: Trial(contestant, problem.metrics, threads)
        for name, contestant in contestants.items()
        if name not in kept
    }
    *_, outcomes = runner.run(trials, lambda _, turn: problem.split(turn), rounds, in_process=True)
    if cache and (
        new := {keys[n]: o.turns for n, o in outcomes.items() if n in keys and not o.problem}
    ):
        write_json(cache, known | new)
    for name, outcome in outcomes.items():
        if outcome.problem:
            raise tables.UnavailableError(f"{name}: {outcome.problem}")
    return kept | outcomes
