"""Time C4.5 beside Weka's J48, and the pruning of a large tree: `python -m bench.textbook`."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
import typer
from rich.console import Console
from typer import Option

import gputree
from bench.output import Grid
from bench.tables import UnavailableError, read_real
from bench.timer import timed
from gputree.comparison import machine

WEKA = Path("/usr/share/java/weka.jar")  # where Debian's package puts it

app = typer.Typer(add_completion=False)


class Fit(NamedTuple):
    leaves: int
    nodes: int
    seconds: float

    def cells(self) -> list[str]:
        return [f"{self.leaves:,}", f"{self.nodes:,}", f"{self.seconds:.3f}"]


def j48(table: pd.DataFrame, repeats: int, *options: str, weka: Path = WEKA) -> Fit:
    """Fit Weka's J48 to a table of numbers and categories, whose last column is the class."""
    import arff

    if not (weka.exists() and shutil.which("javac")):
        raise UnavailableError("J48 needs Weka and a JDK: apt-get install weka default-jdk")
    attributes = [
        (name, list(column.cat.categories) if column.dtype == "category" else "NUMERIC")
        for name, column in table.items()
    ]
    rows = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.arff")
        path.write_text(arff.dumps({"relation": "table", "attributes": attributes, "data": rows}))
        timer = Path(__file__).with_name("TimeJ48.java")
        command = ["java", "-cp", str(weka), str(timer), str(path), str(repeats), *options]
        leaves, nodes, seconds = map(float, subprocess.check_output(command, text=True).split())
    return Fit(int(leaves), int(nodes), seconds)


def _fastest(make_tree: Callable[[], Any], repeats: int) -> Fit:
    timing = timed(make_tree, repeats)
    return Fit(timing.result.get_n_leaves(), timing.result.tree_.node_count, timing.least)


def race(table: pd.DataFrame, repeats: int, weka: Path) -> Grid:
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    fit = partial(gputree.C45Classifier(n_jobs=1).fit, table.iloc[:, :-1], table.iloc[:, -1])
    rows = [["gputree", *_fastest(fit, repeats).cells()]]
    notes = ["One thread each."]
    try:
        rows.append(["Weka's J48", *j48(table, repeats, weka=weka).cells()])
    except UnavailableError as error:
        notes.append(f"{error}.")
    return Grid(
        f"C4.5 on adult, {len(table):,} rows", ["", "Leaves", "Nodes", "Seconds"], rows, notes
    )


def noisy(n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows whose full tree has about one node for every two."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 6), np.float32)
    return X, (X[:, 0] + X[:, 1] > 1) ^ (rng.random(n_rows) < 0.3)


def prunings(n_rows: int, repeats: int) -> Grid:
    training = noisy(n_rows, 0)
    held = noisy(n_rows // 4, 1)
    tree = gputree.DecisionTreeClassifier().fit(*training)
    requests: dict[str, tuple[Any, ...]] = {
        "reduced_error": ("reduced_error", *held),
        "cost_complexity": ("cost_complexity", *held),
        "pessimistic": ("pessimistic",),
        "pessimistic, with raising": ("pessimistic", *training),
        "chi2": ("chi2",),
        "mdl": ("mdl",),
    }
    rows = [
        [name, *_fastest(partial(tree.prune, *request), repeats).cells()]
        for name, request in requests.items()
    ]
    title = f"Pruning {tree.tree_.node_count:,} nodes"
    note = f"{n_rows:,} training rows, and {len(held[1]):,} for validation."
    return Grid(title, ["Method", "Leaves", "Nodes", "Seconds"], rows, [note])


@app.command()
def main(
    data: Annotated[Path | None, Option(help="The folder that holds adult.parquet.")] = None,
    scale: Annotated[float, Option(min=0.001, max=1, help="The share of the rows to use.")] = 1.0,
    repeats: Annotated[int, Option(min=2, help="The best counts; the first warms up.")] = 3,
    weka: Annotated[Path, Option(help="Weka's jar.")] = WEKA,
) -> None:
    """Time C4.5 beside Weka's J48 on adult, and each way of pruning a million nodes."""
    console = Console(markup=False, highlight=False)
    console.print(machine.describe())
    try:
        adult = read_real("adult", data)
        race(adult[: int(len(adult) * scale)], repeats, weka).show(console)
    except UnavailableError as error:
        console.print(f"C4.5 is left out: {error}.")
    prunings(int(2_000_000 * scale), repeats).show(console)


if __name__ == "__main__":
    app(prog_name="python -m bench.textbook")
