"""``python -m bench.tasks NAME`` runs the ``main`` of the module of that name in this folder."""

from importlib import import_module
from pathlib import Path

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True)


@app.callback()
def tasks() -> None:
    """Measure one kind of task or of validation."""


for path in sorted(Path(__file__).parent.glob("[!_]*.py")):
    app.command(path.stem)(import_module(f"bench.tasks.{path.stem}").main)

if __name__ == "__main__":
    app()
