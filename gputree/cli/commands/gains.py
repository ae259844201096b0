"""``gputree gains``"""

from typing import TYPE_CHECKING, Annotated

import gputree
from gputree.cli._flags import (
    Categorical,
    Device,
    FeaturePatterns,
    Ignore,
    Json,
    TablePath,
    TaskFlag,
    TrainingWeightPolicy,
    Weight,
    flag,
    reads_tables,
)
from gputree.cli._terminal import say, say_json

if TYPE_CHECKING:
    from gputree.data.files import ReadOptions


@reads_tables
def gains(
    file: TablePath,
    *,
    target: Annotated[str, flag("COLUMN", "The column to predict.")],
    task: TaskFlag = None,
    weight: Weight = None,
    negative_weights: TrainingWeightPolicy = None,
    features: FeaturePatterns = None,
    ignore: Ignore = None,
    categorical: Categorical = None,
    device: Device = "auto",
    as_json: Json = False,
    reading: "ReadOptions",
) -> None:
    """Show what a split on each column would gain at the root of a tree.

    \b
    Example:
      gputree gains penguins.csv --target species
    """
    from gputree.cli.inputs.problem import Roles, read_problem

    if task is not None and task.is_ordering:
        raise ValueError(f"There are no such gains for {task}. Use --task regression.")
    roles = Roles(
        target, weight, features or [], ignore or [], categorical or [], task, negative_weights
    )
    problem = read_problem(file, roles, reading, stream=False, in_memory=True)
    rows = problem.examples.under(problem.negative_weights)
    if rows.weights_or_ones().min() < 0:
        raise ValueError(
            "These gains have no meaning with negative weights. Pass --negative-weights drop or "
            "absolute."
        )
    found = gputree.split_gains(
        rows.X, rows.y, rows.weight, task=problem.target.task, device=device
    )
    if as_json:
        say_json(found.to_dict())
    else:
        say(str(found))
