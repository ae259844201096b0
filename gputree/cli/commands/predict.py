"""``gputree predict``"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gputree.cli._flags import (
    Device,
    Json,
    ModelPath,
    TablePath,
    check_device,
    check_output,
    flag,
    reads_tables,
)
from gputree.cli._terminal import count, say, say_json

if TYPE_CHECKING:
    from gputree.data.files import ReadOptions


@reads_tables
def predict(
    model: ModelPath,
    file: TablePath,
    *,
    out: Annotated[
        Path | None, flag("FILE", "A .csv, .tsv, .csv.gz or .parquet file; else standard output.")
    ] = None,
    proba: Annotated[bool, typer.Option("--proba", help="Add each class's probability.")] = False,
    shap: Annotated[
        bool, typer.Option("--shap", help="Add each column's share in the raw score: SHAP values.")
    ] = False,
    quantiles: Annotated[
        str | None, flag("SHARES", "Add a quantile forest's quantiles: 0.05,0.5,0.95.")
    ] = None,
    keep: Annotated[list[str] | None, flag("COLUMNS", "Input columns to copy: a,b,c.")] = None,
    device: Device = "auto",
    as_json: Json = False,
    reading: "ReadOptions",
) -> None:
    """Predict each row of a table.

    Columns are found by name and read as they were in training; others are ignored. MODEL may be
    the folder of 'train --fold-by --save-folds': each row then gets the model that never saw it.

    \b
    Example:
      gputree predict penguins.gputree new.csv --proba --keep id --out predictions.csv
    """
    if out is not None:
        check_output(out, model, file)
    check_device(device)

    from gputree.cli._fold_models import FoldPredictions, fold_paths
    from gputree.cli._predictions import Predictions, for_terminal
    from gputree.cli.inputs.examples import find_columns
    from gputree.cli.inputs.saved import SavedModel
    from gputree.data.files import write_csv, write_tables

    paths = fold_paths(model) if model.is_dir() else [model]
    models = [SavedModel.load(path, device) for path in paths]
    table = models[0].open(file, reading)
    kept = find_columns(table, keep or [])
    predictions: Predictions | FoldPredictions
    if not model.is_dir():
        predictions = Predictions(models[0], table, kept, proba, shap, quantiles)
    elif shap:
        raise ValueError(f"--shap explains one model. Name one of those in {model}.")
    elif quantiles is not None:
        raise ValueError(f"--quantiles takes one model. Name one of those in {model}.")
    else:
        predictions = FoldPredictions(models, table, kept, proba)
    is_shown = sys.stdout.isatty() if out is None else out.is_char_device()
    batches = map(for_terminal, predictions) if is_shown else predictions
    if out is None and as_json:
        say_json([row for batch in predictions for row in batch.to_pylist()])
    elif out is None:
        write_csv(batches, sys.stdout.buffer)
    else:
        write_tables(batches, out)
        if as_json:
            say_json({"out": str(out), "rows": predictions.rows_done, "columns": predictions.names})
        else:
            say(f"Wrote {count(predictions.rows_done, 'prediction')} to {out}.")
