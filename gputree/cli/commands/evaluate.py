"""``gputree evaluate``"""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from gputree.cli._flags import (
    Device,
    Event,
    Json,
    ModelPath,
    ScoringWeightPolicy,
    TablePath,
    TargetColumn,
    Unweighted,
    WeightColumn,
    check_device,
    flag,
    reads_tables,
)
from gputree.cli._models import NegativeWeights, Task
from gputree.cli._terminal import count, note, say, say_json

if TYPE_CHECKING:
    from gputree.data.files import ReadOptions


@reads_tables
def evaluate(
    model: ModelPath,
    file: TablePath,
    *,
    target: TargetColumn = None,
    weight: WeightColumn = None,
    group: Annotated[str | None, flag("COLUMN", "For a ranker: the query of each row.")] = None,
    event: Event = None,
    unweighted: Unweighted = False,
    negative_weights: ScoringWeightPolicy = NegativeWeights.KEEP,
    device: Device = "auto",
    as_json: Json = False,
    reading: "ReadOptions",
) -> None:
    """Score a model on a table whose target is known.

    Classes get accuracy, AUC, log loss, each class's recall and precision, and the confusion
    matrix. Weighted classes have their accuracy only in --json. Numbers get RMSE, MAE and R^2.
    A ranker gets NDCG, and a model of survival its concordance.
    Several quantiles get their pinball loss, and several labels their AUC and log loss.

    \b
    Example:
      gputree evaluate penguins.gputree more-penguins.csv
    """
    check_device(device)

    from gputree.cli.inputs.examples import Keys
    from gputree.cli.inputs.saved import SavedModel, digest
    from gputree.cli.training.column_scores import LabelScores, QuantileScores
    from gputree.cli.training.score_tables import (
        say_classes,
        say_labels,
        say_quantiles,
        say_summary,
    )
    from gputree.cli.training.scores import ClassificationScores, compare, order_scores, predict

    saved = SavedModel.load(model, device)
    table = saved.open(file, reading)
    target, weight = saved.roles(table, target, weight, unweighted, takes_columns=True)
    if group is not None and saved.task is not Task.RANKING:
        raise ValueError(f"--group gives a ranker's queries, but the task is {saved.task}.")
    given = Keys(group or saved.training.group or table.group, None, event or saved.training.event)
    examples = saved.examples(
        table, target, weight, negative_weights, given.for_scoring(saved.task)
    )
    record = saved.training
    if record.digest is not None and record.digest == digest(table, reading, len(examples)):
        note(
            f"Warning: The model was trained on {record.trained_on}, so this score flatters it. "
            "Use another file, or the held-out score of 'gputree train' or 'gputree report'."
        )
    outputs = predict(saved.model, examples.X)
    if saved.task.is_ordering:
        scores = order_scores(saved.task, examples, outputs.predicted)
    else:
        scores = compare(examples, outputs)

    if as_json:
        say_json({"task": saved.task, "target": target, "weight": weight, **asdict(scores)})
        return
    weighted = "" if weight is None else f", weighted by {weight!r}"
    say(f"Score on {count(scores.rows, 'row')} of {file}{weighted}:")
    say_summary(scores)
    if isinstance(scores, ClassificationScores):
        say_classes(scores)
    elif isinstance(scores, QuantileScores):
        say_quantiles(scores)
    elif isinstance(scores, LabelScores):
        say_labels(scores, target.split(","))
