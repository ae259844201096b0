"""Random batches of trees, about to grow, that between them reach every path of the kernels."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.layouts import (
    COUNT,
    ENTROPY,
    GINI,
    GRADIENT_BITS,
    NEWTON,
    NODE,
    SQUARED_ERROR,
    TWO_CLASS_GINI,
    BinnedData,
    SplitParams,
    StatsLayout,
    TreeInputs,
)


class Scene(NamedTuple):
    criterion: int = TWO_CLASS_GINI
    n_classes: int = 2
    heaviest: int = 1  # weight; from 2^31, statistics are int64
    n_rows: int = 701
    n_bins: tuple = (255, 40, 2, 1, 100, 33, 7)
    categorical: tuple = ()
    missing: float = 0.0
    max_features: int = 3
    n_candidates: int | None = None
    n_trees: int = 2
    random_cuts: bool = False
    max_depth: int = 2**31 - 1
    min_samples_leaf: int = 1
    min_weight: int = 1
    min_gain: float = 0.0
    signed: bool = False  # under NEWTON: whether bin 0 of feature 0 has negative weights


_WIDE = 1 << 44
_CATEGORIES = {"n_bins": (5, 8, 37, 20, 9, 2), "categorical": (0, 1, 2, 4, 5), "missing": 0.1}
SCENES = {
    "two classes": Scene(),
    "missing": Scene(missing=0.2, max_features=7),
    "redraws": Scene(n_bins=(1, 1, 2, 1, 1, 3, 1, 1, 2, 1, 9), max_features=2, missing=0.01),
    "limits": Scene(heaviest=5, min_samples_leaf=3, min_weight=14, min_gain=0.7, max_depth=7),
    "heavy int32": Scene(heaviest=400_000, n_candidates=5),
    "random cuts": Scene(random_cuts=True, missing=0.2),
    "two-class categories": Scene(**_CATEGORIES),
    "random categories": Scene(random_cuts=True, **_CATEGORIES),
    "wide table": Scene(n_bins=(6, 3, 9) * 99, max_features=35, n_rows=150, n_trees=1),
    "gini": Scene(GINI, 5, heaviest=90_000, missing=0.1, n_rows=400),
    "gini categories": Scene(GINI, 4, n_rows=400, min_samples_leaf=2, **_CATEGORIES),
    "300 classes": Scene(GINI, 300, n_rows=90, max_features=1, n_trees=1, max_depth=12),
    "entropy": Scene(ENTROPY, 3, _WIDE, missing=0.1, n_rows=400),
    "entropy categories": Scene(ENTROPY, 2, _WIDE, n_rows=400, **_CATEGORIES),
    "regression": Scene(SQUARED_ERROR, heaviest=_WIDE, missing=0.1, n_rows=400),
    "regression categories": Scene(SQUARED_ERROR, heaviest=_WIDE, n_rows=400, **_CATEGORIES),
    "uint16": Scene(n_bins=(3000, 300, 5), max_features=2, missing=0.1, n_rows=400),
    "newton": Scene(NEWTON, n_bins=(255, 17) * 14, max_features=28, missing=0.05),
    "newton categories": Scene(NEWTON, max_features=6, **_CATEGORIES),
    "newton signed": Scene(NEWTON, n_bins=(4, 17, 3), signed=True),
}


def make_bins(rng, n_rows, n_bins, categorical=(), missing=0.0):
    n_bins = np.array(n_bins, np.int32)
    dtype = np.dtype(np.uint8 if n_bins.max() < 256 else np.uint16)
    columns = rng.integers(n_bins[:, None], size=(len(n_bins), n_rows))
    columns = np.where(rng.random(columns.shape) < missing, n_bins[:, None], columns).astype(dtype)
    by_row = np.zeros((n_rows, len(n_bins) + -len(n_bins) % (32 // dtype.itemsize)), dtype)
    by_row[:, : len(n_bins)] = columns.T
    is_categorical = np.isin(np.arange(len(n_bins)), categorical)
    bin_centres = rng.exponential(size=(len(n_bins), 1 << int(n_bins.max()).bit_length())).cumsum(1)
    bin_centres[is_categorical] = np.arange(bin_centres.shape[1])
    bin_upper_bounds = np.where(
        np.arange(bin_centres.shape[1]) < n_bins[:, None], bin_centres, np.inf
    )
    return BinnedData(
        by_row,
        columns,
        n_bins,
        is_categorical,
        np.ones(len(n_bins), bool),
        bin_upper_bounds,
        bin_centres,
    )


def make_inputs(scene):
    rng = np.random.default_rng(7)
    n = scene.n_rows
    bins = make_bins(rng, n, scene.n_bins, scene.categorical, scene.missing)
    signal = (bins.by_column[:3] / bins.n_bins[:3, None]).sum(0) + rng.normal(0, 0.3, n)
    labels = signal.argsort().argsort() * scene.n_classes // n
    weights = rng.integers(1, scene.heaviest + 1, n) * (rng.random(n) > 0.02)
    sample_counts = rng.poisson(1.0, (scene.n_trees, n)).astype(np.uint32)
    targets = None
    if scene.criterion == NEWTON:
        sample_counts = None
        top = 1 << GRADIENT_BITS
        weights = rng.integers(1, top, (scene.n_trees, n)) * (weights > 0)
        if scene.signed:  # In a full tile, their sum falls below the range of a 32-bit word.
            weights[:, bins.by_column[0] == 0] *= -1
        values = (np.tanh(signal - 1.5) * weights).astype(np.int64)
    elif scene.criterion == SQUARED_ERROR:
        targets = np.round(3 * signal - 4)
        values = weights * targets.astype(np.int64)
    else:
        values = labels * weights if scene.criterion == TWO_CLASS_GINI else labels
    row_stats = np.stack([weights, values], -1).reshape(-1, n, 2)
    row_stats = row_stats.astype(np.int32 if scene.heaviest < 2**31 else np.int64)

    n_candidates = scene.n_candidates or len(scene.n_bins)
    features = [
        np.sort(rng.permutation(len(scene.n_bins))[:n_candidates]) for _ in range(scene.n_trees)
    ]
    by_class = scene.criterion in (GINI, ENTROPY)
    width = 1 + scene.n_classes if by_class else 3
    split_params = SplitParams(
        scene.criterion,
        StatsLayout(width, by_class, scene.criterion == SQUARED_ERROR, scene.signed),
        scene.max_depth,
        2,
        scene.min_samples_leaf,
        scene.max_features,
        scene.criterion != NEWTON,
        scene.random_cuts,
        scene.criterion == NEWTON,
    )
    return TreeInputs(
        bins, split_params, row_stats, sample_counts, np.array(features, np.int32), targets
    )


def upload_bins(backend, bins):
    return bins._replace(
        by_row=backend.upload(bins.by_row), by_column=backend.upload(bins.by_column)
    )


def upload_any(backend, array):
    return None if array is None else backend.upload(array)


def make_builder(backend, inputs):
    arrays = {name: getattr(inputs, name) for name in ("row_stats", "sample_counts", "targets")}
    uploaded = {name: upload_any(backend, array) for name, array in arrays.items()}
    return backend.tree_builder(inputs._replace(bins=upload_bins(backend, inputs.bins), **uploaded))


def roots_of(builder, scene):
    nodes = np.zeros(scene.n_trees, NODE)
    nodes["start"] = builder.root_starts
    nodes["stop"] = builder.root_starts + builder.root_totals[:, COUNT]
    nodes["key"] = np.random.default_rng(1).integers(2**64, size=len(nodes), dtype=np.uint64)
    nodes["tree"] = nodes["slot"] = np.arange(len(nodes))
    nodes["min_weight"] = scene.min_weight
    nodes["min_gain"] = scene.min_gain
    nodes["sibling_slot"] = -1
    nodes["lower"] = -np.inf
    nodes["upper"] = np.inf
    nodes["l2"] = 1e6 if scene.criterion == NEWTON else 0
    return nodes


def describe_split(bins, split, members):
    """All that a split means, and nothing that a back end is free to leave unset."""
    if split["feature"] < 0:
        return None
    members = members.tolist() if bins.categorical[split["feature"]] else None
    return *split[
        ["gain", "feature", "threshold_bin", "next_bin", "missing_left"]
    ].tolist(), members
