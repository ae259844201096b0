"""``gputree show``"""

from typing import TYPE_CHECKING, Annotated, Any

import gputree
from gputree.cli._flags import Json, ModelPath, flag
from gputree.cli._terminal import count, say, say_json, say_table

if TYPE_CHECKING:
    from gputree.cli._saved import SavedModel

_MOST_COLUMNS = 30


def show(
    model: ModelPath,
    *,
    tree: Annotated[int | None, flag("N", "Print an ensemble's Nth tree, from 0.", min=0)] = None,
    depth: Annotated[int, flag("N", "How many levels of a tree to print.", min=0)] = 5,
    as_json: Json = False,
) -> None:
    """Describe a saved model: its size, its columns and, for a tree, its cuts.

    \b
    Example:
      gputree show penguins.gputree --tree 0 --depth 3
    """
    from gputree.cli._saved import SavedModel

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
    is_tree = hasattr(model, "tree_")
    if number is None and not is_tree:
        return None
    trees = [model] if is_tree else getattr(model, "estimators_", None)
    if trees is None:
        raise ValueError(f"The trees of a {type(model).__name__} cannot be printed one by one.")
    if (number or 0) >= len(trees):
        raise ValueError(f"--tree counts from 0, and this model has {count(len(trees), 'tree')}.")
    return gputree.export_text(trees[number or 0], max_depth=depth)


def _facts(saved: "SavedModel") -> dict[str, Any]:
    model = saved.model
    training = saved.training
    return {
        "estimator": type(model).__name__,
        "task": saved.task,
        "target": training.target,
        "weight": training.weight,
        "classes": saved.labels() or None,
        "trained_on": training.trained_on,
        "parameters": model.get_params(),
        "fingerprint": model.fingerprint_,
    }


def _columns(saved: "SavedModel") -> list[dict[str, Any]]:
    schema = saved.schema
    importances = getattr(saved.model, "feature_importances_", None)
    columns = []
    for i in range(schema.n_features):
        name = schema.name(i)
        kind = "category" if i in schema.categories else "number"
        column: dict[str, Any] = {"name": name, "kind": saved.training.columns.get(name, kind)}
        if importances is not None:
            column["importance"] = float(importances[i])
        columns.append(column)
    return columns


def _say_columns(columns: list[dict[str, Any]]) -> None:
    ranked = sorted(columns, key=lambda column: -column.get("importance", 0))
    header = ["column", *list(columns[0])[1:]]
    say_table((list(column.values()) for column in ranked[:_MOST_COLUMNS]), header)
    if len(columns) > _MOST_COLUMNS:
        say(f"... and {len(columns) - _MOST_COLUMNS:,} more, which --json lists.")
