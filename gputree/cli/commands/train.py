"""``gputree train``"""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gputree.cli._flags import (
    Categorical,
    Device,
    Ignore,
    Json,
    TablePaths,
    TaskFlag,
    Weight,
    check_device,
    check_output,
    flag,
    reads_tables,
)
from gputree.cli._models import SINGLE_TREES, Family, Pruning, parse_settings
from gputree.cli._terminal import count, say, say_json

if TYPE_CHECKING:
    from gputree.cli._training import Outcome
    from gputree.data.files import ReadOptions

_HOLDOUT = 0.2


@reads_tables
def train(
    file: TablePaths,
    *,
    target: Annotated[
        str | None, flag("COLUMN", "The column to predict. A binned dataset knows its own.")
    ] = None,
    out: Annotated[Path, flag("MODEL", "Where to save the model.")],
    model: Annotated[Family, typer.Option(help="The kind of model.")] = Family.FOREST,
    settings: Annotated[
        list[str] | None, flag("NAME=VALUE", "A parameter of the model. Repeatable.", "--set")
    ] = None,
    prune: Annotated[Pruning | None, typer.Option(help="Prune a single tree.")] = None,
    task: TaskFlag = None,
    weight: Weight = None,
    ignore: Ignore = None,
    categorical: Categorical = None,
    valid: Annotated[
        Path | None, flag("FILE", "Score on this file, and train on every row of the first.")
    ] = None,
    holdout: Annotated[
        float | None,
        flag("SHARE", f"The share of rows kept for the score: {_HOLDOUT}, unless set. May be 0."),
    ] = None,
    device: Device = "auto",
    seed: Annotated[int, flag("N", "Seeds the model and the split.", min=0, max=2**32 - 1)] = 0,
    stream: Annotated[
        bool, typer.Option("--stream", help="Read in batches, as a large file always is.")
    ] = False,
    scheduler: Annotated[str | None, flag("ADDRESS", "Train on this Dask cluster.")] = None,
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

    from gputree.data.streams import find_files
    from gputree.model.file import is_container

    check_output(out, *find_files(file), valid)
    is_binned = file.is_file() and is_container(file)
    if target is None and not is_binned:
        raise typer.BadParameter("name the column to predict.", param_hint="--target")
    if is_binned and holdout:
        raise ValueError(f"{file} holds only bins, which cannot be scored. Use --valid FILE.")
    parameters = {"device": device, "random_state": seed, "verbose": int(sys.stderr.isatty())}
    parameters |= parse_settings(settings or [])
    if prune is not None and model not in SINGLE_TREES:
        raise ValueError("--prune is for a single tree. Add --model tree, id3 or c45.")
    stops_early = model is Family.TREE and parameters.get("n_iter_no_change")
    in_memory = bool(prune or stops_early)
    if in_memory and (stream or is_binned or scheduler):
        raise ValueError(
            "--prune and n_iter_no_change need the rows in memory. Train on the table itself, "
            "without --stream or --scheduler."
        )
    if scheduler is None:
        check_device(device)

    from gputree.cli._datasets import open_dataset
    from gputree.cli._training import Roles, cluster, fit, read_problem, split, with_validation

    roles = Roles(target, weight, ignore or [], categorical or [], task)
    with cluster(scheduler) as client:
        if is_binned:
            problem = open_dataset(file, roles, reading)
            holdout = 0
        else:
            problem = read_problem(file, roles, reading, stream, in_memory=in_memory)
        rows = split(problem, valid, _HOLDOUT if holdout is None else holdout, seed)
        if stops_early or (prune is not None and prune.needs_validation):
            rows = with_validation(rows, problem.target.task, seed)
        outcome = fit(problem, rows, model, parameters, out, client, prune)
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

    model = outcome.model
    scores = outcome.scores
    say(f"Trained {type(model).__name__} on {model.device_} in {outcome.seconds:.2f} s.")
    if scores is None:
        say("No rows were held out, so there is no score.")
    else:
        weighted = "Weighted score" if scores.weighted else "Score"
        say(f"{weighted} on {count(scores.rows, 'held-out row')}:")
        say_summary(scores)
    say(f"Saved {out}, trained on {outcome.rows.description}.")
