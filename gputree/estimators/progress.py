"""The bar that ``verbose`` shows on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(verbose: int, n_rounds: int) -> Iterator[Callable[[int, float | None], None]]:
    """Yields a function to call with the rounds just finished, and any validation score."""
    if not verbose:
        yield lambda n_more, score: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        "Training",
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        "{task.description}",
    )
    with bars.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("", total=n_rounds)

        def advance(n_more: int, score: float | None) -> None:
            note = None if score is None else f"validation score {score:.5g}"
            bar.update(task, advance=n_more, description=note)

        yield advance
