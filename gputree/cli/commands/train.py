"""``gputree train``"""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gputree.cli._flags import (
    Device,
    Json,
    TablePath,
    check_device,
    check_output,
    flag,
    reads_tables,
)
from gputree.cli._models import Family, Task, parse_settings
from gputree.cli._terminal import count, say, say_json

if TYPE_CHECKING:
    from gputree.cli._training import Outcome
    from gputree.data.files import ReadOptions

_HOLDOUT = 0.2


@reads_tables
def train(
    file: TablePath,
    *,
    target: Annotated[str, flag("COLUMN", "The column to predict.")],
    out: Annotated[Path, flag("MODEL", "Where to save the model.")],
    model: Annotated[Family, typer.Option(help="The kind of model.")] = Family.FOREST,
    settings: Annotated[
        list[str] | None, flag("NAME=VALUE", "A parameter of the model. Repeatable.", "--set")
    ] = None,
    task: Annotated[Task | None, typer.Option(help="Inferred from the target by default.")] = None,
    weight: Annotated[str | None, flag("COLUMN", "The column of row weights.")] = None,
    ignore: Annotated[list[str] | None, flag("COLUMNS", "Columns to leave out: a,b,c.")] = None,
    categorical: Annotated[
        list[str] | None, flag("COLUMNS", "Columns whose numbers are categories: a,b,c.")
    ] = None,
    valid: Annotated[
        Path | None, flag("FILE", "Score on this file, and train on every row of the first.")
    ] = None,
    holdout: Annotated[
        float | None,
        flag("SHARE", f"The share of rows kept for the score: {_HOLDOUT}, unless set. May be 0."),
    ] = None,
    device: Device = "auto",
    seed: Annotated[int, flag("N", "Seeds the model and the split.", min=0, max=2**32 - 1)] = 0,
    as_json: Json = False,
    reading: "ReadOptions",
) -> None:
    """Train a model on a table, score it on held-out rows, and save it.

    \b
    Examples:
      gputree train penguins.csv --target species --out penguins.gputree
      gputree train sales.parquet --target price --out sales.gputree \\
        --model boosting --set max_iter=500 --ignore id,notes
    """
    if holdout is not None and valid is not None:
        raise ValueError("--valid gives the rows to score on, so leave out --holdout.")
    if holdout is not None and not 0 <= holdout < 1:
        raise ValueError(f"--holdout takes a share, at least 0 and less than 1, not {holdout}.")
    check_output(out, file, valid)
    parameters = {"device": device, "random_state": seed, "verbose": int(sys.stderr.isatty())}
    parameters |= parse_settings(settings or [])
    check_device(device)

    from gputree.cli._training import Roles, fit, read_problem, split

    roles = Roles(target, weight, ignore or [], categorical or [], task)
    problem = read_problem(file, roles, reading)
    rows = split(problem, valid, _HOLDOUT if holdout is None else holdout, seed)
    outcome = fit(problem, rows, model, parameters, out)
    if as_json:
        say_json(_as_json(outcome, out))
    else:
        _say(outcome, out)


def _as_json(outcome: "Outcome", out: Path) -> dict[str, Any]:
    return {
        "model": str(out),
        "estimator": type(outcome.model).__name__,
        "task": outcome.task,
        **outcome.model.metadata_,
        "training_rows": len(outcome.rows.training),
        "device": outcome.model.device_,
        "seconds": outcome.seconds,
        "fingerprint": outcome.model.fingerprint_,
        "scores": outcome.scores and asdict(outcome.scores),
    }


def _say(outcome: "Outcome", out: Path) -> None:
    from gputree.cli._score_tables import say_summary

    model, scores = outcome.model, outcome.scores
    say(f"Trained {type(model).__name__} on {model.device_} in {outcome.seconds:.2f} s.")
    if scores is None:
        say("No rows were held out, so there is no score.")
    else:
        weighted = "Weighted score" if scores.weighted else "Score"
        say(f"{weighted} on {count(scores.rows, 'held-out row')}:")
        say_summary(scores)
    say(f"Saved {out}, trained on {outcome.rows.description}.")
