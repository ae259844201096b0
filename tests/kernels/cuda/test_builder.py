"""Roots, histograms, splits, partitions and subtrees, in step with the CPU's."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gputree.kernels.cuda.backend import CudaBackend
from gputree.kernels.layouts import COUNT, GINI, NEWTON, SplitInfo
from tests.kernels.cuda.scenes import (
    SCENES,
    Scene,
    describe_split,
    make_builder,
    make_inputs,
    roots_of,
)

WITH_SUBTREES = [name for name, scene in SCENES.items() if scene.criterion != NEWTON]


def describe_found(bins, split_info):
    splits = (
        describe_split(bins, *pair) for pair in zip(split_info.splits, split_info.sets, strict=True)
    )
    return [
        split and (split, left.tolist())
        for split, left in zip(splits, split_info.left, strict=True)
    ]


def children_of(nodes, totals, split_info):
    """All left children, then all right ones. The left ones keep their parents' slots."""
    left, right = nodes.copy(), nodes.copy()
    left["stop"] = right["start"] = nodes["start"] + split_info.left[:, COUNT]
    right["slot"] = nodes["slot"].max() + 1 + np.arange(len(nodes))
    children = np.concatenate([left, right])
    children["depth"] += 1
    children["key"] += np.arange(len(children), dtype=np.uint64) + np.uint64(1)
    return children, np.concatenate([split_info.left, totals - split_info.left])


def compare_levels(cpu, gpu, scene, n_levels):
    """Grow on both back ends, and return the builders, their last nodes and those nodes' totals."""
    inputs = make_inputs(scene)
    builders = expected, actual = make_builder(cpu, inputs), make_builder(gpu, inputs)
    assert_array_equal(actual.root_starts, expected.root_starts)
    assert_array_equal(actual.root_totals, expected.root_totals)
    nodes = roots_of(expected, scene)
    totals = expected.root_totals
    n_candidates = inputs.features.shape[1]
    for level in range(n_levels):
        built = nodes
        if level and scene.max_features == n_candidates:
            built = nodes[len(nodes) // 2 :].copy()
            built["sibling_slot"] = nodes["slot"][: len(built)]
        last_turn = (n_candidates - 1) // scene.max_features * scene.max_features
        for first_turn in sorted({last_turn, 0}, reverse=True):
            for builder in builders:
                builder.histogram(built, first_turn)
            split_info, other = (
                builder.split(nodes, totals, first_turn, np.empty((0, 0), bool))
                for builder in builders
            )
            assert describe_found(inputs.bins, other) == describe_found(inputs.bins, split_info)
        splitting = split_info.splits["feature"] >= 0
        assert splitting.any()
        nodes = nodes[splitting]
        split_info = SplitInfo._make(part[splitting] for part in split_info)
        for builder in builders:
            builder.partition(nodes, split_info)
        nodes, totals = children_of(nodes, totals[splitting], split_info)
    return builders, nodes, totals


def describe_raw_trees(bins, raw_trees):
    """Each subtree's nodes in depth-first order, wherever they were put."""
    described = []
    references = raw_trees.roots.tolist()
    while references:
        at = references.pop()
        if at < 0:
            described.append((raw_trees.leaves[~at].tolist(), repr(raw_trees.targets[~at])))
        else:
            described.append(describe_split(bins, raw_trees.splits[at], raw_trees.sets[at]))
            references += raw_trees.splits[at][["left", "right"]].tolist()
    return described


def compare_subtrees(cpu, gpu, scene, n_levels=0):
    builders, nodes, totals = compare_levels(cpu, gpu, scene, n_levels)
    is_small = totals[:, COUNT] <= builders[1].subtree_max_rows
    expected, actual = (
        builder.subtrees(nodes[is_small], totals[is_small], 5) for builder in builders
    )
    bins = make_inputs(scene).bins
    assert describe_raw_trees(bins, actual) == describe_raw_trees(bins, expected)
    assert (actual.roots >= 5).any()
    assert not ((actual.roots >= -5) & (actual.roots < 5)).any()


@pytest.mark.parametrize("name", SCENES)
def test_levels_match(cpu, gpu, small_blocks, name):
    compare_levels(cpu, gpu, SCENES[name], 3)


@pytest.mark.parametrize("name", WITH_SUBTREES)
def test_subtrees_match(cpu, gpu, small_blocks, name):
    compare_subtrees(cpu, gpu, SCENES[name])


@pytest.mark.parametrize("name", ["two classes", "newton", "newton signed"])
def test_levels_match_with_full_blocks(cpu, gpu, name):
    compare_levels(cpu, gpu, SCENES[name]._replace(n_rows=9001, n_trees=1), 2)


@pytest.mark.parametrize("n_rows", [32, 33, 64, 65, 511, 512, 513])
def test_sizes_around_a_warp_and_a_tile(cpu, gpu, small_blocks, n_rows):
    compare_subtrees(cpu, gpu, Scene(n_rows=n_rows, max_features=7), n_levels=1)


@pytest.mark.parametrize("max_features", [1, 5, 7])
@pytest.mark.parametrize("name", ["two classes", "gini", "regression"])
def test_small_groups_of_features_are_summed_in_copies(cpu, gpu, name, max_features):
    n_bins = 3, 5, 2, 4, 1, 5, 3
    scene = SCENES[name]._replace(n_rows=2001, n_bins=n_bins, max_features=max_features)
    compare_levels(cpu, gpu, scene, 2)


def test_a_bin_that_holds_a_whole_tile_is_counted(cpu, gpu, tune):
    tune(HISTOGRAM_MIN_TILE=1 << 20)
    compare_levels(cpu, gpu, Scene(n_rows=120_000, n_bins=(1, 2, 1), n_trees=1), 1)


@pytest.mark.parametrize("criterion", [GINI, NEWTON])
def test_histograms_too_large_for_shared_memory(cpu, gpu, small_blocks, criterion):
    compare_levels(cpu, gpu, Scene(criterion, 3, n_rows=200, n_bins=(65_535, 9, 4), n_trees=1), 1)


def test_subtrees_are_grown_in_parts_when_memory_is_short(cpu, gpu, small_blocks, tune):
    tune(SCRATCH_SHARE=0.0)
    compare_subtrees(cpu, gpu, SCENES["regression categories"], n_levels=1)


def test_uniform_targets_match(cpu, gpu, small_blocks):
    scene = SCENES["regression"]
    inputs = make_inputs(scene)
    for odd_one in (None, 0, scene.n_rows - 1):
        targets = np.where(np.arange(scene.n_rows) % 2, 0.0, -0.0)
        if odd_one is not None:
            targets[odd_one] = 5e-324
        builder = make_builder(gpu, inputs._replace(targets=targets, sample_counts=None))
        shared = builder.uniform_targets(roots_of(builder, scene))
        assert repr(shared.tolist()) == ("[0.0, 0.0]" if odd_one is None else "[nan, nan]")


@pytest.mark.gpu
@pytest.mark.parametrize("name", SCENES)
def test_large_levels_and_subtrees_match(cpu, real_gpu, name):
    scene = SCENES[name]._replace(n_rows=200_003, n_trees=3, max_depth=30)
    if scene.heaviest > 1:
        is_wide = scene.heaviest >= 2**31
        scene = scene._replace(heaviest=1 << 38 if is_wide else min(scene.heaviest, 9000))
    compare_levels(cpu, CudaBackend(0), scene, 3)
    if scene.criterion != NEWTON:
        compare_subtrees(cpu, CudaBackend(0), scene._replace(n_rows=1500, n_trees=40), n_levels=3)
