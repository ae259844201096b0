"""Whole fits: the paths that they take, what crosses the bus, and what short memory does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputree
from bench.tables import events
from gputree.data.labels.record import Labels
from gputree.data.tables.kinds import open_table
from gputree.data.training_data import BinningOptions, bin_data
from gputree.kernels.cuda import builder, tuning, views
from gputree.kernels.cuda.backend import CudaBackend
from gputree.kernels.cuda.runtime.gpu import Gpu
from gputree.kernels.cuda.subtree import grow as subtree
from tests.emulator import emulated_gpu


def forest(**parameters):
    return gputree.RandomForestClassifier(**{"n_estimators": 2, "random_state": 0, **parameters})


def booster(**parameters):
    usual = {"max_iter": 1, "max_leaf_nodes": None, "early_stopping": False, "random_state": 0}
    return gputree.HistGradientBoostingClassifier(**{**usual, **parameters})


def fit_on_both(estimator, X, y):
    expected = estimator.set_params(device="cpu").fit(X, y).fingerprint_
    assert estimator.set_params(device="cuda").fit(X, y).fingerprint_ == expected
    return estimator


def test_a_default_forest_uses_all_three_sizes_of_node(monkeypatch):
    n_warp_subtrees = []
    launch = subtree._launch

    def count_warp_subtrees(batch, plan, raw_trees):
        launch(batch, plan, raw_trees)
        n_warp_subtrees.append(batch.gpu.read(raw_trees.counts)[subtree.N_WARP_SUBTREES])

    monkeypatch.setattr(subtree, "_launch", count_warp_subtrees)
    with emulated_gpu() as card:
        fit_on_both(forest(n_estimators=1), *events(3500, seed=0))
    assert {"histogram_level", "grow_subtrees", "grow_warp_subtrees"} <= set(card.launches_by_name)
    assert sum(n_warp_subtrees) > 0


def test_the_hosts_steps_subtract_below_the_root(tune):
    tune(SUBTREE_ROWS=1)
    tree = gputree.DecisionTreeClassifier(max_depth=4, max_time=1e6)
    with emulated_gpu() as card:
        fit_on_both(tree, *events(2000, seed=0))
    assert card.launches_by_name["build_histograms"] == 4
    assert card.launches_by_name["subtract_slots"] == 3


@pytest.mark.parametrize("make", [forest, booster])
def test_a_level_costs_four_launches_and_no_read_whatever_its_nodes(make, tune):
    tune(SUBTREE_ROWS=1)
    X, y = events(1500, seed=0)
    cards = []
    for depth in (2, 4):
        with emulated_gpu(checks=False) as card:
            make(max_depth=depth, device="cuda").fit(X, y)
        cards.append(card)
    shallow, deep = cards
    assert deep.launches - shallow.launches == 2 * 4
    assert deep.array_operations == shallow.array_operations
    assert deep.reads == shallow.reads


def test_launches_and_reads_do_not_grow_with_the_trees_of_a_batch():
    X, y = events(1000, seed=0)
    counts = []
    for n_trees in (1, 6):
        with emulated_gpu(checks=False) as card:
            forest(n_estimators=n_trees, max_depth=4, device="cuda").fit(X, y)
        counts.append((card.launches, card.reads))
    assert counts[0] == counts[1]


@pytest.mark.parametrize(("make", "count"), [(forest, "n_estimators"), (booster, "max_iter")])
def test_further_trees_move_no_rows_across_the_bus(make, count):
    X, y = events(30_000, seed=0)
    moved = []
    for n_trees in (1, 3):
        with emulated_gpu(checks=False) as card:
            make(max_depth=2, max_bins=15, device="cuda", **{count: n_trees}).fit(X[:, :4], y)
        moved.append(card.bytes_uploaded + card.bytes_read)
    assert moved[1] - moved[0] < len(y) // 2


def test_a_host_table_is_uploaded_once_while_it_is_binned():
    """Above 131,072 rows the edges come from a sample, and then from a pass over all rows."""
    X = np.random.default_rng(0).random((140_000, 2), np.float32)
    y = np.arange(len(X)) % 2
    with emulated_gpu(checks=False) as card:
        bin_data(open_table(X), Labels(y), CudaBackend(0), BinningOptions(15, None), n_jobs=1)
    assert card.launches_by_name == {"bin_values": 1}
    assert X.nbytes <= card.bytes_uploaded < 1.01 * X.nbytes


@pytest.mark.parametrize("make", [forest, booster])
def test_a_label_is_sent_as_one_byte(make):
    X, y = events(30_000, seed=0)
    with emulated_gpu(checks=False) as card:
        data = gputree.Dataset(Gpu().upload(X[:, :4]), y, max_bins=15)
        card.bytes_uploaded = 0
        make(max_depth=1).fit(data)
    assert len(y) <= card.bytes_uploaded < 1.2 * len(y)


def test_the_hosts_tiles_do_not_spill_into_another_wave(monkeypatch, tune):
    tune(HISTOGRAM_MIN_TILE=1)
    monkeypatch.setattr(CudaBackend, "booster", lambda backend, inputs: None)
    monkeypatch.setattr(builder, "plan_bounds", lambda *arguments: "a test asks for it")
    n_blocks = []
    cut = views.Batch.tiles

    def count_tiles(batch, nodes, max_tile_rows):
        tiles = cut(batch, nodes, max_tile_rows)
        n_blocks.append(tiles[1])
        return tiles

    monkeypatch.setattr(views.Batch, "tiles", count_tiles)
    X, y = events(1999, seed=0)
    with emulated_gpu(checks=False) as card:
        booster(max_depth=4, device="cuda").fit(X[:, :4], y)
    assert max(n_blocks) == card.multiprocessors * tuning.HISTOGRAM_TILES_PER_SM


def test_batches_in_flight_give_the_same_forest(cuda, tune):
    tune(BATCH_MIN_ROWS=1, SUBTREE_ROWS=100)
    fit_on_both(forest(n_estimators=7, max_depth=4), *events(400, seed=0))


@pytest.mark.parametrize("share", [0.5, 100.0], ids=["as planned", "after running out"])
def test_fewer_trees_grow_at_once_when_memory_is_short(tune, share):
    tune(BATCH_SHARE=share, CONCURRENT_BATCHES=1)
    X, y = events(5000, seed=0)
    with emulated_gpu(memory=3 << 19, checks=False) as card:
        fit_on_both(forest(n_estimators=12, max_depth=2), X[:, :4], y)
    assert 1 < card.launches_by_name["init_roots"] < 12


def test_a_tree_that_cannot_fit_says_how_much_it_needs():
    X, y = events(50_000, seed=0)
    with emulated_gpu(memory=3 << 20, checks=False), pytest.raises(MemoryError) as caught:
        forest(device="cuda").fit(X[:, :4], y)
    assert "1 tree(s) on 50,000 rows needs over 1,200,000 bytes" in str(caught.value)


def test_prediction_streams_a_table_larger_than_the_card():
    X, y = events(20_000, seed=0)
    model = forest(max_depth=4, device="cpu").fit(X[:500], y[:500])
    expected = model.predict_proba(X)
    with emulated_gpu(memory=X.nbytes // 2, checks=False) as card:
        assert_array_equal(model.set_params(device="cuda").predict_proba(X), expected)
    assert card.launches_by_name["sum_packed_leaves"] > 2


@pytest.mark.gpu
@pytest.mark.parametrize(
    "make",
    [
        lambda: forest(n_estimators=20),
        lambda: gputree.RandomForestRegressor(4, max_features=9, max_depth=16, random_state=0),
        lambda: booster(max_iter=10, max_depth=8),
    ],
    ids=["forest", "regression", "boosting"],
)
def test_large_fits_match(real_gpu, make):
    estimator = make()
    X, y = events(1_000_003, seed=0, continuous="Regressor" in type(estimator).__name__)
    fit_on_both(estimator, X, y)


@pytest.mark.gpu
def test_large_counts_are_exact(real_gpu):
    n = 2**24 + 1001
    tree = gputree.DecisionTreeClassifier(device="cuda").fit(np.zeros((n, 1)), np.arange(n) < 1001)
    assert tree.predict_proba(np.zeros((1, 1)))[0, 1] == 1001 / n


@pytest.mark.gpu
def test_large_tables_are_indexed_in_64_bits(real_gpu):
    X = np.zeros((2**21 + 1000, 1024), np.uint8)
    X[-1000:, -1] = 1
    stump = gputree.DecisionTreeClassifier(max_depth=1, device="cuda").fit(X, X[:, -1])
    assert_array_equal(stump.predict(X[-2000:]), X[-2000:, -1])
