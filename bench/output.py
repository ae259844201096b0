"""What the benchmark commands share: their options, tables of text and result files."""

import json
from collections.abc import Callable, Collection
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated, Any, NamedTuple, NoReturn

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from gputree._atomic import atomic_write

DataOption = Annotated[
    Path | None, typer.Option(help="Folder of the real tables.", show_default="$GPUTREE_DATA/data")
]
MarkdownOption = Annotated[Path | None, typer.Option(help="Also write the tables here.")]
NamesOption = Annotated[list[str] | None, typer.Option(help="Repeatable. Default: all.")]
ThreadsOption = Annotated[int, typer.Option(min=1, help="For every contestant.")]

log = Console(stderr=True, markup=False).print


class Grid(NamedTuple):
    """A table of plain text, for the terminal or for Markdown."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]

    def show(self, console: Console) -> None:
        names = Column(self.header[0], no_wrap=True)
        others = (Column(name, overflow="fold") for name in self.header[1:])
        table = Table(names, *others, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for row in self.rows:
            table.add_row(*map(Text, row))
        console.print(Text(self.title, "bold"), table, *map(Text, self.notes), sep="\n")

    def markdown(self) -> str:
        rows = [self.header, ["---"] * len(self.header), *self.rows]
        table = "\n".join("| " + " | ".join(map(_cell, row)) + " |" for row in rows)
        return "\n\n".join([f"### {self.title}", table, *self.notes]) + "\n"


def _cell(text: str) -> str:
    return text.replace("|", r"\|")


def conclude(grids: list[Grid], markdown: Path | None, passed: bool = True) -> NoReturn:
    """Show a command's tables, write them if it was asked to, and exit with 1 unless it passed."""
    for grid in grids:
        grid.show(Console())
    if markdown:
        markdown.write_text("\n".join(grid.markdown() for grid in grids), encoding="utf-8")
    raise typer.Exit(0 if passed else 1)


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def write_json(path: Path, content: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(json.dumps(content, indent=1).encode())


def check_choices(option: str, values: list[str] | None, known: Collection[str]) -> list[str]:
    """Return the names given to a repeatable option, or joined by commas. By default, all."""
    names = [name.strip() for value in values or [] for name in value.split(",")]
    if unknown := [name for name in names if name not in known]:
        raise typer.BadParameter(f"{unknown[0]!r} is none of {', '.join(known)}", param_hint=option)
    return list(dict.fromkeys(names or known))
