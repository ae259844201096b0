"""Memory when streaming a file, and the speed-up on Dask: `python -m bench.scale`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import pyarrow as pa
import pyarrow.parquet as pq
import typer

import gputree
from bench.output import Grid, MarkdownOption, check_choices, conclude, in_new_process
from bench.tables import FEWEST_ROWS, events
from bench.timer import timed
from gputree.comparison import machine

FILE_ROWS = 20_000_000
MOST_BYTES = 1.5e9
_PARTS = ["memory", "boosting", "forest"]
_TREES = 32
_ROW_GROUP = 1_000_000
_WARM_UP_ROWS = 140_000  # over the sample's size, so that every kernel of the real run is used

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def write_events(path: Path, n_rows: int) -> None:
    def group(first: int) -> pa.Table:
        X, y = events(min(_ROW_GROUP, n_rows - first), seed=first // _ROW_GROUP)
        return pa.table({**{f"x{j}": column for j, column in enumerate(X.T)}, "label": y})

    with pq.ParquetWriter(path, group(n_rows - 1).schema, use_dictionary=False) as writer:
        for first in range(0, n_rows, _ROW_GROUP):
            writer.write_table(group(first))


def _train_from(path: Path) -> tuple[int, float, float]:
    binning = timed(lambda: gputree.Dataset.from_file(path, target="label", n_jobs=2), cold=True)
    forest = gputree.RandomForestClassifier(
        _TREES, max_depth=12, device="cpu", random_state=0, n_jobs=2
    )
    training = timed(lambda: forest.fit(binning.result), cold=True)
    return machine.peak_bytes(), binning.median, training.median


def measure_memory(n_rows: int, folder: Path | None) -> bool:
    """The peak is a whole process's, interpreter included. An earlier one compiles the kernels."""
    with TemporaryDirectory(dir=folder) as scratch:
        path = Path(scratch, "events.parquet")
        for size in (min(n_rows, _WARM_UP_ROWS), n_rows):
            write_events(path, size)
            peak, binning, training = in_new_process(_train_from, path)
        print(
            f"{n_rows:,} rows, {path.stat().st_size / 1e9:.2f} GB of Parquet, {_TREES} trees of "
            f"depth 12, 2 threads: peak {peak / 1e9:.3f} GB (target: {MOST_BYTES / 1e9} at "
            f"{FILE_ROWS:,} rows); binning {binning:.1f} s, training {training:.1f} s"
        )
    return peak <= MOST_BYTES


def measure_cluster(parts: list[str], scale: float, repeats: int) -> tuple[list[Grid], bool]:
    from bench import cluster  # Dask would count towards the memory of the other part.

    models = {"boosting": cluster.BOOSTER, "forest": cluster.FOREST}
    n_rows = max(FEWEST_ROWS, round(cluster.ROWS * scale))
    with cluster.two_workers() as client:
        found = [cluster.measure(client, models[part], n_rows, repeats) for part in parts]
    return [grid for grids, _ in found for grid in grids], all(met for _, met in found)


@app.command()
def main(
    part: Annotated[
        list[str] | None, typer.Option(help="memory, or on Dask boosting or forest. Default: all.")
    ] = None,
    scale: Annotated[float, typer.Option(min=0, help="A factor for the rows.")] = 1.0,
    repeats: Annotated[int, typer.Option(min=1, help="Timed fits of each kind on Dask.")] = 3,
    folder: Annotated[Path | None, typer.Option(help="Where to put the 2.2 GB file.")] = None,
    markdown: MarkdownOption = None,
) -> None:
    """Measure the targets. At full size, a miss is exit status 1."""
    parts = check_choices("--part", part, _PARTS)
    print(machine.describe())
    n_rows = max(FEWEST_ROWS, round(FILE_ROWS * scale))
    is_small = "memory" not in parts or measure_memory(n_rows, folder)
    on_dask = [name for name in parts if name != "memory"]
    grids, is_fast = measure_cluster(on_dask, scale, repeats) if on_dask else ([], True)
    conclude(grids, markdown, scale != 1 or (is_small and is_fast))


if __name__ == "__main__":
    app()
