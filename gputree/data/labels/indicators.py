"""Several labels for each row, as a matrix of zeros and ones with a column for each label."""

import numpy as np

from gputree.data.labels.targets import output_columns


def check_indicators(y: np.ndarray, name: str) -> np.ndarray:
    """The matrix as uint8 [rows, labels]."""
    for j, column in enumerate(output_columns(y, name)):
        is_number = column.dtype.kind in "biuf"
        is_bad = (column != 0) & (column != 1) if is_number else np.ones(len(y), np.bool_)
        if is_bad.any():
            row = int(is_bad.argmax())
            raise ValueError(
                f"A boosted classifier reads several columns of {name} as labels that are 0 or 1, "
                f"but {name}[:, {j}] is {column[row : row + 1].tolist()[0]!r} in row {row}. Use "
                "MultiLabelBinarizer, fit a model to each column, or use a forest."
            )
    return y.astype(np.uint8)


def rarest_labels(indicators: np.ndarray) -> np.ndarray:
    """Strata, numbered from 0, in which rows that have the same rarest label go together.

    Holding out a share of each then leaves every label some rows to train on.
    """
    by_rarity = indicators[:, np.argsort(indicators.sum(axis=0, dtype=np.int64), kind="stable")]
    rarest = np.where(by_rarity.any(axis=1), by_rarity.argmax(axis=1), -1)
    strata = np.unique(rarest, return_inverse=True)[1]
    return strata.astype(np.min_scalar_type(strata.max()))
