"""Memory when streaming a file, and the speed-up on Dask: `python -m bench.scale`."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import typer

import gputree
from bench.output import check_choices, in_new_process
from bench.tables import FEWEST_ROWS, events
from bench.timer import timed
from gputree.comparison import machine

FILE_ROWS = 20_000_000
MOST_BYTES = 1.5e9
CLUSTER_ROWS = 2_000_000
LEAST_SPEED_UP = 1.6
_PARTS = ["memory", "dask"]
_TREES = 32
_ROUNDS = 30
_ROW_GROUP = 1_000_000
_PARTITIONS = 8
_WARM_UP_ROWS = 140_000  # over the sample's size, so that every kernel of the real run is used

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def forest(depth: int, **parameters: Any) -> Any:
    return gputree.RandomForestClassifier(
        _TREES, max_depth=depth, device="cpu", random_state=0, **parameters
    )


def booster() -> Any:
    return gputree.HistGradientBoostingClassifier(
        max_iter=_ROUNDS, max_depth=6, max_leaf_nodes=None, early_stopping=False, device="cpu"
    )


_FOREST = f"a forest of {_TREES} trees of depth 16"
_CLUSTER_MODELS = {_FOREST: lambda: forest(16), f"{_ROUNDS} boosting rounds of depth 6": booster}


def write_events(path: Path, n_rows: int) -> None:
    def group(first: int) -> pa.Table:
        X, y = events(min(_ROW_GROUP, n_rows - first), seed=first // _ROW_GROUP)
        return pa.table({**{f"x{j}": column for j, column in enumerate(X.T)}, "label": y})

    with pq.ParquetWriter(path, group(n_rows - 1).schema, use_dictionary=False) as writer:
        for first in range(0, n_rows, _ROW_GROUP):
            writer.write_table(group(first))


def _train_from(path: Path) -> tuple[int, float, float]:
    binning = timed(lambda: gputree.Dataset.from_file(path, target="label", n_jobs=2), cold=True)
    training = timed(lambda: forest(12, n_jobs=2).fit(binning.result), cold=True)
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


def _scattered(client: Any, array: np.ndarray) -> Any:
    import dask.array as da

    blocks = np.array_split(array, _PARTITIONS)
    placed = zip(client.scatter(blocks, hash=False), blocks, strict=True)
    return da.concatenate([da.from_delayed(at, block.shape, block.dtype) for at, block in placed])


def _time_cluster(n_workers: int, n_rows: int, repeats: int) -> dict[str, tuple[float, str]]:
    """Each model's median time and fingerprint, from raw rows in the workers' memory."""
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        memory_limit=0,
    )
    found = {}
    with cluster, Client(cluster) as client:
        table = [_scattered(client, array) for array in events(n_rows, seed=0)]
        for name, make in _CLUSTER_MODELS.items():
            gputree.distributed.fit(
                make(), *(part[:: n_rows // _WARM_UP_ROWS or 1] for part in table)
            )
            timing = timed(partial(gputree.distributed.fit, make(), *table), repeats)
            found[name] = timing.median, timing.result.fingerprint_
    return found


def measure_speed_up(n_rows: int, repeats: int) -> bool:
    """Only the forest has a target for its speed."""
    alone, together = (_time_cluster(n, n_rows, repeats) for n in (1, 2))
    met = []
    for name in _CLUSTER_MODELS:
        one, first = alone[name]
        two, second = together[name]
        target = f" (target: {LEAST_SPEED_UP} at {CLUSTER_ROWS:,} rows)" if name == _FOREST else ""
        print(
            f"{n_rows:,} rows, {name}: 1 worker {one:.2f} s, 2 workers {two:.2f} s, "
            f"{one / two:.2f} times as fast{target}; "
            f"{'the same model' if first == second else 'DIFFERENT MODELS'}"
        )
        met.append(first == second and (not target or one / two >= LEAST_SPEED_UP))
    return all(met)


@app.command()
def main(
    part: Annotated[list[str] | None, typer.Option(help="memory or dask; both by default.")] = None,
    scale: Annotated[float, typer.Option(min=0, help="A factor for the rows.")] = 1.0,
    repeats: Annotated[int, typer.Option(min=1, help="Timed fits on each cluster.")] = 3,
    folder: Annotated[Path | None, typer.Option(help="Where to put the 2.2 GB file.")] = None,
) -> None:
    """Measure the two targets. At full size, a miss is exit status 1."""
    parts = check_choices("--part", part, _PARTS)
    print(machine.describe())
    met = []
    if "memory" in parts:
        met.append(measure_memory(max(FEWEST_ROWS, round(FILE_ROWS * scale)), folder))
    if "dask" in parts:
        met.append(measure_speed_up(max(FEWEST_ROWS, round(CLUSTER_ROWS * scale)), repeats))
    raise typer.Exit(int(scale == 1 and not all(met)))


if __name__ == "__main__":
    app()
