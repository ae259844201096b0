"""``gputree bin``"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from gputree.cli._flags import (
    Categorical,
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
    check_output,
    flag,
    reads_tables,
)
from gputree.cli._terminal import count, say, say_json

if TYPE_CHECKING:
    from gputree.data.files import ReadOptions


@reads_tables
def bin(
    file: TablePaths,
    *,
    target: Annotated[str, flag("COLUMN", "The column to predict.")],
    out: Annotated[Path, flag("DATASET", "Where to save the bins.")],
    max_bins: Annotated[int, flag("N", "The most bins of a column.", min=2, max=65535)] = 255,
    task: TaskFlag = None,
    weight: Weight = None,
    group: Group = None,
    time: Time = None,
    event: Event = None,
    negative_weights: TrainingWeightPolicy = None,
    features: FeaturePatterns = None,
    ignore: Ignore = None,
    categorical: Categorical = None,
    as_json: Json = False,
    reading: "ReadOptions",
) -> None:
    """Bin a table once, to train on it many times. It may be larger than memory.

    \b
    Example:
      gputree bin 'events/*.parquet' --target label --out events.bins
      gputree train events.bins --out events.gputree --valid test.parquet
    """
    from gputree.cli.inputs.datasets import save_dataset
    from gputree.cli.inputs.examples import Keys
    from gputree.cli.inputs.problem import Roles, read_problem
    from gputree.data.streams import find_files

    check_output(out, *find_files(file))
    columns = (features or [], ignore or [], categorical or [])
    roles = Roles(target, weight, *columns, task, negative_weights, keys=Keys(group, time, event))
    problem = read_problem(file, roles, reading, stream=False, takes_labels=True)
    dataset = save_dataset(problem, max_bins, out)
    n_rows, n_columns = dataset.shape
    size = out.stat().st_size
    if as_json:
        sizes = {"rows": n_rows, "max_bins": max_bins, "bytes": size}
        say_json({"dataset": str(out), **dataset.metadata, **sizes})
    else:
        shape = f"{count(n_rows, 'row')} and {count(n_columns, 'column')}"
        say(f"Saved {out}: {shape} in {count(size, 'byte')}.")
