"""The list of commands, and the handling of their errors."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from gputree.cli import _terminal
from gputree.cli.commands.bin import bin
from gputree.cli.commands.compare import compare
from gputree.cli.commands.compile import compile
from gputree.cli.commands.doctor import doctor
from gputree.cli.commands.evaluate import evaluate
from gputree.cli.commands.export import export
from gputree.cli.commands.gains import gains
from gputree.cli.commands.import_ import import_
from gputree.cli.commands.predict import predict
from gputree.cli.commands.report import report
from gputree.cli.commands.show import show
from gputree.cli.commands.train import train
from gputree.data.cautions import trusting_categories

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    train,
    predict,
    evaluate,
    show,
    report,
    compare,
    export,
    gains,
    bin,
    compile,
    doctor,
):
    app.command()(command)
app.command("import")(import_)


@app.callback(invoke_without_command=True)
def _overview(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Decision trees, forests and boosting: the same model on the CPU and on CUDA.

    \b
    Example:
      gputree train penguins.csv --target species --out penguins.gputree
    """
    if version:
        import gputree

        _terminal.say(f"gputree {gputree.__version__}")
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit: with 1 for bad input, and 2 for a wrong use of the flags."""
    # Arrow's own allocator reserves a gigabyte of addresses, which counts against ``ulimit -v``.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Python's last collection would take a second after a run that compiled kernels.
    atexit.register(gc.freeze)
    try:
        with warnings.catch_warnings(), trusting_categories():
            warnings.showwarning = lambda message, *_, **__: _terminal.note(f"Warning: {message}")
            app(arguments, prog_name="gputree")
    except (ValueError, TypeError, RuntimeError, OSError, ImportError, MemoryError) as error:
        if os.environ.get("GPUTREE_TRACEBACK"):
            raise
        _terminal.note(f"Error: {_explain(error)}")
        sys.exit(1)


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return f"out of memory. Use fewer rows or smaller trees (--set max_depth=16). {error}"
    return str(error)
