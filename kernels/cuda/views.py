"""The arguments that the growth kernels share. ``views.cuh`` declares the same structs."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.cuda.runtime.gpu import Gpu, Kernel
from gputree.kernels.layouts import (
    NEWTON,
    Array,
    BinnedData,
    SplitParams,
    StatsLayout,
    TreeInputs,
    max_histogram_length,
    set_words,
)

_SEARCHING_FILES = ("levels/split", "levels/loop", "levels/plan")
_CATEGORY_FILES = ("levels/loop", "subtree/block_subtree", "subtree/warp_subtree")


class RowBuffers(NamedTuple):
    row_indices: Array
    row_stats: Array
    size: np.int64


class BinnedView(NamedTuple):
    by_row: Array
    by_column: Array
    n_bins: Array
    categorical: Array
    bin_centres: Array | None
    candidates: Array
    targets: Array | None
    n_rows: np.int64
    row_length: np.int32
    histogram_length: np.int32
    n_centres: np.int32
    n_candidates: np.int32
    set_words: np.int32


class DeviceSplitParams(NamedTuple):
    monotonic: Array | None
    category_smoothing: np.float64
    noise_factor: np.float64
    max_exhaustive: np.int32
    n_tree_features: np.int32
    stats_width: np.int32
    max_depth: np.int32
    min_samples_split: np.int32
    min_samples_leaf: np.int32
    max_features: np.int32
    shuffle_features: np.bool_
    random_cuts: np.bool_
    missing_follows_count: np.bool_
    is_signed: np.bool_


class Tiles(NamedTuple):
    nodes: Array
    firsts: Array
    n_nodes: np.int32


class Shapes:
    """The sizes that decide how much memory a growing tree takes. They need no device."""

    def __init__(
        self, bins: BinnedData, params: SplitParams, n_candidates: int, row_stat_dtype: np.dtype
    ) -> None:
        self.split_params = params
        self.row_stat_dtype = row_stat_dtype
        self.bin_dtype = bins.by_row.dtype
        self.histogram_length = max_histogram_length(bins)
        self.set_words = set_words(bins)
        self.n_rows = len(bins.by_row)
        self.n_all_rows = self.n_rows  # A worker sets those of all workers, which limit the trees.
        self.n_features = len(bins.n_bins)
        self.n_candidates = n_candidates
        self.slot_size = params.max_features * self.histogram_length * params.stats.width
        self.row_buffer_bytes = 2 * self.n_rows * (4 + 2 * row_stat_dtype.itemsize)
        # Whether every sum fits 32 bits.
        self.int32_sums = row_stat_dtype == np.int32 and params.criterion != NEWTON


class Batch(Shapes):
    """The device's side of some growing trees, and the kernels that are compiled for them."""

    def __init__(self, gpu: Gpu, inputs: TreeInputs) -> None:
        bins = inputs.bins
        n_candidates = inputs.features.shape[1]
        super().__init__(bins, inputs.split_params, n_candidates, inputs.row_stats.dtype)
        self.gpu = gpu
        # Bagging may draw as many candidates as there are features, some of them twice.
        self.has_every_feature = self.n_candidates == self.n_features and bool(
            (inputs.features == np.arange(self.n_features)).all()
        )
        self.device_params = _device_params(gpu, self.split_params)
        n_rows, row_length = bins.by_row.shape
        n_centres = bins.bin_centres.shape[1]
        sizes = row_length, self.histogram_length, n_centres, n_candidates, self.set_words
        self.table = BinnedView(
            bins.by_row,
            bins.by_column,
            gpu.upload(bins.n_bins),
            gpu.upload(bins.categorical),
            gpu.upload(bins.bin_centres) if self.split_params.random_cuts else None,
            gpu.upload(inputs.features),
            inputs.targets,
            np.int64(n_rows),
            *map(np.int32, sizes),
        )
        size = len(inputs.features) * n_rows
        rows = gpu.empty(2 * size, np.uint32)
        row_stats = gpu.empty((2 * size, 2), self.row_stat_dtype)
        self.row_buffers = RowBuffers(rows, row_stats, np.int64(size))

    def kernel(self, file: str, name: str, **defines: object) -> Kernel:
        types = {"BIN": self.table.by_row.dtype, "ROW_STAT": self.row_stat_dtype}
        if self.split_params.constraints.limits_values and file in _SEARCHING_FILES:
            defines["LIMITS_VALUES"] = True
        if not self.set_words and file in _CATEGORY_FILES:
            defines["HAS_CATEGORIES"] = False
        criterion = criterion_macros(self.split_params.criterion, self.split_params.stats)
        return self.gpu.kernel(file, name, **criterion, **types, **defines)

    def feature_batch_size(self, first_turn: int) -> int:
        return min(self.split_params.max_features, self.n_candidates - first_turn)

    def tiles(self, nodes: np.ndarray, max_tile_rows: int) -> tuple[Tiles, int]:
        """The nodes cut into tiles, and how many those are."""
        firsts = np.zeros(len(nodes) + 1, np.int32)
        np.cumsum(-((nodes["start"] - nodes["stop"]) // max_tile_rows), out=firsts[1:])
        tiles = Tiles(self.gpu.upload(nodes), self.gpu.upload(firsts), np.int32(len(nodes)))
        return tiles, int(firsts[-1])


def criterion_macros(criterion: int, stats: StatsLayout) -> dict[str, int]:
    return {"CRITERION": criterion, "BY_CLASS": stats.by_class, "REGRESSION": stats.regression}


def _device_params(gpu: Gpu, params: SplitParams) -> DeviceSplitParams:
    def count(n: int) -> np.int32:
        return np.int32(min(n, 2**31 - 1))

    directions = params.constraints.monotonic
    return DeviceSplitParams(
        gpu.upload(directions) if len(directions) else None,
        np.float64(params.category_smoothing),
        np.float64(params.noise_factor),
        count(params.max_exhaustive),
        count(params.constraints.n_tree_features),
        count(params.stats.width),
        count(params.max_depth),
        count(max(params.min_samples_split, 2 * params.min_samples_leaf)),
        count(params.min_samples_leaf),
        count(params.max_features),
        np.bool_(params.shuffle_features),
        np.bool_(params.random_cuts),
        np.bool_(params.missing_follows_count),
        np.bool_(params.stats.signed),
    )
