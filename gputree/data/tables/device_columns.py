"""The columns of cuDF, read without leaving their GPU. Only distinct values come to the host.

cuDF is never imported here: an object can be one of its own only if the caller has imported it.
"""

import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from gputree.data.tables.columns import (
    CategoricalColumn,
    GivenColumn,
    TimeColumn,
    declared_categories,
    index_type,
    with_nulls,
)
from gputree.kernels import devices
from gputree.kernels.layouts import Array
from gputree.model.schema import Time


def is_cudf_series(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("cudf"), "Series", ()))


def is_cudf_frame(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("cudf"), "DataFrame", ()))


def gpu_of_series(series: Any) -> int:
    """The GPU that holds a cuDF series. cuDF does not say, but the arrays that it makes do."""
    return devices.gpu_of(_array(series.head(1).isna())) or 0


def read_series(series: Any, name: str) -> Array | CategoricalColumn:
    """A cuDF series as a device array of numbers, or as categories with indices on the device.

    Numbers keep their dtype, but integers and booleans with nulls become float64, with NaN. Dates
    and durations become seconds. Text is sorted, and declared categories keep their order.
    Call it with the series' GPU current. ``name`` is the column's, for messages.
    """
    cudf = sys.modules["cudf"]
    if isinstance(series.dtype, cudf.CategoricalDtype):
        categories = series.cat.categories.to_pandas()
        # Older versions have unsigned codes. In all, a missing value has a null code.
        codes = series.cat.codes.astype(index_type(len(categories))).fillna(-1)
        return declared_categories(categories, _array(codes), bool(series.cat.ordered))
    if cudf.api.types.is_string_dtype(series.dtype):
        codes, texts = series.factorize(sort=True)
        values = texts.to_arrow().to_pylist()
        return CategoricalColumn(values, codes.astype(index_type(len(values))))
    if series.dtype.kind in "Mm":
        return _seconds(series)
    if series.dtype.kind not in "biuf":
        raise TypeError(
            f"Column {name} has type {series.dtype}. Every value of the argument must be a "
            "string, a number or a date. Convert that column, or leave it out."
        )
    if series.dtype.kind == "f" or not series.null_count:
        return _array(series)
    return np.where(_array(series.isna()), np.nan, _filled(series).astype(np.float64))


def read_feature(series: Any, name: str) -> GivenColumn:
    """As ``read_series``, but times keep their kind, and integers with nulls stay exact."""
    if series.dtype.kind in "biu" and series.null_count:
        return with_nulls(_filled(series), _array(series.isna()))
    column = read_series(series, name)
    if series.dtype.kind == "m":
        return TimeColumn(column, Time("duration"))
    if series.dtype.kind == "M":
        zone = getattr(getattr(series.dtype, "pyarrow_dtype", series.dtype), "tz", None)
        return TimeColumn(column, Time("date", None if zone is None else str(zone)))
    return column


def _numpy_dtype(series: Any) -> Any:
    """cuDF also uses pandas' nullable and Arrow dtypes."""
    return getattr(series.dtype, "numpy_dtype", series.dtype)


def _array(series: Any) -> Array:
    """Numbers as a CuPy array, in place where possible. Only floats may have nulls."""
    if not isinstance(series.dtype, np.dtype):
        series = series.astype(_numpy_dtype(series))
    array = series.to_cupy(na_value=np.nan) if series.null_count else series.to_cupy()
    # cuDF works on a stream of its own, which it does not tell CuPy. A read waits for that work.
    series.head(1).to_arrow()
    # Its pool knows nothing of our stream either, so the memory is borrowed as any library's is.
    lent = SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__, owner=array)
    return devices.cuda(array.device.id).adopt(lent)


def _filled(series: Any) -> Array:
    """Integers or booleans, with 0 for each null."""
    return _array(series.fillna(False if series.dtype.kind == "b" else 0))


def _seconds(series: Any) -> Array:
    """The same floats as ``columns.seconds`` gives on the host."""
    unit, _ = np.datetime_data(_numpy_dtype(series).base)
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[unit]
    ticks = _filled(series.astype(np.dtype(np.int64)))
    floats = ticks // per_second + ticks % per_second / per_second
    return np.where(_array(series.isna()), np.nan, floats) if series.null_count else floats
