"""``gputree train``"""

import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gputree.cli._flags import (
    FOLD_TABLE,
    Categorical,
    Device,
    Event,
    FeaturePatterns,
    Group,
    Ignore,
    Json,
    TablePaths,
    TaskFlag,
    Time,
    TrainingWeightPolicy,
    Weight,
    check_device,
    check_output,
    flag,
    fold_path,
    reads_tables,
)
from gputree.cli._models import (
    SINGLE_TREES,
    Family,
    NegativeWeights,
    Pruning,
    chosen_settings,
    make_estimator,
    parse_settings,
)
from gputree.cli._terminal import count, note, say, say_json, say_table
from gputree.cli.commands.export import check_model_name

if TYPE_CHECKING:
    from gputree.cli.inputs.problem import Problem
    from gputree.cli.training.fitting import Outcome
    from gputree.data.files import ReadOptions

_HOLDOUT = 0.2


@reads_tables
def train(
    context: typer.Context,
    file: TablePaths,
    *,
    target: Annotated[
        str | None,
        flag(
            "COLUMN", "The column to predict, or labels as A,B,C. A binned dataset knows its own."
        ),
    ] = None,
    out: Annotated[Path, flag("MODEL", "Where to save the model.")],
    model: Annotated[
        Family | None,
        typer.Option(
            help="The kind of model: a forest unless set, or boosting to rank or for survival."
        ),
    ] = None,
    settings: Annotated[
        list[str] | None, flag("NAME=VALUE", "A parameter of the model. Repeatable.", "--set")
    ] = None,
    prune: Annotated[Pruning | None, typer.Option(help="Prune a single tree.")] = None,
    task: TaskFlag = None,
    weight: Weight = None,
    group: Group = None,
    time: Time = None,
    event: Event = None,
    negative_weights: TrainingWeightPolicy = None,
    features: FeaturePatterns = None,
    ignore: Ignore = None,
    categorical: Categorical = None,
    valid: Annotated[
        Path | None, flag("FILE", "Score on this file, and train on every row of the first.")
    ] = None,
    holdout: Annotated[
        float | None,
        flag("SHARE", f"The share of rows kept for the score: {_HOLDOUT}, unless set. May be 0."),
    ] = None,
    folds: Annotated[
        int | None, flag("K", "Score every row, each with a model of the other folds.", min=2)
    ] = None,
    fold_by: Annotated[
        str | None, flag("COLUMN", "Whole numbers, such as event numbers: the fold is that mod K.")
    ] = None,
    fold_predictions: Annotated[
        Path | None, flag("FILE", "Write each row's out-of-fold prediction: .csv or .parquet.")
    ] = None,
    save_folds: Annotated[
        Path | None, flag("FOLDER", f"Save each fold's model there, with {FOLD_TABLE}.")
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
        --model boosting --set max_iter=500 --ignore id,notes --time sold_on
      gputree train events.root --target label --out events.gputree --model auto \\
        --features 'DER_*,PRI_*' --weight w --negative-weights keep --folds 5 --fold-by event
      gputree train clicks.csv --target grade --task ranking --group query --out ranker.gputree
      gputree train trial.csv --target days --event died --out risk.gputree
    """
    with_folds = {"--fold-by": fold_by, "--fold-predictions": fold_predictions}
    _check_scoring_flags(valid, holdout, folds, with_folds | {"--save-folds": save_folds})
    if fold_by is not None and time is not None:
        raise ValueError("--time gives the folds, so leave out --fold-by.")
    parameters = {"device": device, "random_state": seed, "verbose": int(sys.stderr.isatty())}
    parameters |= parse_settings(settings or [])
    if scheduler is None:
        context.with_resource(_compiling_during_imports(parameters))

    from gputree.data.streams import find_files
    from gputree.model.file import is_container

    check_output(out, *find_files(file), valid)
    check_model_name(out)
    _check_fold_outputs(fold_predictions, save_folds, folds or 0, out, find_files(file))
    is_binned = file.is_file() and is_container(file)
    if target is None and not is_binned:
        raise typer.BadParameter("name the column to predict.", param_hint="--target")
    if is_binned and (holdout or folds):
        raise ValueError(f"{file} is binned already, and all its rows train. Use --valid FILE.")
    if prune is not None and model not in SINGLE_TREES:
        raise ValueError("--prune is for a single tree. Add --model tree, id3 or c45.")
    if prune is not None and negative_weights is NegativeWeights.KEEP:
        raise ValueError("--prune cannot keep negative weights. Choose drop or absolute.")
    stops_early = model is Family.TREE and parameters.get("n_iter_no_change")
    in_memory = bool(prune or stops_early)
    if in_memory and (stream or is_binned or scheduler):
        raise ValueError(
            "--prune and n_iter_no_change need the rows in memory. Train on the table itself, "
            "without --stream or --scheduler."
        )
    if scheduler is None:
        check_device(device)

    from gputree.cli.inputs.datasets import open_dataset
    from gputree.cli.inputs.examples import Keys
    from gputree.cli.inputs.problem import Roles, read_problem
    from gputree.cli.training.fitting import Trainer, cluster, train_and_score
    from gputree.cli.training.splits import split, split_in_folds
    from gputree.data.files._numbers import markers_of

    columns = (features or [], ignore or [], categorical or [])
    roles = Roles(
        target, weight, *columns, task, negative_weights, fold_by, Keys(group, time, event)
    )
    with cluster(scheduler) as client:
        if is_binned:
            problem = open_dataset(file, roles, reading)
            holdout = 0
        else:
            problem = read_problem(
                file, roles, reading, stream, in_memory=in_memory, takes_labels=True
            )
            parameters["missing_values"] = markers_of(reading) or None
        parameters["negative_weights"] = problem.negative_weights.value
        estimator = make_estimator(model, problem.target.task, parameters)
        trainer = Trainer(estimator, problem.target.task, seed, prune, client)
        with trainer.compiling(problem.examples):
            if folds is None:
                rows = split(problem, valid, _HOLDOUT if holdout is None else holdout, seed)
            else:
                rows = split_in_folds(problem, folds, fold_by, seed)
            outcome = train_and_score(problem, trainer, rows, out, save_folds)
    for path in filter(None, (fold_predictions, save_folds and save_folds / FOLD_TABLE)):
        _write_fold_predictions(outcome, problem, path)
    if as_json:
        say_json(_as_json(outcome, out))
    else:
        _say(outcome, out)
    _warn(outcome)


def _compiling_during_imports(parameters: dict[str, Any]) -> AbstractContextManager[None]:
    """The imports take seconds, in which another core can start on a first fit's kernels."""
    from gputree.kernels import cores, devices

    n_jobs = parameters.get("n_jobs") or cores.initial_threads()  # It is checked later.
    if not (devices.is_surely_cpu(parameters["device"]) and isinstance(n_jobs, int)):
        return nullcontext()
    return devices.compiling_ahead(devices.cpu(n_jobs), "finish and predict")


def _check_scoring_flags(
    valid: Path | None, holdout: float | None, folds: int | None, with_folds: dict[str, Any]
) -> None:
    ways = {"--valid": valid, "--folds": folds, "--holdout": holdout}
    if len(given := [name for name, value in ways.items() if value is not None]) > 1:
        raise ValueError(f"{given[0]} gives the rows to score on, so leave out {given[1]}.")
    if holdout is not None and not 0 <= holdout < 1:
        raise ValueError(f"--holdout takes a share, at least 0 and less than 1, not {holdout}.")
    for name, value in with_folds.items():
        if value is not None and folds is None:
            raise ValueError(f"{name} needs the number of folds. Add --folds K.")


def _check_fold_outputs(
    predictions: Path | None, folder: Path | None, n_folds: int, model: Path, inputs: list[Path]
) -> None:
    outputs = {} if predictions is None else {predictions: "--fold-predictions"}
    if folder is not None and folder.is_dir():
        paths = [folder / FOLD_TABLE, *(fold_path(folder, k) for k in range(n_folds))]
        outputs |= dict.fromkeys(paths, "--save-folds")
    elif folder is not None:
        if folder.exists():
            raise ValueError(f"--save-folds {folder} is a file. Name a folder.")
        outputs[folder] = "--save-folds"
    for path, name in outputs.items():
        if path.resolve() == model.resolve():
            raise ValueError(f"{name} would overwrite the model. Name another file.")
        check_output(path, *inputs, name=name)


def _write_fold_predictions(outcome: "Outcome", problem: "Problem", path: Path) -> None:
    from gputree.cli.training.folds import fold_table
    from gputree.data.files import write_tables

    folds = outcome.rows.folds
    assert folds is not None
    assert outcome.outputs is not None
    names = problem.target.names, problem.weight
    write_tables([fold_table(problem.examples, folds, outcome.outputs, *names)], path)
    note(f"Wrote {count(int(folds.scored.sum()), 'out-of-fold prediction')} to {path}.")


def _as_json(outcome: "Outcome", out: Path) -> dict[str, Any]:
    from gputree.metrics._drift import COUNTS_KEY

    return {
        "model": str(out),
        "estimator": type(outcome.model).__name__,
        "task": outcome.task,
        **{key: value for key, value in outcome.model.metadata_.items() if key != COUNTS_KEY},
        "training_rows": len(outcome.rows.training),
        "device": outcome.model.device_,
        "path": outcome.model.path_._asdict(),
        "seconds": outcome.seconds,
        "fingerprint": outcome.model.fingerprint_,
        "chosen_params": chosen_settings(outcome.model) or None,
        "scores": outcome.scores and asdict(outcome.scores),
        "constant": outcome.constant and asdict(outcome.constant),
    }


def _say(outcome: "Outcome", out: Path) -> None:
    from gputree.cli.training.score_tables import say_summary

    model = outcome.model
    scores = outcome.scores
    say(f"Trained {type(model).__name__} on {model.device_} in {outcome.seconds:.2f} s.")
    if not model.verbose:  # Otherwise the fit has printed it.
        say(str(model.path_))
    if chosen := chosen_settings(model):
        say("It chose:")
        say_table((f"  {name}", str(value)) for name, value in chosen.items())
    if scores is None:
        say("No rows were held out, so there is no score.")
    else:
        scored = count(scores.rows, "held-out row")
        if (folds := outcome.rows.folds) is not None:
            scored = f"{folds.describe_rows()}, held out in {folds.describe()}"
        say(f"{'Weighted score' if scores.weighted else 'Score'} on {scored}:")
        say_summary(scores, outcome.constant)
    say(f"Saved {out}, trained on {outcome.rows.description}.")


def _warn(outcome: "Outcome") -> None:
    from gputree.cli.training.score_tables import is_too_good, worse_than_constant

    if outcome.scores is None or outcome.constant is None:
        return
    if warning := worse_than_constant(outcome.model, outcome.scores, outcome.constant):
        note(f"Warning: {warning}")
    if is_too_good(outcome.scores):
        note(
            "A score this good often means that a column gives the target away. "
            "'gputree show' lists the model's columns, and --ignore leaves one out."
        )
