"""What both benchmark commands share: tables of text, result files and option checks."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

DataOption = Annotated[
    Path | None, typer.Option(help="Folder of the real tables.", show_default="$GPUTREE_DATA/data")
]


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


def write_json(path: Path, content: Any) -> None:
    """Replace the file in one step, so that an interruption leaves the last whole version."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(path.name + ".part")
    draft.write_text(json.dumps(content, indent=1), encoding="utf-8")
    draft.replace(path)


def check_choices(option: str, values: list[str] | None, known: Collection[str]) -> list[str]:
    """Return the names given to a repeatable option, which also takes them joined by commas."""
    names = [name.strip() for value in values or [] for name in value.split(",")]
    if unknown := [name for name in names if name not in known]:
        raise typer.BadParameter(f"{unknown[0]!r} is none of {', '.join(known)}", param_hint=option)
    return list(dict.fromkeys(names))
