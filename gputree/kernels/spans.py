"""Runs of consecutive indices, laid end to end."""

import numpy as np


def concatenate_ranges(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """``starts[0]..stops[0] - 1``, then ``starts[1]..stops[1] - 1``, and so on."""
    sizes = stops - starts
    return np.arange(sizes.sum()) + np.repeat(stops - np.cumsum(sizes), sizes)


def offsets_of(sizes: np.ndarray) -> np.ndarray:
    """Where runs of these sizes start, and then where the last one stops."""
    return np.append(0, np.cumsum(sizes, dtype=np.int64))


def buffer_positions(nodes: np.ndarray, buffer_size: int) -> np.ndarray:
    """The positions of the rows of some nodes, counting through both row buffers."""
    offsets = (nodes["depth"] & 1) * np.int64(buffer_size)
    return concatenate_ranges(nodes["start"] + offsets, nodes["stop"] + offsets)
