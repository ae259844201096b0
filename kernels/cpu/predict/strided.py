"""A matrix of floats, in the form that the prediction kernels take."""

import numpy as np


def as_strided(values: np.ndarray) -> tuple[np.ndarray, int, int, int]:
    """Return a table as read-only flat memory, its row count, and its row and column strides.

    Kernels that take this form compile once for each dtype, whatever the memory layout.
    """
    if not (values.flags.aligned and (values.flags.c_contiguous or values.flags.f_contiguous)):
        values = np.array(values, order="K")
    n_rows, n_columns = values.shape
    flat = values.ravel("K")
    flat.flags.writeable = False
    return (flat, n_rows, n_columns, 1) if values.flags.c_contiguous else (flat, n_rows, 1, n_rows)
