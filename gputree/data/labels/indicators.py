"""Several labels for each row, as a matrix of zeros and ones with a column for each label."""

import numpy as np

from gputree.data.labels.classes import count_labels
from gputree.data.labels.targets import output_columns
from gputree.data.row_errors import ROW, RowError
from gputree.kernels.communicator import LOCAL, Communicator


def check_indicators(y: np.ndarray, name: str) -> np.ndarray:
    """The matrix as uint8 [rows, labels]."""
    for j, column in enumerate(output_columns(y, name)):
        is_number = column.dtype.kind in "biuf"
        is_bad = (column != 0) & (column != 1) if is_number else np.ones(len(y), np.bool_)
        if is_bad.any():
            row = int(is_bad.argmax())
            raise RowError(
                row,
                f"A boosted classifier reads several columns of {name} as labels that are 0 or 1, "
                f"but {name}[:, {j}] is {column[row : row + 1].tolist()[0]!r} in row {ROW}. Use "
                "MultiLabelBinarizer, fit a model to each column, or use a forest.",
            )
    return y.astype(np.uint8)


def rarest_labels(indicators: np.ndarray, communicator: Communicator = LOCAL) -> np.ndarray:
    """Strata, numbered from 0, in which rows that have the same rarest label go together.

    Holding out a share of each then leaves every label some rows to train on.
    """
    counts = communicator.sum(indicators.sum(axis=0, dtype=np.int64))
    by_rarity = indicators[:, np.argsort(counts, kind="stable")]
    rarest = np.where(by_rarity.any(axis=1), by_rarity.argmax(axis=1) + 1, 0)
    strata = np.cumsum(count_labels(rarest, len(counts) + 1, None, communicator) > 0) - 1
    return strata[rarest].astype(np.min_scalar_type(strata[-1]))
