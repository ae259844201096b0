"""The rows that ``train`` fits and those that it scores: held out, in folds, or another file's."""

from dataclasses import dataclass
from pathlib import Path

from gputree.cli._terminal import count, note
from gputree.cli.inputs.examples import Examples
from gputree.cli.inputs.problem import Problem
from gputree.cli.training.divider import Divider, find_copies
from gputree.cli.training.folds import Folds, make_folds
from gputree.data.files import TableFile
from gputree.data.files._numbers import markers_of
from gputree.data.files._options import remembered_notations
from gputree.model.schema import as_markers


@dataclass(frozen=True)
class Split:
    """The rows to train on, a description of them, and the rows to score on."""

    training: Examples
    scoring: Examples | None
    description: str
    holdout: float = 0.0
    seed: int = 0
    folds: Folds | None = None  # if set, the rows to score on are those of training
    n_copies: int = 0
    valid: Path | None = None  # a file to score on, which only the fitted model can read


def split(problem: Problem, valid: Path | None, share: float, seed: int) -> Split:
    """Score on the file `valid` if there is one, or else on a share of the training file."""
    examples = problem.examples
    if valid is not None:
        if not problem.columns:
            raise ValueError(f"{problem.path} has no column names to find in --valid.")
        file = TableFile(valid, problem.reading, notations=remembered_notations(problem.remembered))
        keys = problem.keys.for_scoring(problem.target.task)
        for name in filter(None, [*problem.columns, *problem.target.names, problem.weight, *keys]):
            file.find(name)  # so that no fit is wasted
        return Split(examples, None, _all_rows(problem), valid=valid)
    if not share:
        return Split(examples, None, _all_rows(problem))
    divider = _divider(problem, seed)
    fold = divider.hold_out(share)
    if not fold.held.any():
        return Split(examples, None, _all_rows(problem))
    training, scoring = examples.where(~fold.untrained), examples.where(fold.held)
    note(f"Holding out {count(len(scoring), 'row')} for the score; --holdout 0 trains on all.")
    if n_unused := len(examples) - len(training) - len(scoring):
        note(f"Leaving out {count(n_unused, 'later row')} of groups that began before those.")
    description = _some_rows(problem, len(training))
    return Split(training, scoring, description, share, seed, n_copies=divider.n_copies)


def split_in_folds(problem: Problem, n_folds: int, by: str | None, seed: int) -> Split:
    """Train on every row, and score each with another model that never saw it."""
    examples = problem.examples
    divider = Divider(examples, problem.target.task, seed) if by else _divider(problem, seed)
    folds = make_folds(problem.files, examples, problem.target, n_folds, by, problem.keys, divider)
    scoring = examples.where(folds.scored)
    return Split(examples, scoring, _all_rows(problem), 0.0, seed, folds, divider.n_copies)


def _divider(problem: Problem, seed: int) -> Divider:
    copies = find_copies(problem.examples, as_markers(markers_of(problem.reading)))
    divider = Divider(problem.examples, problem.target.task, seed, copies)
    if divider.n_copies:
        note(f"Found {count(divider.n_copies, 'repeated row')}. Copies are held out together.")
    return divider


def _some_rows(problem: Problem, n_rows: int) -> str:
    rows = f"{n_rows:,} of the {count(len(problem.examples), 'row')} of {problem.path.name}"
    group, time, _ = problem.keys
    if time is not None:
        return f"the earliest {rows}, by {time!r}"
    return f"a random {rows}" + ("" if group is None else f", in whole groups of {group!r}")


def _all_rows(problem: Problem) -> str:
    return f"all {count(len(problem.examples), 'row')} of {problem.path.name}"
