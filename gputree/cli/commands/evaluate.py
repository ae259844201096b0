"""``gputree evaluate``"""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from gputree.cli._flags import Device, Json, ModelPath, TablePath, check_device, flag, reads_tables
from gputree.cli._terminal import count, say, say_json

if TYPE_CHECKING:
    from gputree.data.files import ReadOptions


@reads_tables
def evaluate(
    model: ModelPath,
    file: TablePath,
    *,
    target: Annotated[str | None, flag("COLUMN", "By default, the target of training.")] = None,
    weight: Annotated[str | None, flag("COLUMN", "By default, the weights of training.")] = None,
    unweighted: Annotated[bool, typer.Option("--unweighted", help="Count rows alike.")] = False,
    device: Device = "auto",
    as_json: Json = False,
    reading: "ReadOptions",
) -> None:
    """Score a model on a table whose target is known.

    Classes get accuracy, AUC, log loss, each class's efficiency and purity, and the confusion
    matrix. Numbers get RMSE, MAE and R^2.

    \b
    Example:
      gputree evaluate penguins.gputree more-penguins.csv
    """
    if unweighted and weight is not None:
        raise ValueError("Pass --weight or --unweighted, not both.")
    check_device(device)

    from gputree.cli._saved import SavedModel
    from gputree.cli._score_tables import say_classes, say_summary
    from gputree.cli._scores import ClassificationScores, score

    saved = SavedModel.load(model, device)
    target = target or saved.training.target
    if target is None:
        raise ValueError(f"{model} does not name its target. Pass --target COLUMN.")
    table = saved.open(file, reading)
    if weight is None and not unweighted:
        weight = saved.training.weight
        if weight is not None and weight not in table:
            raise ValueError(
                f"{file} has no column {weight!r}, which gave the weights in training. "
                "Pass --weight COLUMN or --unweighted."
            )
    scores = score(saved.model, saved.examples(table, target, weight))

    if as_json:
        say_json({"task": saved.task, "target": target, "weight": weight, **asdict(scores)})
        return
    weighted = "" if weight is None else f", weighted by {weight!r}"
    say(f"Score on {count(scores.rows, 'row')} of {file}{weighted}:")
    say_summary(scores)
    if isinstance(scores, ClassificationScores):
        say_classes(scores)
