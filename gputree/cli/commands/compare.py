"""``gputree compare``"""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import gputree
from gputree._extras import import_extra
from gputree.cli._flags import (
    Categorical,
    Device,
    FeaturePatterns,
    Group,
    Ignore,
    Json,
    TablePath,
    TaskFlag,
    Time,
    TrainingWeightPolicy,
    Weight,
    check_device,
    check_output,
    flag,
    reads_tables,
)
from gputree.cli._models import NegativeWeights
from gputree.cli._terminal import note, say, say_json

if TYPE_CHECKING:
    from gputree.cli.inputs.problem import Problem
    from gputree.comparison.saved import Saved
    from gputree.data.files import ReadOptions


class Mode(StrEnum):
    DEFAULTS = "defaults"
    SAME = "same"


@reads_tables
def compare(
    file: TablePath,
    *,
    target: Annotated[str, flag("COLUMN", "The column to predict.")],
    out: Annotated[Path | None, flag("FILE", "Also write an HTML page, with charts.")] = None,
    mode: Annotated[
        Mode, typer.Option(help="Each library at its defaults, or all of the same size.")
    ] = Mode.DEFAULTS,
    rounds: Annotated[int | None, flag("N", "For --mode same: 100.", min=1)] = None,
    leaves: Annotated[int | None, flag("N", "For --mode same: 31.", min=2)] = None,
    peers: Annotated[
        list[str] | None,
        flag("NAMES", "Of scikit-learn,xgboost,lightgbm,catboost,cuml, or none. Default: all."),
    ] = None,
    saved: Annotated[
        list[Path] | None,
        flag("MODEL", "A model of gputree, XGBoost or LightGBM to score too. Repeatable."),
    ] = None,
    folds: Annotated[int, flag("K", "The number of folds.", min=2)] = 3,
    group: Group = None,
    time: Time = None,
    task: TaskFlag = None,
    weight: Weight = None,
    negative_weights: TrainingWeightPolicy = None,
    features: FeaturePatterns = None,
    ignore: Ignore = None,
    categorical: Categorical = None,
    time_limit: Annotated[
        float, flag("SECONDS", "Stop a peer whose fit takes longer. 0 is no limit.", min=0)
    ] = 600,
    device: Device = "auto",
    threads: Annotated[int | None, flag("N", "For every library. Default: all.", min=1)] = None,
    seed: Annotated[int, flag("N", "Seeds the folds and the models.", min=0, max=2**30)] = 0,
    as_json: Json = False,
    reading: "ReadOptions",
) -> None:
    """Train gputree and the other installed libraries on a table, and compare them.

    \b
    Examples:
      gputree compare penguins.csv --target species --out penguins.html
      gputree compare sales.parquet --target price --mode same --rounds 500 --time date
    """
    if out is not None:
        check_output(out, file, *saved or [])
        for module in ("jinja2", "matplotlib"):
            import_extra(module, "compare")
    if mode is not Mode.SAME and (rounds or leaves):
        raise ValueError("--rounds and --leaves are for --mode same. Add that.")
    if negative_weights is NegativeWeights.KEEP:
        raise ValueError("The peers cannot keep negative weights. Choose drop or absolute.")
    if task is not None and task.is_ordering:
        raise ValueError(f"compare takes classification and regression, and not {task}.")
    check_device(device)

    from gputree.cli.inputs.examples import Keys
    from gputree.cli.inputs.problem import Roles, read_problem
    from gputree.data.files._numbers import markers_of

    columns = (features or [], ignore or [], categorical or [])
    roles = Roles(target, weight, *columns, task, negative_weights, keys=Keys(group, time))
    problem = read_problem(file, roles, reading, stream=False, in_memory=True)
    examples = problem.examples
    names = [name for text in peers or [] for name in text.split(",") if name != "none"]
    result = gputree.compare(
        examples.X,
        **examples.arguments(),
        mode=mode.value,
        rounds=rounds,
        leaves=leaves,
        peers=names if peers else None,
        models={str(path): _open_saved(path, problem) for path in saved or []},
        cv=folds,
        task=problem.target.task.value,
        missing_values=markers_of(reading),
        negative_weights=problem.negative_weights.value,
        time_limit=time_limit or None,
        device=device,
        n_jobs=threads,
        random_state=seed,
    )
    if as_json:
        say_json(result.to_dict())
    else:
        say(str(result))
    if out is not None:
        result.save_page(out, f"Models of “{problem.target.name}” in {file.name}")
        note(f"Wrote {out}.")


def _open_saved(path: Path, problem: "Problem") -> "Saved":
    """A model gets the file read as its own training file was, as in ``gputree evaluate``."""
    from gputree.cli.inputs.saved import SavedModel
    from gputree.comparison.saved import Saved, open_model

    saved = SavedModel(open_model(path))
    try:
        file = saved.open(problem.path, problem.reading)
        own = saved.examples(file, problem.target.name, problem.weight, NegativeWeights.ABSOLUTE)
        if len(own) != len(problem.examples):
            raise ValueError("It takes other targets for missing. Pass its --missing or --literal.")
    except ValueError as error:
        raise ValueError(f"The model {path} cannot be compared. {error}") from error
    return Saved(saved.model, own.X, own.y)
