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
    fitted, columns = saved.model, _columns(saved)
    trees = getattr(fitted, "estimators_", [fitted])
    if tree is None and hasattr(fitted, "tree_"):
        tree = 0
    if tree is not None and tree >= len(trees):
        raise ValueError(f"--tree counts from 0, and this model has {count(len(trees), 'tree')}.")
    text = None if tree is None else gputree.export_text(trees[tree], max_depth=depth)

    if as_json:
        say_json({**_facts(saved), "trees": len(trees), "columns": columns, "tree": text})
        return
    say(str(fitted.describe()).rstrip())
    if saved.training.target is not None:
        say(f"\nTrained to predict {saved.training.target!r} on {saved.training.trained_on}.")
    say()
    _say_columns(columns)
    if text is not None:
        say(f"\n{text.rstrip()}")


def _facts(saved: "SavedModel") -> dict[str, Any]:
    model, training = saved.model, saved.training
    return {
        "estimator": type(model).__name__,
        "task": saved.task,
        "target": training.target,
        "weight": training.weight,
        "classes": model.classes_.tolist() if hasattr(model, "classes_") else None,
        "trained_on": training.trained_on,
        "parameters": model.get_params(),
        "fingerprint": model.fingerprint_,
    }


def _columns(saved: "SavedModel") -> list[dict[str, Any]]:
    model = saved.model
    names = getattr(model, "feature_names_in_", [f"x{i}" for i in range(model.n_features_in_)])
    importances = getattr(model, "feature_importances_", None)
    return [
        {
            "name": str(name),
            "kind": saved.training.columns.get(name, "category" if is_categorical else "number"),
            **({} if importances is None else {"importance": float(importances[i])}),
        }
        for i, (name, is_categorical) in enumerate(zip(names, model.is_categorical_, strict=True))
    ]


def _say_columns(columns: list[dict[str, Any]]) -> None:
    ranked = sorted(columns, key=lambda column: -column.get("importance", 0))
    header = ["column", *list(columns[0])[1:]]
    say_table((list(column.values()) for column in ranked[:_MOST_COLUMNS]), header)
    if len(columns) > _MOST_COLUMNS:
        say(f"... and {len(columns) - _MOST_COLUMNS:,} more, which --json lists.")
