"""``gputree export``"""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import gputree
from gputree._atomic import atomic_write
from gputree.cli._flags import Json, ModelPath, check_output, check_tree_number, flag, fold_path
from gputree.cli._terminal import count, listed, say, say_json


class Format(StrEnum):
    C = "c"
    ONNX = "onnx"
    TREELITE = "treelite"
    DOT = "dot"


_FORMATS = {
    ".h": Format.C,
    ".hpp": Format.C,
    ".onnx": Format.ONNX,
    ".tl": Format.TREELITE,
    ".dot": Format.DOT,
    ".gv": Format.DOT,
}


def check_model_name(out: Path) -> None:
    """Refuse to save a model under a name that would pass it off as an export."""
    if out.suffix.lower() in _FORMATS:
        raise ValueError(
            f"--out {out} would hold a gputree model, and not the format that its name says. "
            f"Save {out.with_suffix('.gputree')}, and convert that with 'gputree export'."
        )


def export(
    model: ModelPath,
    *,
    out: Annotated[Path, flag("FILE", "Where to write: .h (C), .onnx, .tl (Treelite) or .dot.")],
    format: Annotated[Format | None, typer.Option(help="By default, from the extension.")] = None,
    tree: Annotated[int | None, flag("N", "Only an ensemble's Nth tree, from 0.", min=0)] = None,
    depth: Annotated[int | None, flag("N", "For DOT: how many levels to draw.", min=0)] = None,
    name: Annotated[
        str | None,
        flag("PREFIX", "For C: the prefix of its names.", "--name", show_default="model"),
    ] = None,
    float32: Annotated[bool, typer.Option("--float32", help="For ONNX: take float32.")] = False,
    no_markers: Annotated[
        bool, typer.Option("--no-markers", help="For Treelite: take only NaN for missing.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write a model for C or C++, onnxruntime or Treelite, or a tree for Graphviz.

    \b
    Examples:
      gputree export penguins.gputree --out model.h
      gputree export penguins.gputree --out penguins.onnx --float32
      gputree export penguins.gputree --out first.dot --tree 0 --depth 3
    """
    if (format := format or _FORMATS.get(out.suffix.lower())) is None:
        raise ValueError(
            f"--out {out} names no format. End it in .h, .onnx, .tl or .dot, or pass --format."
        )
    if depth is not None and format is not Format.DOT:
        raise ValueError("--depth is for DOT. A model for prediction is exported whole.")
    if name is not None and format is not Format.C:
        raise ValueError("--name is for a C header. Leave it out, or end --out in .h.")
    if float32 and format is not Format.ONNX:
        raise ValueError("--float32 is for ONNX. Leave it out, or end --out in .onnx.")
    if no_markers and format is not Format.TREELITE:
        raise ValueError("--no-markers is for Treelite. Leave it out, or end --out in .tl.")
    if model.is_dir():
        raise ValueError(f"{model} is a folder. Export each fold, such as {fold_path(model, 0)}.")
    check_output(out, model)

    from gputree.cli._fold_models import fold_facts
    from gputree.export._inputs import metadata
    from gputree.model.model import model_of

    fitted = gputree.load(model)
    check_tree_number(fitted, tree)
    fold = fold_facts(fitted)
    if name is None:  # The headers of all the folds must fit in one program.
        name = f"fold{fold['fold']}" if fold else "model"
    dtype = "float32" if float32 else "float64"
    if format is Format.DOT:
        chosen = fitted
        _write_drawing(fitted, out, tree, depth)
    else:
        chosen = fitted if tree is None else _member(fitted, tree)
        _write_model(chosen, out, format, name, dtype, not no_markers, fold)
    facts = metadata(model_of(chosen)) | fold
    if no_markers:
        facts.pop("missing_values", None)
    if as_json:
        say_json({"file": str(out), "format": format, **facts})
        return
    say(f"Wrote {out}: {type(chosen).__name__}, {count(out.stat().st_size, 'byte')}.")
    if fold:
        say(fold["fold_rule"])
    if format is not Format.DOT:
        _say_input(facts, format, name, dtype)
        _say_dates(fitted.metadata_.get("columns", {}))
        _say_outputs(facts["classes"], model_of(chosen).n_outputs, format)


def _member(fitted: Any, tree: int) -> Any:
    trees = [fitted] if hasattr(fitted, "tree_") else getattr(fitted, "estimators_", None)
    if trees is None:
        raise ValueError("A tree of gradient boosting predicts nothing alone. Leave out --tree.")
    return trees[tree]


def _write_drawing(fitted: Any, out: Path, tree: int | None, depth: int | None) -> None:
    from gputree.export import to_dot
    from gputree.export._shown import has_default_tree

    if tree is None and not has_default_tree(fitted):
        kind = type(fitted).__name__
        raise ValueError(f"DOT draws one tree, and this is a {kind}. Pass --tree 0.")
    with atomic_write(out) as file:
        file.write(to_dot(fitted, tree_index=tree, max_depth=depth).encode())


def _write_model(
    fitted: Any,
    out: Path,
    format: Format,
    name: str,
    dtype: str,
    markers: bool,
    fold: dict[str, Any],
) -> None:
    from gputree.export import to_c, to_onnx
    from gputree.export._treelite import write_treelite

    if format is Format.TREELITE:
        write_treelite(fitted, out, markers)
        return
    if format is Format.C:
        contents = ((f"// {fold['fold_rule']}\n" if fold else "") + to_c(fitted, name)).encode()
    else:
        graph = to_onnx(fitted, dtype)
        for key, value in fold.items():
            graph.metadata_props.add(key=key, value=json.dumps(value))
        contents = graph.SerializeToString()
    with atomic_write(out) as file:
        file.write(contents)


def _say_input(facts: dict[str, Any], format: Format, name: str, dtype: str) -> None:
    features = facts["features"]
    if format is Format.C:
        say(f"Call {name}_predict(const double *x, double *out) for each row.")
    variable = {Format.C: " x", Format.ONNX: " X"}.get(format, "")
    say(f"Input{variable}: {dtype}, NaN where missing, with {count(len(features), 'column')}:")
    say(f"  {listed(features, most=60)}")
    if markers := facts.get("missing_values"):
        how = {
            Format.C: "The header treats these as missing",
            Format.ONNX: "The graph treats these as missing",
            Format.TREELITE: "The trees treat these as missing",
        }
        say(f"{how[format]}: {listed(markers)}")
    if facts["categories"]:
        source = f"{name}_category_code" if format is Format.C else "the file's metadata"
        say(f"Categories go in as codes, which {source} and --json give:")
        say(f"  {listed(list(facts['categories']))}")


def _say_dates(kinds: dict[str, str]) -> None:
    if dates := [name for name, kind in kinds.items() if kind == "date"]:
        say(f"Dates go in as seconds since 1970, UTC:\n  {listed(dates)}")


def _say_outputs(classes: list[Any] | None, n_targets: int, format: Format) -> None:
    if n_targets > 1:
        say(f"Outputs: those of the {n_targets:,} targets or quantiles, in the order of training.")
    elif classes:
        opening = {
            Format.C: "Output out: probabilities of",
            Format.ONNX: "Outputs: label, and probabilities of",
            Format.TREELITE: "Classes:",
        }
        say(f"{opening[format]} {listed(classes)}")
    elif format is not Format.TREELITE:
        say("Output: prediction" if format is Format.ONNX else "Output out: the predicted value")
