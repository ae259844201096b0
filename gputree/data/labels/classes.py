"""From the labels in ``y`` to the numbers of classes."""

import numpy as np

from gputree.data.row_errors import ROW, RowError
from gputree.kernels import devices
from gputree.kernels.communicator import LOCAL, Communicator
from gputree.kernels.layouts import MAX_CLASSES, Array

_MOST_NUMBERED_CLASSES = 20


def are_whole(values: np.ndarray) -> bool:
    return values.dtype.kind in "iu" or bool(
        np.all((values == np.round(values)) & (np.abs(values) <= 2**53))
    )


def are_numbered_classes(distinct: np.ndarray, n_rows: int) -> bool:
    """Whether a target's distinct numbers are more likely classes than quantities."""
    repeats = len(distinct) <= 2 or 2 * len(distinct) <= n_rows
    return repeats and len(distinct) <= _MOST_NUMBERED_CLASSES and are_whole(distinct)


def count_labels(
    labels: Array, n_labels: int, mask: Array | None = None, communicator: Communicator = LOCAL
) -> np.ndarray:
    """How many rows, or rows of a mask, have each label below ``n_labels``: int64, on the host."""
    return communicator.sum(_count_own(labels, n_labels, mask))


def _count_own(labels: Array, n_labels: int, mask: Array | None) -> np.ndarray:
    if (gpu := devices.gpu_of(labels)) is not None:
        chosen = labels if mask is None else np.where(mask, labels, np.int32(-1))
        return devices.cuda(gpu).count_indices(chosen, n_labels)
    if n_labels > 2:
        chosen = labels if mask is None else labels[mask]
        return np.bincount(chosen.astype(np.intp, copy=False), None, n_labels)
    # ``bincount`` would first widen every label.
    n_rows = len(labels) if mask is None else int(np.count_nonzero(mask))
    n_ones = int(np.count_nonzero(labels if mask is None else labels * mask))
    return np.array([n_rows - n_ones, n_ones][:n_labels], np.int64)


def count_true(mask: Array, communicator: Communicator = LOCAL) -> int:
    """The true elements of bool [rows].

    Use it in place of ``any`` and ``all`` too. CuPy has no reduction of booleans built in, and
    compiles each in two passes, of about two seconds apiece.
    """
    if isinstance(mask, np.ndarray):
        return communicator.total(np.count_nonzero(mask))
    return int(count_labels(mask, 2, None, communicator)[1])


def number_classes(y: Array) -> tuple[np.ndarray, Array]:
    """The sorted classes, and each row's place among them as uint8 or uint16.

    The classes are on the host, and the places are where ``y`` is.
    """
    if y.dtype.kind == "f" and count_true(fractional := y != np.rint(y)):
        row = int(fractional.argmax())
        raise RowError(
            row,
            f"Unknown label type: continuous. Row {ROW} of y is {y[row]}. Use a regressor, or "
            "whole numbers or text as labels.",
        )
    is_numeric = y.dtype.kind in "biuf" and len(y) > 0
    if is_numeric and (low := int(y.min())) >= -128 and (high := int(y.max())) < 128:
        # No sort is needed.
        shifted = y.astype(np.int8).view(np.uint8) - np.uint8(low % 256)
        present = count_labels(shifted, high - low + 1) > 0
        classes = (np.flatnonzero(present) + low).astype(y.dtype)
        if present.all():
            return classes, shifted
        by_value = (np.cumsum(present) - 1).astype(np.uint8)
        return classes, np.asarray(by_value, like=y)[shifted]
    if y.dtype.kind == "O":  # hashing text is much faster than sorting it
        classes = np.array(sorted(map(str, set(y))), object)
        places = {label: place for place, label in enumerate(classes)}
        labels = np.fromiter(map(places.__getitem__, y), np.int64, len(y))
    else:
        classes, labels = np.unique(y, return_inverse=True)
    return devices.to_host(classes), labels.astype(_label_type(len(classes)))


def among_all_classes(
    classes: np.ndarray, labels: Array, communicator: Communicator
) -> tuple[np.ndarray, Array]:
    """From a worker's ``number_classes`` to the classes of all workers, and places among those."""
    if not communicator.is_distributed:
        return classes, labels
    known = np.unique(np.concatenate(communicator.gather(classes)))
    return known, np.searchsorted(known, classes).astype(_label_type(len(known)))[labels]


def _label_type(n_classes: int) -> type:
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"y has {n_classes:,} classes, and the limit is {MAX_CLASSES:,}. If it is a quantity, "
            "use a regressor."
        )
    return np.uint8 if n_classes <= 256 else np.uint16
