"""Trees and forests whose level loop runs on the device."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputree
from gputree.kernels.cuda import builder
from gputree.kernels.cuda.backend import CudaBackend
from gputree.kernels.cuda.builder import CudaTreeBuilder
from gputree.kernels.cuda.levels import planning
from tests.emulator import emulated_gpu
from tests.kernels.cuda.test_booster import table


@pytest.fixture(autouse=True)
def small_subtrees(small_blocks, tune):
    tune(SUBTREE_ROWS=40, SUBTREE_WARPS=2)


@pytest.fixture
def host_levels(monkeypatch):
    """The number of nodes in each search that the host had to plan."""
    sizes = []
    split = CudaTreeBuilder.split

    def record(self, nodes, *others):
        sizes.append(len(nodes))
        return split(self, nodes, *others)

    monkeypatch.setattr(CudaTreeBuilder, "split", record)
    return sizes


def compare(n_classes=2, weighted=False, X=None, **parameters):
    features, y = table(500, n_classes)
    y = y if n_classes else np.round(y)  # so that some large nodes have one target
    weights = np.arange(len(y)) % 4 * 0.7 if weighted else None
    kind = gputree.RandomForestClassifier if n_classes else gputree.RandomForestRegressor
    expected, actual = (
        kind(3, device=device, random_state=0, **parameters).fit(
            features if X is None else X, y, sample_weight=weights
        )
        for device in ("cpu", "cuda")
    )
    assert actual.fingerprint_ == expected.fingerprint_
    assert_array_equal(actual._model.trees.leaf_weights, expected._model.trees.leaf_weights)
    return actual.path_


OPTIONS = {
    "default": {},
    "subtraction": {"max_features": None},
    "depth": {"max_depth": 2},
    "categories": {"categorical_features": [4]},
    "further batches": {"max_features": 2, "X": table(500)[0] * [1, 0, 0, 0, 0]},
    "best first": {"max_leaf_nodes": 12},
    "limits": {"min_weight_fraction_leaf": 0.07, "min_impurity_decrease": 0.01},
    "classes": {"n_classes": 4, "categorical_features": [4], "max_features": None},
    "regression": {"n_classes": 0},
    "regression limits": {"n_classes": 0, "weighted": True, "min_impurity_decrease": 0.01},
    "regression leaves": {"n_classes": 0, "max_depth": 3, "max_features": 2},
    "regression best first": {"n_classes": 0, "max_leaf_nodes": 15},
}


@pytest.mark.parametrize("name", OPTIONS)
def test_forests_match_the_cpu(cuda, host_levels, name):
    assert compare(**OPTIONS[name]).name == "device_levels"
    assert not host_levels


def test_features_drawn_twice_are_not_taken_for_the_whole_table(cuda):
    expected, actual = (
        gputree.BaggingClassifier(
            n_estimators=2, bootstrap_features=True, random_state=0, device=device
        )
        .fit(*table())
        .fingerprint_
        for device in ("cpu", "cuda")
    )
    assert actual == expected


def with_bounds(monkeypatch, **changes):
    def plan(*arguments):
        return planning.plan_bounds(*arguments)._replace(**changes)

    monkeypatch.setattr(builder, "plan_bounds", plan)


def test_trees_that_outlast_the_queued_levels_get_more(cuda, host_levels, monkeypatch):
    with_bounds(monkeypatch, n_levels=1)
    compare()
    assert not host_levels


@pytest.mark.parametrize("n_classes", [0, 2])
def test_the_host_finishes_trees_that_fill_the_table(cuda, host_levels, monkeypatch, n_classes):
    with_bounds(monkeypatch, n_nodes=5)
    assert "node table" in compare(n_classes).reason
    assert host_levels


def test_the_host_plans_the_levels_if_the_pool_is_too_small(cuda, host_levels, tune):
    tune(WORKSPACE_SHARE=1e-5, POOL_SHARE=2e-4)
    path = compare()
    assert (path.name, "histograms may need" in path.reason) == ("host_levels", True)
    assert host_levels


@pytest.mark.parametrize("name", ["default", "classes", "regression", "best first"])
def test_a_batch_takes_at_most_four_reads(monkeypatch, name):
    reads = []
    each = CudaBackend.each

    def count(backend, work, batches, n_concurrent):
        before = card.reads
        results = list(each(backend, work, batches, n_concurrent))
        reads.append((len(results), card.reads - before))
        return iter(results)

    monkeypatch.setattr(CudaBackend, "each", count)
    with emulated_gpu() as card:
        compare(**OPTIONS[name])
    ((n_batches, n_reads),) = reads
    assert n_batches == 1
    assert 0 < n_reads <= 4
