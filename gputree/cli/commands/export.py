"""``gputree export``"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import gputree
from gputree.cli._flags import Json, ModelPath, check_output, flag
from gputree.cli._terminal import count, listed, say, say_json


class Format(StrEnum):
    ONNX = "onnx"
    TREELITE = "treelite"
    DOT = "dot"


_FORMATS = {".onnx": Format.ONNX, ".tl": Format.TREELITE, ".dot": Format.DOT, ".gv": Format.DOT}


def export(
    model: ModelPath,
    *,
    out: Annotated[Path, flag("FILE", "Where to write: .onnx, .tl (Treelite) or .dot.")],
    format: Annotated[Format | None, typer.Option(help="By default, from the extension.")] = None,
    tree: Annotated[int | None, flag("N", "Only an ensemble's Nth tree, from 0.", min=0)] = None,
    depth: Annotated[int | None, flag("N", "For DOT: how many levels to draw.", min=0)] = None,
    as_json: Json = False,
) -> None:
    """Write a model for onnxruntime or Treelite, or a tree for Graphviz.

    \b
    Examples:
      gputree export penguins.gputree --out penguins.onnx
      gputree export penguins.gputree --out first.dot --tree 0 --depth 3
    """
    if (format := format or _FORMATS.get(out.suffix.lower())) is None:
        raise ValueError(
            f"--out {out} names no format. End it in .onnx, .tl or .dot, or pass --format."
        )
    if depth is not None and format is not Format.DOT:
        raise ValueError("--depth is for DOT. A model for prediction is exported whole.")
    check_output(out, model)

    from gputree.export._inputs import metadata
    from gputree.model.model import model_of

    fitted = gputree.load(model)
    chosen = fitted if tree is None else _member(fitted, tree)
    out.write_bytes(_contents(chosen, format, depth))
    facts = metadata(model_of(chosen))
    if as_json:
        say_json({"file": str(out), "format": format, **facts})
        return
    say(f"Wrote {out}: {type(chosen).__name__}, {count(out.stat().st_size, 'byte')}.")
    if format is not Format.DOT:
        _say_interface(facts, format, fitted.metadata_.get("columns", {}))


def _member(fitted: Any, tree: int) -> Any:
    trees = [fitted] if hasattr(fitted, "tree_") else getattr(fitted, "estimators_", None)
    if trees is None:
        raise ValueError("A tree of gradient boosting predicts nothing alone. Leave out --tree.")
    if tree >= len(trees):
        raise ValueError(f"--tree counts from 0, and this model has {count(len(trees), 'tree')}.")
    return trees[tree]


def _contents(fitted: Any, format: Format, depth: int | None) -> bytes:
    from gputree.export import to_dot, to_onnx, to_treelite

    if format is Format.ONNX:
        return to_onnx(fitted).SerializeToString()
    if format is Format.TREELITE:
        return to_treelite(fitted).serialize_bytes()
    if not hasattr(fitted, "tree_"):
        fix = "Pass --tree 0." if hasattr(fitted, "estimators_") else "Export it to ONNX instead."
        raise ValueError(f"DOT draws one tree, and this is a {type(fitted).__name__}. {fix}")
    return to_dot(fitted, max_depth=depth).encode()


def _say_interface(facts: dict[str, Any], format: Format, kinds: dict[str, str]) -> None:
    features = facts["features"]
    is_onnx = format is Format.ONNX
    say(
        f"Input{' X' * is_onnx}: float64, NaN where missing, with {count(len(features), 'column')}:"
    )
    say(f"  {listed(features, most=60)}")
    if markers := facts.get("missing_values"):
        how = "The graph treats these as missing" if is_onnx else "Replace these with NaN first"
        say(f"{how}: {listed(markers)}")
    if facts["categories"]:
        say("Categories go in as codes, which the file's metadata and --json list:")
        say(f"  {listed(list(facts['categories']))}")
    if dates := [name for name, kind in kinds.items() if kind == "date"]:
        say(f"Dates go in as seconds since 1970, UTC:\n  {listed(dates)}")
    if facts["classes"]:
        outputs = "Outputs: label, and probabilities of" if is_onnx else "Classes:"
        say(f"{outputs} {listed(facts['classes'])}")
    elif is_onnx:
        say("Output: prediction")
