"""``gputree evaluate``"""

from dataclasses import asdict
from typing import TYPE_CHECKING

from gputree.cli._flags import (
    Device,
    Json,
    ModelPath,
    ScoringWeightPolicy,
    TablePath,
    TargetColumn,
    Unweighted,
    WeightColumn,
    check_device,
    reads_tables,
)
from gputree.cli._models import NegativeWeights
from gputree.cli._terminal import count, say, say_json

if TYPE_CHECKING:
    from gputree.data.files import ReadOptions


@reads_tables
def evaluate(
    model: ModelPath,
    file: TablePath,
    *,
    target: TargetColumn = None,
    weight: WeightColumn = None,
    unweighted: Unweighted = False,
    negative_weights: ScoringWeightPolicy = NegativeWeights.KEEP,
    device: Device = "auto",
    as_json: Json = False,
    reading: "ReadOptions",
) -> None:
    """Score a model on a table whose target is known.

    Classes get accuracy, AUC, log loss, each class's efficiency and purity, and the confusion
    matrix. Weighted classes have their accuracy only in --json. Numbers get RMSE, MAE and R^2.

    \b
    Example:
      gputree evaluate penguins.gputree more-penguins.csv
    """
    check_device(device)

    from gputree.cli.inputs.saved import SavedModel
    from gputree.cli.training.score_tables import say_classes, say_summary
    from gputree.cli.training.scores import ClassificationScores, compare, predict

    saved = SavedModel.load(model, device)
    table = saved.open(file, reading)
    target, weight = saved.roles(table, target, weight, unweighted)
    examples = saved.examples(table, target, weight, negative_weights)
    scores = compare(examples, predict(saved.model, examples.X))

    if as_json:
        say_json({"task": saved.task, "target": target, "weight": weight, **asdict(scores)})
        return
    weighted = "" if weight is None else f", weighted by {weight!r}"
    say(f"Score on {count(scores.rows, 'row')} of {file}{weighted}:")
    say_summary(scores)
    if isinstance(scores, ClassificationScores):
        say_classes(scores)
