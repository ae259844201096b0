"""A binned table, read back as values so that a model can predict on it.

A bin stands for its upper bound. A model that was trained on the same bins has no threshold inside
one, so it gives the predictions of the original table. Rows of weight 0 took no part in choosing
the bins and may fall between them, so they keep their values.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array, issparse, vstack

from gputree.data.tables.table import Reader, Rows, Table
from gputree.data.times import check_same_times
from gputree.data.training_data import TrainingData
from gputree.kernels import devices
from gputree.kernels.chunks import Chunk
from gputree.kernels.layouts import INDEX_SHIFT, IS_CATEGORICAL, IS_LEAF, Trees
from gputree.kernels.sparse import dense_columns
from gputree.model.schema import NO_CATEGORIES, Categories, Schema

_REMEDY = (
    "Pass the table itself, or make one Dataset of all rows and index it, as in data[train] and "
    "data[test]."
)


def values_of_rows(table: Table, schema: Schema, rows: np.ndarray) -> Any:
    """Some rows as floats on the host, with categories as codes. Sparse rows stay sparse."""
    if not schema.categories and (matrix := table.sparse_rows()) is not None:
        return matrix[rows]
    return devices.to_host(table.block(rows, range(table.n_columns), schema.categories))


def places_by_kind(is_binned: np.ndarray) -> np.ndarray:
    """Each row's position among the binned rows, or among the rows of weight 0 if it is one."""
    return np.where(is_binned, np.cumsum(is_binned), np.cumsum(~is_binned)) - 1


class BinnedTable(Table):
    """The rows of a ``Dataset``, for a model whose columns ``schema`` describes."""

    def __init__(self, data: TrainingData, zero_weight_rows: Any, schema: Schema) -> None:
        _check_same_columns(data.schema, schema)
        check_same_times(data.schema, schema)
        check_same_zeros(data, schema)
        self.n_rows = data.n_given_rows
        self.n_columns = schema.n_features
        self.names = data.schema.names
        self.missing_values = schema.missing_values
        self.is_sparse = data.is_sparse
        self._data = data
        self._bins = data.host_bins()
        self._values = self._bins.bin_upper_bounds.copy()
        self._values[np.arange(self.n_columns), self._bins.n_bins] = np.nan
        self._zero_weight_rows = zero_weight_rows
        self._recodings = {
            j: _recoding(data.schema, schema, j)
            for j in sorted({*data.schema.categories, *schema.categories})
            if data.schema.categories.get(j) != schema.categories.get(j)
        }
        if data.kept is not None:
            if zero_weight_rows is None:
                raise ValueError(
                    "This Dataset was saved without the features of its rows of weight 0, so they "
                    "cannot be predicted. Bin the table again, or leave them out with "
                    "data[data.sample_weight != 0]."
                )
            self._is_binned = np.zeros(self.n_rows, np.bool_)
            self._is_binned[data.kept] = True
            self._places = places_by_kind(self._is_binned)

    def check_thresholds(self, trees: Trees) -> None:
        """Refuse trees that would send the rows of one bin different ways."""
        splits = trees.nodes[trees.nodes["test"] & (IS_LEAF | IS_CATEGORICAL) == 0]
        splits = splits[~self._bins.lossless[splits["test"] >> INDEX_SHIFT]]
        features = splits["test"] >> INDEX_SHIFT
        thresholds = splits["number"]
        bounds = self._bins.bin_upper_bounds
        bins = np.zeros(len(splits), np.int64)
        step = bounds.shape[1]
        while step := step >> 1:
            bins += step * (bounds[features, bins + step - 1] < thresholds)
        if (is_inside := bounds[features, bins] != thresholds).any():
            at = is_inside.argmax()
            raise ValueError(
                f"The model splits column {self.label(int(features[at]))} at {thresholds[at]:g}, "
                f"inside a bin of this Dataset, because it was trained on other bins. {_REMEDY}"
            )

    @cached_property
    def _by_column(self) -> np.ndarray:
        return (self._bins if self._bins.sparse is None else self._data.columns()).by_column

    def reader(self, columns: range, categories: Mapping[int, Categories]) -> Reader:
        return lambda rows: Chunk(self._recoded_block(rows, columns))

    def _recoded_block(self, rows: Rows, columns: range) -> np.ndarray:
        block = self._own_block(rows, slice(columns.start, columns.stop))
        for j, codes in self._recodings.items():
            if j in columns:
                column = block[:, j - columns.start]
                column[:] = codes[np.nan_to_num(column, nan=-1).astype(np.int64)]
        return block

    def _own_block(self, rows: Rows, columns: slice) -> np.ndarray:
        if self._data.kept is None:
            return self._bin_values(rows, columns)
        is_binned = self._is_binned[rows]
        places = self._places[rows]
        others = self._zero_weight_rows[places[~is_binned]][:, columns]
        block = np.empty((len(places), others.shape[1]))
        block[is_binned] = self._bin_values(places[is_binned], columns)
        block[~is_binned] = others.toarray() if issparse(others) else others
        return block

    def _bin_values(self, rows: Rows, columns: slice) -> np.ndarray:
        return np.take_along_axis(self._values[columns], self._by_column[columns, rows], 1).T

    def sparse_rows(self) -> Any:
        if (sparse := self._bins.sparse) is None:
            return None
        # An entry that is not stored reads as 0. That is wrong for a column whose default bin holds
        # no 0, so all entries of such a column are written out.
        defaults = self._values[np.arange(self.n_columns), sparse.default_bins]
        lacks_zero = np.isnan(defaults) | (self._bins.lossless & (defaults != 0))
        if 2 * lacks_zero.sum() > self.n_columns:
            return None
        n_binned = self._data.n_rows
        full = np.flatnonzero(lacks_zero)
        features = np.repeat(np.arange(self.n_columns), np.diff(sparse.starts))
        stays = ~lacks_zero[features]
        features = np.append(features[stays], np.repeat(full, n_binned))
        rows = np.append(sparse.rows[stays], np.tile(np.arange(n_binned), len(full)))
        bins = np.append(sparse.bins[stays], dense_columns(sparse, full, n_binned))
        entries = self._values[features, bins], (rows, features)
        matrix = coo_array(entries, (n_binned, self.n_columns)).tocsr()
        if self._data.kept is None:
            return matrix
        both = vstack([matrix, csr_array(self._zero_weight_rows)], "csr")
        return both[self._places + n_binned * ~self._is_binned]


def _check_same_columns(own: Schema, model: Schema) -> None:
    same_names = None in (own.names, model.names) or own.names == model.names
    if own.n_features != model.n_features or not same_names:
        raise ValueError(
            f"The {own.n_features} columns of this Dataset are not the {model.n_features} that the "
            f"model was trained on, in their order. {_REMEDY}"
        )
    if own.missing_values != model.missing_values:
        raise ValueError(
            f"This Dataset has missing_values={list(own.missing_values)}, but the model has "
            f"{list(model.missing_values)}. {_REMEDY}"
        )


def check_same_zeros(data: TrainingData, model: Schema) -> None:
    """Bins do not tell a stored 0 from an absent value, as a model of XGBoost does."""
    if data.is_sparse and model.absent_is_missing and not data.schema.absent_is_missing:
        raise ValueError(
            "This Dataset has 0 where its sparse matrix stored nothing, but a model from XGBoost "
            "takes those values for missing. Pass the matrix itself."
        )


def _recoding(own: Schema, model: Schema, j: int) -> np.ndarray:
    """The model's code for each of the dataset's codes of a column, and then NaN."""
    ours = own.categories.get(j)
    theirs = model.categories.get(j)
    if theirs == NO_CATEGORIES and ours is not None:
        return np.full(ours.n_codes + 1, np.nan)
    if ours is not None and theirs is not None and ours.are_text == theirs.are_text:
        known = dict(zip(*theirs, strict=True))
        pairs = {(code, known.get(value, -1)) for value, code in zip(*ours, strict=True)}
        codes = np.array([new for old, new in sorted(pairs) if old >= 0] + [-1])
        if len(codes) == ours.n_codes + 1:
            return np.where(codes < 0, np.nan, codes)
    raise ValueError(
        f"This Dataset does not tell apart the values of column {own.name(j)!r} as the model does, "
        f"because it has other categories. {_REMEDY}"
    )
