"""Arguments and flags that several commands take."""

import inspect
import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gputree.cli._models import NegativeWeights, Task
from gputree.cli._terminal import count

if TYPE_CHECKING:
    from gputree.data.files import ReadOptions

FOLD_TABLE = "folds.csv"  # in the folder of --save-folds


def fold_path(folder: Path, fold: int) -> Path:
    return folder / f"fold{fold}.gputree"


def flag(metavar: str, help: str, *names: str, **settings: Any) -> Any:
    """An option that takes a value."""
    return typer.Option(*names, metavar=metavar, help=help, **settings)


ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.")]
TablePath = Annotated[
    Path,
    typer.Argument(metavar="FILE", help="CSV, TSV, Parquet (or a folder), ARFF, LIBSVM or ROOT."),
]
TargetColumn = Annotated[str | None, flag("COLUMN", "By default, the target of training.")]
WeightColumn = Annotated[str | None, flag("COLUMN", "By default, the weights of training.")]
Unweighted = Annotated[bool, typer.Option("--unweighted", help="Count rows alike.")]
TablePaths = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="CSV, TSV, Parquet (or a folder), ARFF, LIBSVM or ROOT; or a quoted pattern.",
    ),
]
TaskFlag = Annotated[Task | None, typer.Option(help="Inferred from the target by default.")]
Weight = Annotated[str | None, flag("COLUMN", "The column of row weights.")]
Group = Annotated[
    str | None,
    flag("COLUMN", "Groups, such as patients or queries: none is divided by a hold-out."),
]
Time = Annotated[str | None, flag("COLUMN", "Dates or numbers: the latest rows are held out.")]
Event = Annotated[
    str | None, flag("COLUMN", "For survival: 1 if the target is an event's time, 0 if censored.")
]
Ignore = Annotated[list[str] | None, flag("COLUMNS", "Columns to leave out: a,b,c.")]
Categorical = Annotated[
    list[str] | None, flag("COLUMNS", "Columns whose numbers are categories: a,b,c.")
]
FeaturePatterns = Annotated[
    list[str] | None, flag("PATTERNS", "Use only these columns, such as 'DER_*,PRI_*,mass'.")
]
TrainingWeightPolicy = Annotated[
    NegativeWeights | None,
    typer.Option(help="What training does with negative weights. By default they are an error."),
]
ScoringWeightPolicy = Annotated[
    NegativeWeights, typer.Option(help="What the scores do with negative weights.")
]
Device = Annotated[str, flag("NAME", "auto, cpu, cuda or cuda:N.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def _read_options(
    format: Annotated[
        str | None, flag("NAME", "csv, parquet, arff, libsvm or root; else by the extension.")
    ] = None,
    separator: Annotated[
        str | None, flag("CHAR", "What separates cells; or 'tab' or 'space'.")
    ] = None,
    decimal: Annotated[str | None, flag("CHAR", "The decimal mark: '.' or ','.")] = None,
    skip_rows: Annotated[int | None, flag("N", "Lines above the header.")] = None,
    no_header: Annotated[bool, typer.Option("--no-header", help="The first row is data.")] = False,
    row_names: Annotated[
        bool, typer.Option("--row-names", help="Each row starts with its name, as in R's files.")
    ] = False,
    encoding: Annotated[str, flag("NAME", "The text encoding, such as cp1252.")] = "utf-8",
    date_format: Annotated[str | None, flag("FORMAT", "Such as %d/%m/%Y.")] = None,
    first_year: Annotated[
        int | None, flag("YEAR", "A year of two digits lies in the hundred years from this one.")
    ] = None,
    time_format: Annotated[str | None, flag("FORMAT", "What 58:30 is: hh:mm or mm:ss.")] = None,
    missing: Annotated[
        list[str] | None, flag("VALUE", "A value that means 'missing', such as -999. Repeatable.")
    ] = None,
    literal: Annotated[
        list[str] | None, flag("VALUE", "A value such as NA that is not missing. Repeatable.")
    ] = None,
    root_tree: Annotated[str | None, flag("NAME", "The tree to read from a ROOT file.")] = None,
    first_index: Annotated[
        int | None, flag("N", "The index of an array's first column in a LIBSVM file: 0 or 1.")
    ] = None,
) -> "ReadOptions":
    from gputree.data.files._options import SEPARATOR_WORDS, FlagOptions

    return FlagOptions(
        separator=None if separator is None else SEPARATOR_WORDS.get(separator, separator),
        decimal=decimal,
        skip_rows=skip_rows,
        encoding=encoding,
        date_format=date_format,
        missing=tuple(missing or ()),
        literal=tuple(literal or ()),
        root_tree=root_tree,
        no_header=no_header,
        row_names=row_names,
        format=format,
        time_format=time_format,
        first_year=first_year,
        first_index=first_index,
    )


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags for reading files, which it gets as its parameter `reading`."""
    shared = inspect.signature(_read_options).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]

    @wraps(command)
    def with_flags(**arguments: Any) -> None:
        reading = _read_options(**{name: arguments.pop(name) for name in shared})
        command(**arguments, reading=reading)

    with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_flags


def check_device(device: str) -> None:
    """Refuse, before any work is done, a device that is unknown or cannot be used."""
    from gputree.kernels import devices

    if device != "auto":
        devices.for_training(device, n_jobs=None, work=None, holder=None)


def check_tree_number(model: Any, number: int | None) -> None:
    """Refuse a ``--tree`` that the model does not have."""
    from gputree.model.model import model_of

    if number is not None and number >= (n_trees := len(model_of(model))):
        raise ValueError(f"--tree counts from 0, and this model has {count(n_trees, 'tree')}.")


def check_output(out: Path, *inputs: Path | None, name: str = "--out") -> None:
    """Refuse, before any work is done, a path that cannot be written or that is also read."""
    if out.is_dir():
        raise ValueError(f"{name} {out} is a folder. Name a file.")
    if not out.parent.is_dir():
        raise ValueError(f"{name} {out}: the folder {out.parent} does not exist.")
    if not os.access(out if out.exists() else out.parent, os.W_OK):
        raise ValueError(f"{name} {out} cannot be written: permission denied.")
    for path in inputs:
        if path is None or not out.exists():
            continue
        if out.samefile(path) or out.resolve().is_relative_to(path.resolve()):
            raise ValueError(f"{name} would overwrite the input {path}. Name another file.")
