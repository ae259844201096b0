"""A model as one C header: its trees in constant arrays, and the functions that walk them."""

import re
from string import Template
from typing import Any

from gputree.data.statistics import wide_weights
from gputree.export import _c_code as code
from gputree.export._additive import Additive, exported_model
from gputree.export._c_tables import Tables, TreeTables, number, utf8
from gputree.model.model import Aggregation, Link
from gputree.model.schema import Schema, numeric_markers

_LINKS = {
    Link.IDENTITY: code.IDENTITY,
    Link.EXP: code.EXP,
    Link.LOGISTIC: code.LOGISTIC,
    Link.SOFTMAX: code.SOFTMAX,
    Link.SORT: code.SORT,
}


def to_c(model: Any, name: str = "model") -> str:
    """A fitted model as a header for C99 or C++, which needs only the standard library.

    The header defines ``void model_predict(const double *x, double *out)``. It takes one row, as
    ``encode`` gives it, and writes the row of ``predict_proba`` or the value of ``predict``. It
    treats the numbers in ``missing_values`` as missing. ``model_category_code`` gives the code of
    a category, and the comment at the top of the header lists the other functions.

    Parameters
    ----------
    model : a fitted estimator of any kind
    name : str, default="model"
        The prefix of every name in the header, so that one program can include several models.

    Returns
    -------
    str
        The header, in ASCII.

    Examples
    --------
    >>> from gputree import DecisionTreeClassifier
    >>> header = to_c(DecisionTreeClassifier().fit([[1], [2]], ["no", "yes"]), name="cut")
    >>> "void cut_predict(const double *x, double *out)" in header
    True
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(
            f"The name {name!r:.80} is not valid in C. Use ASCII letters, digits and underscores, "
            "and start with a letter."
        )
    fitted = exported_model(model)
    form = Additive.of(fitted)
    tables = Tables(name)
    facts = _add_names(tables, form) | _add_categories(tables, fitted.schema) | _facts(form, name)
    _add_trees(tables, form)

    def filled(piece: str) -> str:
        return Template(re.sub(r"\bmodel_", f"{name}_", piece)).substitute(facts)

    functions = (
        code.LOOKUPS,
        code.WALK,
        code.ADD_TREE_MIXING if fitted.mixes_missing else code.ADD_TREE,
        code.MEDIAN if fitted.aggregation == Aggregation.MEDIAN else code.SUM,
        Template(code.PREDICT).substitute(body=_link_code(form)),
    )
    return "\n".join([filled(code.OPENING), *tables.definitions, *map(filled, functions)])


def _facts(form: Additive, name: str) -> dict[str, Any]:
    """The values that the code's placeholders stand for."""
    model = form.model
    markers = numeric_markers(model.schema.missing_values)
    is_marker = " || ".join(f"value == {number(marker)}" for marker in markers)
    return {
        "fingerprint": model.fingerprint,
        # Two models of one name then fail to compile, where otherwise the second would be skipped.
        "guard": f"GPUTREE_{name}_{model.fingerprint[:16]}",
        "outputs": _outputs(form),
        "n_features": model.schema.n_features,
        "n_outputs": sum(map(len, form.labels)) or len(form.initial),
        "n_scores": len(form.initial),
        "n_trees": len(model),
        "divisor": form.divisor,
        "marker_test": f"{is_marker} ? 2 : " if markers else "",
    }


def _outputs(form: Additive) -> str:
    if form.model.is_multilabel:
        return "the probability of each label"
    return "the probability of each class" if form.labels else "the predicted values"


def _link_code(form: Additive) -> str:
    if len(form.labels) > 1:
        return code.UNPADDED
    if form.link == Link.LOGISTIC and not form.labels:
        return code.SIGMOID
    return code.CERTAIN if form.knows_one_class else _LINKS[form.link]


def _add_names(tables: Tables, form: Additive) -> dict[str, int]:
    schema = form.model.schema
    classes = [label for labels in form.labels for label in labels]
    if len(form.labels) > 1:
        width = form.model.n_classes
        scores = (k * width + c for k, own in enumerate(form.labels) for c in range(len(own)))
        tables.add("int32_t", "class_scores", scores)
    tables.add_strings("feature_names", schema.all_names())
    tables.add_strings("class_names", classes)
    return {"n_classes": len(classes)}


def _add_categories(tables: Tables, schema: Schema) -> dict[str, int]:
    """Every category can be found by its text, and a number also by its value."""
    known = [
        (feature, value, category_code)
        for feature, categories in schema.categories.items()
        for value, category_code in zip(*categories, strict=True)
        if category_code >= 0
    ]
    by_text = sorted((j, utf8(value), c) for j, value, c in known)
    by_number = sorted((j, v, c) for j, v, c in known if not isinstance(v, str) and float(v) == v)
    texts = [f"{{{j}, {c}, {tables.string(text)}}}" for j, text, c in by_text]
    numbers = [f"{{{j}, {c}, {number(value)}}}" for j, value, c in by_number]
    tables.add(f"{tables.prefix}_text_category", "text_categories", texts, '{0, 0, ""}')
    tables.add(f"{tables.prefix}_number_category", "number_categories", numbers, "{0, 0, 0}")
    tables.add("int32_t", "n_codes", schema.n_codes().tolist())
    return {"n_texts": len(texts), "n_numbers": len(numbers)}


def _add_trees(tables: Tables, form: Additive) -> None:
    model = form.model
    trees = TreeTables(form)
    tables.add("int32_t", "roots", trees.roots)
    tables.add(f"{tables.prefix}_split", "splits", trees.splits, "{0, 0, -1, {-1, -1, -1}}")
    tables.add("uint32_t", "sets", map(hex, trees.words))
    tables.add("int32_t", "leaf_starts", trees.leaf_starts)
    tables.add(f"{tables.prefix}_term", "terms", trees.terms, "{0, 0}")
    if model.mixes_missing:
        tables.add("double", "left_shares", map(number, trees.left_shares))
    if model.aggregation == Aggregation.MEDIAN:
        weights, _ = wide_weights(model.tree_weights, 2 * len(model))
        tables.add("int64_t", "tree_weights", weights.tolist())
    else:
        tables.add("double", "initial", map(number, form.initial))
