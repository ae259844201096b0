"""Measure the host's part in a fit on a GPU, with no card: `python -m bench.host`."""

from typing import Annotated

import typer

from bench.host.parts import PARTS, measure
from bench.output import Grid, MarkdownOption, check_choices, conclude, in_new_process, log
from gputree.comparison import machine

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def main(
    part: Annotated[
        list[str] | None, typer.Option(help=f"Any of {', '.join(PARTS)}. Default: all.")
    ] = None,
    scale: Annotated[float, typer.Option(min=0.001, help="A factor for the rows.")] = 1.0,
    markdown: MarkdownOption = None,
) -> None:
    """Time the host's work on one thread. At full scale it needs about 10 GB of memory."""
    rows = []
    for name in check_choices("--part", part, PARTS):
        log(name)
        # The emulator has too few addresses for the large arrays of two parts.
        rows += [[name, *line] for line in in_new_process(measure, name, scale)]
    header = ["Part", "Work", "Measured"]
    conclude([Grid("The host's work", header, rows, [machine.describe()])], markdown)


if __name__ == "__main__":
    app(prog_name="python -m bench.host")
