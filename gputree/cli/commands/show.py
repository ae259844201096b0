"""``gputree show``"""

from typing import TYPE_CHECKING, Annotated, Any

import gputree
from gputree.cli._flags import Json, ModelPath, check_tree_number, flag
from gputree.cli._terminal import say, say_json, say_table

if TYPE_CHECKING:
    from gputree.cli.inputs.saved import SavedModel

_MOST_COLUMNS = 30


def show(
    model: ModelPath,
    *,
    tree: Annotated[int | None, flag("N", "Print an ensemble's Nth tree, from 0.", min=0)] = None,
    depth: Annotated[int, flag("N", "How many levels of a tree to print.", min=0)] = 5,
    as_json: Json = False,
) -> None:
    """Describe a saved model: its size, its columns and, for a tree or with --tree, the cuts.

    \b
    Example:
      gputree show penguins.gputree --tree 0 --depth 3
    """
    from gputree.cli.inputs.saved import SavedModel

    saved = SavedModel(gputree.load(model))
    fitted = saved.model
    columns = _columns(saved)
    text = _tree_text(fitted, tree, depth)

    if as_json:
        say_json({**_facts(saved), "trees": saved.n_trees, "columns": columns, "tree": text})
        return
    say(str(fitted.describe()).rstrip())
    if saved.training.target is not None:
        say(f"\nTrained to predict {saved.training.target!r} on {saved.training.trained_on}.")
    say()
    _say_columns(columns)
    if text is not None:
        say(f"\n{text.rstrip()}")


def _tree_text(model: Any, number: int | None, depth: int) -> str | None:
    if number is None and not hasattr(model, "tree_"):
        return None
    check_tree_number(model, number)
    return gputree.export_text(model, tree_index=number, max_depth=depth)


def _facts(saved: "SavedModel") -> dict[str, Any]:
    model = saved.model
    training = saved.training
    return {
        "estimator": type(model).__name__,
        "task": saved.task,
        "target": training.target,
        "weight": training.weight,
        "group": training.group,
        "time": training.time,
        "classes": saved.classes() or None,
        "trained_on": training.trained_on,
        "parameters": model.get_params(),
        "fingerprint": model.fingerprint_,
    }


def _columns(saved: "SavedModel") -> list[dict[str, Any]]:
    schema = saved.schema
    importances = saved.model.feature_importances_
    columns = []
    for i in range(schema.n_features):
        name = schema.name(i)
        kind = "category" if i in schema.categories else "number"
        kind = time.kind if (time := (schema.times or {}).get(i)) else kind
        kind = saved.training.columns.get(name, kind)
        columns.append({"name": name, "kind": kind, "importance": float(importances[i])})
    return columns


def _say_columns(columns: list[dict[str, Any]]) -> None:
    by_importance = sorted(columns, key=lambda column: -column["importance"])
    header = ["column", *list(columns[0])[1:]]
    say_table((list(column.values()) for column in by_importance[:_MOST_COLUMNS]), header)
    if len(columns) > _MOST_COLUMNS:
        say(f"... and {len(columns) - _MOST_COLUMNS:,} more, which --json lists.")
