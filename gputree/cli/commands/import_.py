"""``gputree import``"""

from pathlib import Path
from typing import Annotated, Any

import typer

import gputree
from gputree.cli._flags import Json, check_output, flag
from gputree.cli._terminal import count, listed, say, say_json
from gputree.cli.commands.export import check_model_name


def import_(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A file that XGBoost or LightGBM saved.")
    ],
    *,
    out: Annotated[Path, flag("FILE", "Where to save the gputree model.")],
    missing: Annotated[
        float | None, flag("NUMBER", "For XGBoost: its 'missing', which the file lacks.")
    ] = None,
    classes: Annotated[
        str | None, flag("A,B,...", "The labels of classes 0, 1 and so on, as text.")
    ] = None,
    names_from: Annotated[
        Path | None, flag("FILE", "For LightGBM: a table whose column names have the spaces.")
    ] = None,
    unpickle: Annotated[
        bool, typer.Option("--unpickle", help="MODEL is a pickle that you trust: run its code.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Convert a model of XGBoost, LightGBM or scikit-learn into a gputree model.

    \b
    Examples:
      gputree import booster.json --out model.gputree
      gputree import forest.joblib --unpickle --out forest.gputree
    """
    check_output(out, model, names_from)
    check_model_name(out)

    from gputree.export._inputs import metadata

    labels = None if classes is None else [label.strip() for label in classes.split(",")]
    source = _unpickled(model) if unpickle else model
    fitted = gputree.import_model(source, missing_values=missing, classes=labels)
    if names_from is not None:
        fitted._fitted_model = fitted._model.with_schema(names=_spelt_as_in(names_from, fitted))
    fitted.save(out)
    facts = metadata(fitted._model)
    kind, library = type(fitted).__name__, fitted.metadata_["imported_from"]
    if as_json:
        say_json({"file": str(out), "model": kind, "imported_from": library, **facts})
        return
    say(f"Wrote {out}: a {kind} of {count(len(fitted._model), 'tree')}, from {library}.")
    say(f"Columns: {listed(facts['features'])}")
    if facts["classes"]:
        say(f"Classes: {listed(facts['classes'])}")


def _unpickled(path: Path) -> object:
    import joblib

    try:
        return joblib.load(path)
    except OSError:
        raise
    except Exception as error:  # A pickle runs code, which may raise anything.
        raise ValueError(f"{path} cannot be unpickled: {error!r:.200}") from error


def _spelt_as_in(table: Path, fitted: Any) -> tuple[str, ...]:
    from gputree.data.files import TableFile
    from gputree.importing._columns import original_names

    if (names := fitted._model.schema.names) is None:
        raise ValueError("--names-from is for a model that has column names. Leave it out.")
    return original_names(names, TableFile(table).names)
