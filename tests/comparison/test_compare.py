import pickle
import subprocess
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold, cross_val_score

import gputree
from gputree.comparison import contestants
from gputree.comparison.contestants import Task
from gputree.kernels import devices
from tests.emulator import emulated_gpu

PEERS = ["scikit-learn", "xgboost", "lightgbm", "catboost"]
N = 600


@pytest.fixture
def peers():
    for name in PEERS[1:]:
        pytest.importorskip(name)
    return PEERS


def plain(n=N):
    random = np.random.default_rng(0)
    town = random.choice(list("abcdefgh"), n)
    X = pd.DataFrame({"age": random.normal(size=n), "town": pd.Categorical(town)})
    return X, X["age"].to_numpy() + 2 * np.isin(town, list("bdg")) + random.normal(size=n)


def direct_losses(make, X, y, folds):
    return [
        log_loss(y[b], make(k).fit(X.iloc[a], y[a]).predict_proba(X.iloc[b]))
        for k, (a, b) in enumerate(folds)
    ]


def test_each_loss_is_what_the_library_gives_when_it_is_called_directly(compare, peers):
    from catboost import CatBoostClassifier
    from lightgbm import LGBMClassifier
    from xgboost import XGBClassifier

    X, score = plain()
    y = (score > 1).astype(int)
    result = compare(X, np.array(["no", "yes"])[y], peers=peers)
    size = {"max_iter": 5, "max_leaf_nodes": 4}
    rounds = {"n_estimators": 5, "learning_rate": 0.1}
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    makers = {
        "gputree boosting": lambda k: gputree.HistGradientBoostingClassifier(
            **size, random_state=k
        ),
        "scikit-learn": lambda k: HistGradientBoostingClassifier(**size),
        "LightGBM": lambda k: LGBMClassifier(**rounds, num_leaves=4, verbose=-1, n_jobs=1),
        "XGBoost": lambda k: XGBClassifier(
            **rounds, max_leaves=4, grow_policy="lossguide", enable_categorical=True, n_jobs=1
        ),
        "CatBoost": lambda k: CatBoostClassifier(
            **rounds,
            **quiet,
            max_leaves=4,
            grow_policy="Lossguide",
            cat_features=["town"],
            random_seed=k,
        ),
        "a constant": lambda k: DummyClassifier(),
    }
    for name, make in makers.items():
        expected = direct_losses(make, X, y, result.folds)
        assert result[name].losses == pytest.approx(expected, rel=1e-6), name
        assert result[name].spread == pytest.approx(np.std(expected, ddof=1), abs=1e-6)
    trained = result.entries[:-1]
    assert [entry.loss for entry in trained] == sorted(entry.loss for entry in trained)
    assert all(e.fit_seconds and e.predict_seconds and e.model_bytes for e in trained)
    assert sorted(np.concatenate([test for _, test in result.folds])) == list(range(N))


def test_the_defaults_are_each_librarys_own_and_include_the_automatic_booster(compare):
    X, score = plain(150)
    result = compare(X, score > 1, mode="defaults", rounds=None, leaves=None, peers=PEERS[:1], cv=2)
    for name, make in {
        "scikit-learn": lambda k: HistGradientBoostingClassifier(),
        "gputree auto": lambda k: gputree.AutoBoostingClassifier(random_state=k, n_jobs=1),
    }.items():
        assert result[name].losses == pytest.approx(direct_losses(make, X, score > 1, result.folds))


def awkward_columns(n):
    """For each kind of column, one that alone tells whether a row's number is even."""
    random = np.random.default_rng(0)
    even = np.arange(n) % 2 == 0
    many = 2 * random.integers(150, size=n) + even
    return even, {
        "text with gaps": np.where(even, None, random.choice(["a", "b"], n)),
        "many categories": np.char.add("id", random.permutation(300)[many].astype(str)),
        "dates that float32 would merge": pd.Timestamp("2030-01-01")
        + pd.to_timedelta(even * 1, "s"),
        "infinity": np.where(even, np.inf, random.normal(size=n)),
        "nullable integers": pd.array(np.where(even, None, 1), "Int64"),
        "grades": pd.Categorical(np.where(even, "low", "high"), ["low", "high"], ordered=True),
        "booleans": even,
    }


@pytest.mark.parametrize("kind", awkward_columns(2)[1])
@pytest.mark.filterwarnings("ignore:`TargetEncoder")
def test_every_library_learns_from_every_kind_of_column(kind, compare, peers):
    even, columns = awkward_columns(9000 if kind == "many categories" else 300)
    X = pd.DataFrame({'a [name] that <they> "refuse", {1:2}': columns[kind], 7: np.nan, "": None})
    X["noise"] = np.random.default_rng(1).normal(size=len(X))
    result = compare(X, even, peers=peers, rounds=20, leaves=8, cv=2)
    assert {e.name: e.problem for e in result.entries if e.problem} == {}
    assert {e.name: e.scores for e in result.entries[:-1] if min(e.scores) < 0.9} == {}


def test_scikit_learn_takes_an_array_with_an_empty_column(compare):
    X, y = plain()
    result = compare(np.c_[X["age"], np.full(N, np.nan)], y, peers=PEERS[:1])
    assert result["scikit-learn"].loss < result["a constant"].loss


def test_tiny_weights_do_not_starve_a_peer_and_rows_without_weight_are_left_out(compare, peers):
    X, y = plain()
    weight = np.random.default_rng(1).random(N) * (np.arange(N) >= 50)
    y[:50] = 1e6
    tiny, usual = (compare(X, y, weight * scale, peers=peers) for scale in (2.0**-20, 1))
    assert [e.losses for e in tiny.entries] == [e.losses for e in usual.entries]
    assert all(entry.loss < tiny["a constant"].loss for entry in tiny.entries[:-1])
    train, test = tiny.folds[0]
    assert min(train.min(), test.min()) >= 50
    constant = DummyRegressor().fit(X.iloc[train], y[train], weight[train]).predict(X.iloc[test])
    expected = root_mean_squared_error(y[test], constant, sample_weight=weight[test])
    assert tiny["a constant"].losses[0] == pytest.approx(expected)


def test_folds_keep_groups_whole_and_test_on_later_times(compare):
    X, y = plain()
    groups = np.arange(N) % 30
    for train, test in compare(X, y, groups=groups.astype(str)).folds:
        assert not set(groups[train]) & set(groups[test])
    times = pd.Timestamp("2020-01-01") + pd.to_timedelta(groups, "D")
    result = compare(X, y, times=times)
    assert all(times[train].max() < times[test].min() for train, test in result.folds)
    assert "3 folds by time" in str(result)


def test_the_copies_of_a_row_stay_in_one_fold(compare):
    X, y = plain(300)
    X["noise"] = np.random.default_rng(1).normal(size=300)
    original = np.arange(600) // 2
    for train, test in compare(X.iloc[original], y[original]).folds:
        assert not set(original[train]) & set(original[test])


def test_the_folds_may_be_a_splitters_or_one_given_split(compare):
    X, y = plain()
    splitter = KFold(4, shuffle=True, random_state=1)
    for own, expected in zip(compare(X, y, cv=splitter).folds, splitter.split(X), strict=True):
        np.testing.assert_equal(own, expected)
    result = compare(X, y, np.arange(N) % 2, cv=[(np.arange(400), np.arange(400, N))])
    np.testing.assert_equal(result.folds, [(np.arange(1, 400, 2), np.arange(401, N, 2))])
    assert result.entries[0].spread is None
    assert "+-" not in str(result)


def test_a_class_that_a_fold_cannot_learn_is_not_scored(compare, peers):
    X, score = plain()
    y = np.where(score > 1, "m", "z")
    y[0] = "a"
    result = compare(X, y, peers=peers)
    assert all(entry.loss < 1 for entry in result.entries)
    assert "absent from their fold's training rows: 1." in result.notes[0]


@pytest.mark.parametrize("form", ["array", "sparse", "polars", "arrow", "marked"])
def test_every_form_of_a_table_gives_the_same_loss(form, compare):
    X, y = plain()
    X = X.assign(town=X["town"].cat.codes.astype(float), age=X["age"].where(X["age"] > -1))
    expected = compare(X, y).entries[0].losses
    options = {"missing_values": -999} if form == "marked" else {}
    table = {
        "array": X.to_numpy,
        "sparse": lambda: scipy.sparse.csr_array(X.to_numpy()),
        "polars": lambda: pytest.importorskip("polars").from_pandas(X),
        "arrow": lambda: pytest.importorskip("pyarrow").table(X),
        "marked": lambda: X.fillna(-999),
    }[form]()
    assert compare(table, y, **options).entries[0].losses == expected


def test_numbers_can_be_named_as_categories(compare):
    X, y = plain()
    codes = X.assign(town=X["town"].cat.codes * 10)
    named = compare(codes, y, categorical_features=["town"], peers=PEERS[:1])
    assert [e.losses for e in named.entries] == [
        e.losses for e in compare(X, y, peers=PEERS[:1]).entries
    ]


def test_a_saved_model_is_scored_on_the_test_rows_with_a_warning(compare, tmp_path):
    X, score = plain()
    y = np.where(score > 1, "yes", "no")
    model = gputree.RandomForestClassifier(5, min_samples_leaf=5, random_state=0).fit(X, y)
    model.save(path := tmp_path / "forest.gputree")
    before = pickle.dumps(model.get_params())
    result = compare(X[["town", "age"]], y, models={"file": path, "object": model})
    chances = model.predict_proba(X)
    for name in ("file", "object"):
        assert result[name].losses == pytest.approx(
            [log_loss(y[b], chances[b]) for _, b in result.folds]
        )
    assert result["file"].scores[0] == pytest.approx(
        roc_auc_score(y[result.folds[0][1]], chances[result.folds[0][1], 1])
    )
    assert (
        result["file"].loss < result.entries[0].loss
    )  # It has seen them, and so is not "the best".
    assert "may have seen the test rows" in str(result)
    assert pickle.dumps(model.get_params()) == before


def test_a_peers_model_and_its_file_are_scored_as_the_peer_predicts(compare, peers, tmp_path):
    from lightgbm import LGBMRegressor

    pytest.importorskip("treelite")
    X, y = plain()
    model = LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1).fit(X, y)
    model.booster_.save_model(path := tmp_path / "model.txt")
    result = compare(X, y, models=[model, path])
    predicted = model.predict(X)
    expected = [root_mean_squared_error(y[test], predicted[test]) for _, test in result.folds]
    for name in ("LGBMRegressor", str(path)):
        assert result[name].losses == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (X[["age"]], y), "model m cannot be compared. X lacks columns.*'town'"),
        (
            lambda X, y: (X, np.where(y, "Yes", "No")),
            "holds 'No', but the model's classes are False",
        ),
        (lambda X, y: (X, X["age"]), "It predicts classes, but the target is taken for numbers"),
    ],
)
def test_a_saved_model_that_does_not_fit_the_table_is_refused(change, message, compare):
    X, score = plain()
    model = gputree.DecisionTreeClassifier(max_depth=2).fit(X, score > 1)
    with pytest.raises(ValueError, match=message):
        compare(*change(X, score > 1), models={"m": model})


def test_a_saved_ranker_and_a_model_of_two_targets_are_refused(compare):
    X, y = plain()
    ranker = gputree.HistGradientBoostingRanker(max_iter=1)
    with pytest.raises(ValueError, match="only order the rows"):
        compare(X, y, models=ranker.fit(X, (y > 1) * 1, groups=np.arange(N) // 10))
    with pytest.raises(ValueError, match="several values for each row"):
        compare(X, y, models=gputree.HistGradientBoostingRegressor(max_iter=1).fit(X, np.c_[y, y]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "defaults"}, "only in the mode 'same'"),
        ({"mode": "equal"}, "'mode' parameter"),
        ({"peers": ["xgb"]}, "no peer 'xgb'"),
        ({"peers": ["cuml"]}, "only on a GPU"),
        ({"cv": 1}, "'cv' parameter"),
        ({"cv": 400}, "of 400 has too few rows to score"),
        ({"groups": np.arange(N) % 2}, "2 groups, too few for 3 folds"),
        ({"sample_weight": -np.ones(N)}, "sample_weight is -1.0 in row 0"),
        ({"y": np.ones(N)}, "only one value"),
        ({"y": np.ones(5)}, "X has 600 rows and y has 5"),
        ({"y": np.ones((N, 2))}, "compare takes one"),
        ({"task": "classification"}, "Unknown label type: continuous"),
        ({"device": "gpu"}, "device='gpu' is unknown"),
    ],
)
def test_bad_input_is_explained(options, message, compare):
    X, y = plain()
    with pytest.raises(ValueError, match=message):
        compare(X, **({"y": y} | options))


def test_a_peer_that_is_absent_is_named_and_one_that_fails_gets_a_row(compare, monkeypatch):
    monkeypatch.setattr(contestants, "find_spec", {"sklearn": True, "gputree": True}.get)
    X, y = plain()
    result = compare(scipy.sparse.csr_array(X[["age"]].to_numpy()), y, peers=None)
    assert result["scikit-learn"].loss is None
    assert "scikit-learn      failed: TypeError: Sparse data" in str(result)
    assert result.notes[-1] == "Not installed: xgboost, lightgbm, catboost."
    with pytest.raises(ModuleNotFoundError, match="xgboost is not installed"):
        compare(X, y, peers=["XGBoost"])


class StandInForest:
    """cuML's documented interface. It takes only finite numbers."""

    def __init__(self, *, n_estimators=100, max_leaves=-1, random_state=None, output_type=None):
        assert output_type == "numpy"
        self.parameters = {"n_estimators": n_estimators, "max_leaves": max_leaves}

    def get_params(self):
        return dict(self.parameters)

    def set_params(self, **parameters):
        assert parameters.keys() <= self.parameters.keys()
        self.parameters |= parameters
        return self

    def fit(self, X, y):
        assert np.isfinite(np.asarray(X, np.float32)).all()
        trees, leaves = self.parameters.values()
        self.forest = RandomForestClassifier(trees, max_leaf_nodes=leaves, random_state=0).fit(X, y)

    def predict_proba(self, X):
        return self.forest.predict_proba(X)


def test_on_a_gpu_cumls_forest_meets_ours_and_the_cpus_rows_are_marked(compare, monkeypatch):
    cuml = ModuleType("cuml")
    vars(cuml).update(
        __spec__=ModuleSpec("cuml", None), __version__="26.10", RandomForestClassifier=StandInForest
    )
    for name in ("cuml", "cuml.ensemble"):
        monkeypatch.setitem(sys.modules, name, cuml)
    X, score = plain(120)
    X.loc[:9] = np.nan
    options = {"rounds": 2, "cv": 2}
    with emulated_gpu(checks=False):
        result = compare(X, score > 1, device="cuda", peers=["cuml", "scikit-learn"], **options)
    assert {e.name: e.device for e in result.entries if e.losses and e.device} == {
        "gputree boosting": "cuda",
        "gputree forest": "cuda",
        "cuML forest": "cuda",
        "scikit-learn": "cpu",
    }
    assert "scikit-learn (CPU)" in str(result)
    assert result["gputree boosting"].losses == compare(X, score > 1, **options).entries[0].losses


@pytest.mark.skipif(bool(devices.gpu_names()), reason="needs a machine without a GPU")
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_peer_that_cannot_use_the_gpu_says_that_it_used_the_cpu(library, peers):
    X, y = plain(100)
    contestant = contestants.of_size(library, contestants.BOOSTING, 2, 4)
    assert contestant.device_of(contestant.make(Task(X, None, "cuda", 1)).fit(X, y)) == "cpu"


SCRIPT = """
import numpy, psutil, gputree
from gputree.comparison import contestants
print("The script starts.")
sized = contestants.of_size
contestants.of_size = lambda who, *_: sized(who, _[0], 2 if who == "gputree" else 10**7, 4)
X = numpy.random.default_rng(0).normal(size=(200, 2))
result = gputree.compare(X, X[:, 0], mode="same", peers=["scikit-learn"], cv=2, time_limit=0.1)
print(result, psutil.Process().children(recursive=True), sep="\\n")
"""


def test_a_script_needs_no_main_guard_and_a_slow_peer_leaves_no_process(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    run = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    lines = run.stdout.splitlines()
    assert lines.count("The script starts.") == 1
    assert "scikit-learn      stopped at the time limit of 0.1 s" in lines
    assert lines[-1] == "[]"
    assert "gputree boosting: fold 2 of 2" in run.stderr


def test_scikit_learn_takes_the_folds(compare):
    X, y = plain()
    result = compare(X, y)
    scores = cross_val_score(DummyRegressor(), X, y, cv=result.folds)
    assert result["a constant"].scores == pytest.approx(scores)
