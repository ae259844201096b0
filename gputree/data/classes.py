"""From the labels in ``y`` to the numbers of classes."""

import numpy as np

from gputree.kernels.layouts import MAX_CLASSES


def number_classes(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's place among them as uint8 or uint16."""
    if y.dtype.kind == "f" and (fractional := y != np.rint(y)).any():
        raise ValueError(
            f"Unknown label type: continuous. Row {fractional.argmax()} of y is "
            f"{y[fractional.argmax()]}. Use a regressor, or whole numbers or text as labels."
        )
    if y.dtype.kind in "biuf" and (least := y.min()) >= -128 and (greatest := y.max()) < 128:
        # No sort is needed; nor a count, where no class can lie between the least and the greatest.
        low, high = int(least), int(greatest)
        shifted = y.astype(np.int8).view(np.uint8) - np.uint8(low % 256)
        present = np.bincount(shifted) > 0 if high - low > 1 else np.ones(high - low + 1, np.bool_)
        places = shifted if present.all() else (np.cumsum(present) - 1).astype(np.uint8)[shifted]
        return (np.flatnonzero(present) + low).astype(y.dtype), places
    if y.dtype.kind == "O":  # hashing text is much faster than sorting it
        classes = np.array(sorted(map(str, set(y))), object)
        places = {label: place for place, label in enumerate(classes)}
        labels = np.fromiter(map(places.__getitem__, y), np.int64, len(y))
    else:
        classes, labels = np.unique(y, return_inverse=True)
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. If it is a "
            "quantity, use a regressor."
        )
    return classes, labels.astype(np.uint8 if len(classes) <= 256 else np.uint16)
