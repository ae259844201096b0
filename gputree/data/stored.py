"""The dataset file, which ``docs/file-format.md`` describes. Its container is the model file's."""

from typing import Any, NamedTuple

import numpy as np

from gputree.data.binning.binner import bin_dtype, check_size, with_columns
from gputree.data.binning.categories import most_codes
from gputree.data.labels.groups import check_groups
from gputree.data.labels.record import Labels
from gputree.data.labels.targets import check_y
from gputree.data.labels.weights import check_weights
from gputree.kernels.layouts import MAX_BINS, BinnedData
from gputree.model import file, migrations
from gputree.model.checks import check_schema, is_count, require
from gputree.model.format import MALFORMED, meanings_document, parse_meanings
from gputree.model.schema import Categories, Schema

_CODES = ("group", "time")  # the fields of ``Labels`` whose arrays come last in the file


class Content(NamedTuple):
    """A binned table on the host, by columns alone. Rows of weight 0 have no bins."""

    schema: Schema
    bins: BinnedData
    labels: Labels
    zero_weight_rows: np.ndarray | None = None  # their features: floats [rows, features]


def write(path: file.StrPath, content: Content, max_bins: int, metadata: dict[str, Any]) -> None:
    schema, bins, labels, zero_weight_rows = content
    y, objects = labels.y, None
    if y.dtype.kind == "O":
        objects, y = _numbered(y)
    codes = {name: values for name, values in labels.present().items() if name in _CODES}
    document = {
        "max_bins": max_bins,
        "names": schema.names,
        "categories": [[j, *categories] for j, categories in schema.categories.items()],
        "missing_values": schema.missing_values,
        "ordered": schema.ordered,
        "blank": schema.blank,
        **meanings_document(schema),
        "labels": objects,
        "codes": list(codes),
        "metadata": metadata,
    }
    y = y.astype(y.dtype.newbyteorder("<"), copy=False)
    arrays = [bins.by_column, bins.n_bins, bins.lossless, bins.bin_upper_bounds, bins.bin_centres]
    arrays += [array for array in (y, labels.weight, zero_weight_rows) if array is not None]
    file.write(path, {"dataset": document}, [*arrays, *codes.values()])


def _numbered(y: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """The distinct objects in ``y``, and the place of each element among them.

    Beside a column of text, other outputs may hold numbers, of which 1 and True must stay apart.
    """
    places: dict[tuple[type, Any], int] = {}
    numbers = [places.setdefault((type(label), label), len(places)) for label in y.flat]
    labels = [label.item() if isinstance(label, np.generic) else label for _, label in places]
    return labels, np.array(numbers, np.min_scalar_type(len(labels))).reshape(y.shape)


def read(path: file.StrPath) -> tuple[Content, int, dict[str, Any]]:
    """The content, which is mapped and not copied, with ``max_bins`` and the metadata."""
    document, arrays, version = file.read(path, mapped=True)
    if not isinstance(document, dict) or "dataset" not in document:
        raise ValueError(f"{path} is not a dataset. If it is a model, open it with gputree.load.")
    try:
        document = migrations.dataset_document(document["dataset"], version)
        require(is_count(document["max_bins"], 2, MAX_BINS), "an impossible max_bins")
        require(isinstance(document["metadata"], dict), "no metadata")
        codes = {name: arrays.pop() for name in reversed(document.get("codes", []))}
        return _content(document, codes, *arrays), document["max_bins"], document["metadata"]
    except MALFORMED as error:
        raise ValueError(f"{path} is not a valid gputree dataset: {error}") from error


def _content(
    document: dict[str, Any],
    codes: dict[str, Any],
    by_column: np.ndarray,
    n_bins: np.ndarray,
    lossless: np.ndarray,
    bin_upper_bounds: np.ndarray,
    bin_centres: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray | None = None,
    zero_weight_rows: np.ndarray | None = None,
) -> Content:
    has_shape = by_column.ndim == 2 and (y.ndim == 1 or y.shape[1:] > (1,))
    require(has_shape, "arrays of the wrong shape")
    names = document["names"]
    n_features, n_kept = by_column.shape
    known = {j: Categories(tuple(v), tuple(own)) for j, v, own in document["categories"]}
    schema = Schema(
        n_features,
        None if names is None else tuple(names),
        known,
        tuple(document["missing_values"]),
        tuple(document["ordered"]),
        blank=tuple(document["blank"]),
        **parse_meanings(document),
    )
    check_schema(schema)
    check_size(len(y), n_features)

    require(y.dtype.kind in "biufUSMm", "targets of the wrong type")
    if (labels := document["labels"]) is not None:
        allowed = str if y.ndim == 1 else str | int | float
        require(all(isinstance(label, allowed) for label in labels), "labels that are not text")
        require(y.dtype.kind == "u" and y.max() < len(labels), "targets with no label")
        y = np.array(labels, object)[y]
    if labels is None or y.ndim > 1:
        y = check_y(y, len(y), several_outputs=True)
    weights = check_weights(weights, len(y), negative_weights="keep")
    n_weighted = len(y) if weights is None else np.count_nonzero(weights)
    require(n_kept == n_weighted, "the wrong number of rows")
    require(codes.keys() <= set(_CODES), "unknown labels")
    codes = {name: check_groups(values, len(y), name) for name, values in codes.items()}

    categorical = np.isin(np.arange(n_features), list(known))
    bins = BinnedData(None, None, n_bins, categorical, lossless, bin_upper_bounds, bin_centres)
    bins = with_columns(bins, by_column)
    _check_bins(bins, schema, document["max_bins"])
    if zero_weight_rows is not None:
        _check_values(zero_weight_rows, (len(y) - n_kept, n_features), schema)
    return Content(schema, bins, Labels(y, weights, **codes), zero_weight_rows)


def _check_values(values: np.ndarray, shape: tuple[int, int], schema: Schema) -> None:
    is_float = values.dtype in (np.float32, np.float64)
    require(is_float and values.shape == shape, "rows of weight 0 of the wrong shape")
    for j, categories in schema.categories.items():
        is_known = np.isin(values[:, j], np.arange(categories.n_codes)) | np.isnan(values[:, j])
        require(is_known.all(), "a category that its feature does not have")


def _check_bins(bins: BinnedData, schema: Schema, max_bins: int) -> None:
    """Kernels check no bounds, so all that they take for granted is checked here."""
    _, by_column, n_bins, _, lossless, bin_upper_bounds, bin_centres, _ = bins
    each = (schema.n_features,)
    require((n_bins.dtype, n_bins.shape) == (np.int32, each), "wrong numbers of bins")
    most = np.full(each, max_bins)
    most[list(schema.categories)] = most_codes(max_bins, schema.n_features)
    require(n_bins.min() >= 1 and (n_bins <= most).all(), "wrong numbers of bins")
    require((lossless.dtype, lossless.shape) == (np.bool_, each), "wrong flags")
    require(lossless.view(np.uint8).max() <= 1, "wrong flags")
    shape = (*each, 1 << int(n_bins.max()).bit_length())
    for table in (bin_upper_bounds, bin_centres):
        require((table.dtype, table.shape) == (np.float64, shape), "edges of the wrong shape")
    padding = np.arange(shape[1]) >= n_bins[:, None]
    require((bin_upper_bounds[padding] == np.inf).all(), "edges beyond the last bin")
    require((bin_upper_bounds[:, 1:] >= bin_upper_bounds[:, :-1]).all(), "edges out of order")
    rising = (bin_centres[:, 1:] >= bin_centres[:, :-1]) | padding[:, 1:]
    require(np.isfinite(bin_centres).all() and rising.all(), "centres out of order")
    for j, categories in schema.categories.items():
        codes = np.arange(max(categories.n_codes, 1))
        agree = np.array_equal(bin_upper_bounds[j, : n_bins[j]], codes)
        require(agree, "bins and categories disagree")
    require(by_column.dtype == bin_dtype(n_bins), "bins of the wrong type")
    require((by_column.max(axis=1) <= n_bins).all(), "a bin that its feature does not have")
