"""A case of `python -m bench` as entrants of the runner, and their outcomes as its record."""

import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import gputree
from bench import tables
from bench.cases import SHAP, Case, Measure
from bench.contestants import LIGNUM, library_of
from bench.results import OURS_ON_A_TENTH, Record, Result
from bench.targets import Faster, Results, Scales
from gputree.comparison import contestants, machine, runner
from gputree.comparison.contestants import BOOSTING, LIGHTGBM, OURS
from gputree.comparison.runner import Facts, Outcome
from gputree.comparison.trial import Rows, Split, Trial, scores

_EXTRA_STEPS = {
    Measure.MEMORY: ("weigh",),
    Measure.SIZE: ("save", "weigh"),
    Measure.PREDICT_ROW: ("predict_row",),
    Measure.EXPLAIN: ("explain",),
}
_TRAINED_BY = {SHAP: OURS, LIGNUM: LIGHTGBM}
_EXPLAINED_ROWS = {BOOSTING: 10_000, "RandomForest": 500}


@dataclass(frozen=True)
class Plan:
    """How to run the cases; `python -m bench --help` explains each field."""

    cache: Path
    data: Path | None = None
    contestants: tuple[str, ...] = ()
    scale: float = 1.0
    threads: int = 2
    device: str = "cpu"
    repeats: int = 3
    slow: float = 10.0
    timeout: float = inf
    in_process: bool = False
    run: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="milliseconds"))

    def entrants(self, case: Case) -> list[str]:
        return [c for c in (OURS, *case.peers) if not self.contestants or c in self.contestants]

    def limit(self, case: Case, contestant: str, results: Results) -> float:
        """Return the timeout, stretched as far as the case's verdicts need."""
        if contestant not in case.peers:
            return inf
        races = (target for target in case.targets if isinstance(target, Faster))
        return max([self.timeout, *(race.patience(contestant, results) for race in races)])


class CaseTrial(Trial):
    """A trial with the steps that only some cases take."""

    def __init__(self, library: str, case: Case, plan: Plan) -> None:
        contestant = case.model.of(_TRAINED_BY.get(library, library))
        metrics = ("R^2", "RMSE") if case.table.regression else ("accuracy", "log loss")
        steps = _EXTRA_STEPS.get(case.measure, ())
        super().__init__(contestant, metrics, plan.threads, plan.device, last_steps=steps)
        self.library = library_of(library)

    def predict(self) -> Facts:
        return self._predict_compiled() if self.library == LIGNUM else super().predict()

    def _predict_compiled(self) -> Facts:
        """lignum compiles, tunes itself and gets the matrix that it likes best, all untimed."""
        X = np.ascontiguousarray(contestants.as_codes(self.test.X), np.float64)
        with TemporaryDirectory() as folder:
            self.model.booster_.save_model(path := Path(folder, "model.txt"))
            compiled = import_module(LIGNUM).load(path)
            compiled.compile(work_dir=folder, jobs=self.threads)
            compiled.autotune(X, self.threads)
            predicted, facts = self._time(
                "predict", lambda: compiled.predict(X, n_jobs=self.threads)
            )
        if self.is_classification and predicted.ndim == 1:
            predicted = np.column_stack([1 - predicted, predicted])
        return facts | scores(self.metrics, self.test, predicted)

    def predict_row(self) -> Facts:
        self.model.set_params(n_jobs=1)  # a pool of threads costs more than one row does
        return self._time("predict_row", partial(self._predict, self.test.X[:1]))[1]

    def explain(self) -> Facts:
        """A booster's values must add up to its raw scores, and shap's must be our forest's."""
        model, family = self.model, self.contestant.family
        X = self.test.take(slice(_EXPLAINED_ROWS[family])).X
        if self.library == OURS:
            if family != BOOSTING:
                model.set_params(n_jobs=1)  # The shap package has one thread.
                return self._time("explain", partial(model.shap_values, X))[1]
            values, facts = self._time("explain", partial(model.shap_values, X))
            sums = values.sum(axis=1) + model.expected_value_
            return facts | {"error": float(abs(sums - model.decision_function(X)).max())}
        if self.library == SHAP:
            explain = import_module(SHAP).TreeExplainer(gputree.export.to_shap(model)).shap_values
            values, facts = self._time("explain", partial(explain, X, check_additivity=False))
            return facts | {"error": float(abs(values - model.shap_values(X)).max())}
        if self.library == LIGHTGBM:
            return self._time("explain", partial(model.predict, X, pred_contrib=True))[1]
        matrix = partial(import_module("xgboost").DMatrix, X, enable_categorical=True)
        booster = model.get_booster()
        return self._time("explain", lambda: booster.predict(matrix(), pred_contribs=True))[1]

    def save(self) -> Facts:
        nodes = sum(int(tree.tree_.node_count) for tree in self.model.estimators_)
        return super().save() | {"nodes": nodes}

    def weigh(self) -> Facts:
        """A model's memory is what deleting it frees."""
        held = machine.resident_bytes()
        self.model = None
        freed = held and max(0, held - (machine.resident_bytes() or 0))
        return {"model_bytes": freed, "input_bytes": self.train.X.nbytes}


_FIRST_PROGRAM = """
import sys, time
began = time.perf_counter()
import numpy
from {module} import {family}Classifier as Estimator
X, y = numpy.load(sys.argv[1]).values()
Estimator({size}={trees}, max_depth={depth}, n_jobs={threads}).fit(X, y)
print(time.perf_counter() - began)
"""
_FIRST_COMMAND = """
import subprocess, sys, time
began = time.perf_counter()
command = "train", {table!r}, "--target", "species", "--out", sys.argv[1] + ".gputree"
options = "--model", {model!r}, "--set", "n_jobs={threads}"
subprocess.run([sys.executable, "-m", "gputree", *command, *options], check=True)
print(time.perf_counter() - began)
"""


class StartTrial:
    """A new interpreter's import and first fit, which that interpreter must time itself."""

    steps: tuple[str, ...] = ("start",)

    def __init__(self, library: str, case: Case, plan: Plan) -> None:
        module = "gputree" if library == OURS else "sklearn.ensemble"
        self.library = library
        is_booster = case.model.family == BOOSTING
        program = _FIRST_COMMAND if case.measure is Measure.FIRST_COMMAND else _FIRST_PROGRAM
        self.program = program.format(
            module=module,
            size="max_iter" if is_booster else "n_estimators",
            model="boosting" if is_booster else "forest",
            table=str(tables.PENGUINS),
            threads=plan.threads,
            **vars(case.model),
        )
        self.folder = plan.cache.resolve()
        self.is_first = case.measure.compiles

    def is_installed(self) -> bool:
        return contestants.installed(self.library)

    def load(self, split: Split) -> Facts:
        np.savez(self.folder / "start.npz", X=split[0].X, y=split[0].y)
        return {}

    def warm_up(self) -> Facts:
        self._run({})
        return {"version": contestants.version(self.library)}

    def start(self) -> Facts:
        with TemporaryDirectory() as empty:
            return self._run({"NUMBA_CACHE_DIR": empty} if self.is_first else {})

    def _run(self, variables: dict[str, str]) -> Facts:
        # The warm-up must leave bytecode, as pip does. Without it, imports take far longer.
        variables |= {"PYTHONDONTWRITEBYTECODE": ""}
        child = subprocess.run(
            [sys.executable, "-c", self.program, self.folder / "start.npz"],
            cwd=Path(__file__).parents[1],
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        if child.returncode:
            raise RuntimeError(child.stderr.strip().rpartition("\n")[2] or "the program died")
        said_compiling = "compiling" in (child.stdout + child.stderr).lower()
        return {"start seconds": float(child.stdout.split()[-1]), "said_compiling": said_compiling}


def _result(outcome: Outcome, step: str, run: str) -> Result:
    first = outcome.turns[0] if outcome.turns else {}

    def mean(*metrics: str) -> float | None:
        return next((outcome.mean(name) for name in metrics if name in first), None)

    return Result(
        run,
        outcome.facts.get("version"),
        outcome.values(f"{step} seconds"),
        device=outcome.facts.get("device"),
        over=None if outcome.turns else outcome.stopped_at,
        problem=outcome.problem,
        whole=outcome.is_over and not outcome.problem,
        score=mean("accuracy", "R^2"),
        loss=mean("log loss", "RMSE"),
        peak_bytes=first.get(f"{step} bytes"),
        **{name: fact for name, fact in first.items() if name in Result.__annotations__},
    )


def run(case: Case, plan: Plan) -> Iterator[Record]:
    """Run a case, yielding its record each time that a turn has added to it."""
    timed_step = case.measure.step
    trial = StartTrial if timed_step == "start" else CaseTrial
    folder = tables.store(case.table, plan.scale, plan.data, plan.cache)
    folders = dict.fromkeys(plan.entrants(case), folder)
    entrants = {who: trial(who, case, plan) for who in folders}
    if OURS in entrants and case.table.rows and any(isinstance(t, Scales) for t in case.targets):
        tenth = replace(case.table, rows=case.table.rows // 10)
        folders[OURS_ON_A_TENTH] = tables.store(tenth, plan.scale, plan.data, plan.cache)
        entrants[OURS_ON_A_TENTH] = trial(OURS, case, plan)

    def split(who: str, turn: int) -> Split:
        X, y, X_test, y_test = tables.load(folders[who])
        return Rows(y, X=X), Rows(y_test, X=X_test)

    rows, columns = tables.shape(folder)
    work = f"{case.measure}: {case.model}; {case.table.source} {rows:,} x {columns:,}"
    results: Results = {}
    for outcomes in runner.run(
        entrants,
        split,
        plan.repeats if case.measure.repeated else 1,
        limit=lambda who, step: plan.limit(case, who, results) if step == timed_step else inf,
        has_had_enough=lambda outcome: outcome.turns[0][f"{timed_step} seconds"] > plan.slow,
        in_process=plan.in_process,
    ):
        results.update({who: _result(o, timed_step, plan.run) for who, o in outcomes.items()})
        yield Record(work, dict(results))
