"""Callbacks, which a fit loop calls as its rounds finish. A true result ends the fit."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from gputree.kernels.communicator import Communicator

# The scores so far; higher is better. The name of an evaluation set, such as "train" or
# "validation", is the key of its first metric. Further metrics have keys such as "validation/f1".
History = Mapping[str, Sequence[float]]
Callback = Callable[[int, History], bool | None]  # It gets the number of finished rounds.


class Deadline:
    """Ends the fit at a time of ``time.monotonic``, in the same round on every worker."""

    def __init__(self, deadline: float, communicator: Communicator) -> None:
        self._deadline = deadline
        self._communicator = communicator

    def __call__(self, n_rounds: int, history: History) -> bool:
        return n_rounds > 0 and self._communicator.any(time.monotonic() > self._deadline)


class EarlyStopping:
    """Ends the fit when none of the last ``patience`` scores beats the one before them by ``tol``.

    It reads the series ``name`` of the history, from position ``first``.
    """

    def __init__(self, name: str, patience: int, tol: float, first: int = 0) -> None:
        self._name = name
        self._patience = patience
        self._tol = tol
        self._first = first

    def __call__(self, n_rounds: int, history: History) -> bool:
        return self.rounds_left(history) == 0

    def rounds_left(self, history: History) -> int:
        """How many more rounds the fit is sure to need, up to ``patience``."""
        scores = history[self._name]
        best_since = -float("inf")
        n_left = self._patience
        for age in range(min(self._patience + 1, len(scores) - self._first)):
            if best_since <= scores[-1 - age] + self._tol:
                n_left = self._patience - age
            best_since = max(best_since, scores[-1 - age])
        return n_left


def checked_callbacks(given: Any) -> list[Callable[..., object]]:
    """The user's ``callbacks``, which are None or some functions, as a list."""
    if callable(given):
        raise TypeError("callbacks is a list of functions. Write callbacks=[function].")
    callbacks = list(given or ())
    for callback in callbacks:
        if not callable(callback):
            raise TypeError(
                f"callbacks holds a {type(callback).__name__}. Give it functions, which are "
                "called as callback(round_number, scores)."
            )
    return callbacks


class UserCallback:
    """Calls ``callback(round_number, scores)`` after each round, with the latest scores."""

    def __init__(self, callback: Callable[..., object], communicator: Communicator) -> None:
        self._callback = callback
        self._communicator = communicator
        self._has_started = False

    def __call__(self, n_rounds: int, history: History) -> bool:
        if not self._has_started:  # The loop's first call comes before any round.
            self._has_started = True
            return False
        latest = {name: scores[-1] for name, scores in history.items()}
        return self._communicator.any(bool(self._callback(n_rounds, latest)))


@contextmanager
def progress_bar(verbose: int, total: int) -> Iterator[Callback]:
    """The bar that ``verbose`` shows on standard error."""
    if not verbose:
        yield lambda n_rounds, history: False
        return
    from rich import progress as bars
    from rich.console import Console
    from rich.markup import escape

    columns = (
        "Training",
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        "{task.description}",
    )
    with bars.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)

        def update(n_rounds: int, history: History) -> None:
            sets = [key for key in history if key != "train" and "/" not in key]
            note = f"{escape(sets[-1])} score {history[sets[-1]][-1]:.5g}" if sets else None
            bar.update(task, completed=n_rounds, description=note)

        yield update
