"""Every benchmark by name: its table, its model, its peers and its targets."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from bench import gbm_bench
from bench.contestants import (
    BONSAI,
    HESSBOOST,
    HESSBOOST_QUANTIZED,
    LIGHTGBM_QUANTIZED,
    LIGNUM,
    Model,
)
from bench.tables import PUBLIC_BENCHMARKS, SEVERAL_CLASSES, TARGETS, Table
from bench.targets import (
    AtMost,
    Faster,
    FasterAtEqualLoss,
    FitsInInputSize,
    SaysCompiling,
    Scales,
    SmallNodes,
    Target,
)
from gputree.comparison.contestants import BOOSTING, INTELEX, LIGHTGBM, OURS, SKLEARN, XGBOOST

SHAP = "shap"  # a peer that explains gputree's own forest


class Measure(StrEnum):
    """What a case times; the values read as the start of its description."""

    FIT = "Fit"
    MEMORY = "Memory of a fit"
    SIZE = "Size after a fit"
    PREDICT = "Predict the test rows"
    PREDICT_ROW = "Predict one row on one thread"
    EXPLAIN = "SHAP values"
    START = "Import and fit"
    FIRST_START = "Import and fit with an empty Numba cache"
    FIRST_COMMAND = "The whole of `gputree train` with an empty Numba cache"

    @property
    def compiles(self) -> bool:
        return self in (Measure.FIRST_START, Measure.FIRST_COMMAND)

    @property
    def repeated(self) -> bool:
        return self not in (Measure.MEMORY, Measure.SIZE) and not self.compiles

    @property
    def step(self) -> str:
        """The step of a turn whose time counts."""
        if self in (Measure.MEMORY, Measure.SIZE):
            return "fit"
        return "start" if self.compiles else self.name.lower()


@dataclass(frozen=True)
class Case:
    table: Table
    model: Model
    peers: tuple[str, ...]
    targets: tuple[Target, ...] = ()
    measure: Measure = Measure.FIT


# The likely fastest goes first, because only a peer that is already beaten may be stopped.
FORESTS = (INTELEX, SKLEARN, XGBOOST, LIGHTGBM)
EXTRA_TREES = (INTELEX, SKLEARN, LIGHTGBM)
BOOSTERS = (XGBOOST, LIGHTGBM, SKLEARN)  # also the peers of bagging, in their forest modes
LEAFWISE_BOOSTERS = (BONSAI, HESSBOOST, HESSBOOST_QUANTIZED, LIGHTGBM_QUANTIZED, LIGHTGBM)
PREDICTORS = (LIGNUM, HESSBOOST, XGBOOST, LIGHTGBM)
ALONE = (SKLEARN,)

EVENTS = Table("events", 500_000)
SMALL = Table("events", 1_000)
MODEST = Table("events", 50_000)
LARGE = Table("events", 4_000_000)
SCORES = Table("events-score", 200_000)
MODEST_SCORES = Table("events-score", 50_000)

FOREST = Model("RandomForest", 100)
FOREST_16 = Model("RandomForest", 100, 16)
LEAFWISE = Model(BOOSTING, 100, leaves=31)
LONG_LEAFWISE = Model(BOOSTING, 500, leaves=31)
DEPTHWISE = Model(BOOSTING, 100, 6)

_HEADLINE = (Faster(4.5, (INTELEX,)), Faster(2.5, (INTELEX,)), Faster(15, ALONE))


def _race(
    table: Table,
    model: Model,
    peers: tuple[str, ...],
    factor: float,
    measure: Measure = Measure.FIT,
) -> Case:
    return Case(table, model, peers, (Faster(factor, peers),), measure)


def _on_real_tables(
    prefix: str, model: Model, race: Faster, measure: Measure, names: Iterable[str] = TARGETS
) -> dict[str, Case]:
    """Boosting has only 20 rounds on a table of several classes."""
    cases = {}
    for name in names:
        is_shortened = model.family == BOOSTING and name in SEVERAL_CLASSES
        own = model.with_at_most(20) if is_shortened else model
        table = Table(name, as_frame=not prefix.startswith("numbers"))
        cases[f"{prefix}-{name}"] = Case(table, own, race.peers, (race,), measure)
    return cases


_REAL = {
    prefix: _on_real_tables(prefix, *race)
    for prefix, race in {
        "real-boosting": (LEAFWISE, Faster(1, (LIGHTGBM, XGBOOST)), Measure.FIT),
        "real-forest": (FOREST, Faster(1, (INTELEX,)), Measure.FIT),
        "real-predict-boosting": (LEAFWISE, Faster(2, PREDICTORS), Measure.PREDICT),
        "real-predict-forest": (FOREST, Faster(2, (INTELEX,)), Measure.PREDICT),
        "numbers-boosting": (LEAFWISE, FasterAtEqualLoss(1.4, LEAFWISE_BOOSTERS), Measure.FIT),
        "numbers-predict-boosting": (LEAFWISE, Faster(2, (LIGNUM, HESSBOOST)), Measure.PREDICT),
    }.items()
}
_REAL["public-forest"] = _on_real_tables(
    "public-forest", FOREST, Faster(1, (INTELEX,)), Measure.FIT, PUBLIC_BENCHMARKS
)
_ALL_REAL = {name: case for cases in _REAL.values() for name, case in cases.items()}
# For a group of cases, the least geometric mean of the ratios to each case's fastest peer.
MEAN_TARGETS = dict.fromkeys(_REAL, 2) | {
    "real-forest": 3,
    "public-forest": 3,
    "numbers-boosting": 2.2,
}

SPARSE = Table("sparse", 200_000)
_SPARSE = {
    "sparse-boosting": Case(
        SPARSE, LEAFWISE, (LIGHTGBM,), (Faster(1, (LIGHTGBM,)), AtMost("peak_bytes", 1, "GB", 1e9))
    ),
    "sparse-forest": _race(SPARSE, Model("RandomForest", 4), ALONE, 2),
    "sparse-predict-boosting": _race(SPARSE, LEAFWISE, (LIGHTGBM,), 1, Measure.PREDICT),
    "sparse-predict-forest": _race(SPARSE, Model("RandomForest", 4), ALONE, 1, Measure.PREDICT),
}
_SPEED = {
    "forest-depth-16": Case(EVENTS, Model("RandomForest", 32, 16), FORESTS, _HEADLINE),
    "forest-unlimited": Case(EVENTS, Model("RandomForest", 32), FORESTS, _HEADLINE),
    "forest-covertype": _race(Table("covertype"), FOREST, FORESTS, 2),
    "forest-letter": _race(Table("letter"), FOREST, FORESTS, 2),
    "forest-wide": _race(Table("wide", 50_000), FOREST, FORESTS, 2),
    "forest-regression": _race(SCORES, FOREST, FORESTS, 2),
    "forest-small": _race(SMALL, FOREST, FORESTS, 1),
    "extra-trees": _race(EVENTS, Model("ExtraTrees", 32), EXTRA_TREES, 2),
    "tree": _race(EVENTS, Model("DecisionTree"), ALONE, 15),
    "adaboost": _race(EVENTS, Model("AdaBoost", 20, 3), ALONE, 100),
    "boosting-depth-6": _race(EVENTS, DEPTHWISE, BOOSTERS, 2.5),
    "boosting-31-leaves": _race(EVENTS, LEAFWISE, BOOSTERS, 2.5),
    "boosting-mixed": _race(Table("events-mixed", 500_000), LEAFWISE, BOOSTERS, 2),
    "predict-forest": _race(MODEST, FOREST_16, FORESTS, 1.5, Measure.PREDICT),
    "predict-boosting": _race(MODEST, DEPTHWISE, BOOSTERS, 1.5, Measure.PREDICT),
    "predict-one-row": _race(Table("events", 10_000), FOREST, ALONE, 20, Measure.PREDICT_ROW),
}
_LARGE = {
    f"large-boosting-{columns}": Case(
        Table(source, 3_000_000),
        LEAFWISE,
        LEAFWISE_BOOSTERS,
        (FasterAtEqualLoss(1.8, LEAFWISE_BOOSTERS),),
    )
    for columns, source in ((28, "events"), (36, "events-36"), (100, "events-100"))
} | {
    "large-frame": Case(
        Table("events-frame", 4_000_000),
        Model(BOOSTING, at_defaults=True),
        (LIGHTGBM,),
        (FasterAtEqualLoss(3, (LIGHTGBM,)),),
    )
}
_COST = {
    "scaling": Case(LARGE, Model("RandomForest", 16, 16), (), (Scales(13, 11),)),
    "memory-forest": Case(
        LARGE, Model("RandomForest", 8), (), (FitsInInputSize(),), Measure.MEMORY
    ),
    "memory-boosting": Case(
        LARGE, Model(BOOSTING, 10, leaves=31), (), (FitsInInputSize(),), Measure.MEMORY
    ),
    "node-bytes": Case(
        MODEST,
        Model("RandomForest", 32),
        ALONE,
        (SmallNodes("in memory"), SmallNodes("on disk")),
        Measure.SIZE,
    ),
    "start": Case(SMALL, FOREST, ALONE, (AtMost("time", 3, "s"),), Measure.START),
    **{
        f"first-{name}{suffix}": Case(
            table, model, (), (AtMost("time", 15, "s"), SaysCompiling()), measure
        )
        for name, table, measure in (
            ("start", SMALL, Measure.FIRST_START),
            ("command", Table("penguins"), Measure.FIRST_COMMAND),
        )
        for suffix, model in (("", FOREST), ("-boosting", Model(BOOSTING, 100, leaves=31)))
    },
}
_EXPLAIN = {
    f"explain-{name}": Case(
        table,
        model,
        peers,
        (Faster(factor, peers), AtMost("error", 1e-9, whose=who)),
        Measure.EXPLAIN,
    )
    for name, table, model, peers, factor, who in (
        ("boosting", MODEST, LONG_LEAFWISE, (LIGHTGBM, XGBOOST), 5, OURS),
        ("adult", Table("adult", as_frame=True), LONG_LEAFWISE, (LIGHTGBM, XGBOOST), 5, OURS),
        ("forest", MODEST, Model("RandomForest", 100, 12), (SHAP,), 2, SHAP),
    )
}
_OTHER_ESTIMATORS = {
    "tree-regression": Case(MODEST_SCORES, Model("DecisionTree"), ALONE),
    "bagging": Case(MODEST, Model("Bagging", 10), BOOSTERS),
    "bagging-regression": Case(MODEST_SCORES, Model("Bagging", 10), BOOSTERS),
    "extra-trees-regression": Case(MODEST_SCORES, Model("ExtraTrees", 10), EXTRA_TREES),
    "adaboost-regression": Case(MODEST_SCORES, Model("AdaBoost", 20, 3), ALONE),
    "boosting-regression": Case(SCORES, LEAFWISE, BOOSTERS),
    "boosting-classes": Case(Table("covertype"), Model(BOOSTING, 20, leaves=31), BOOSTERS),
}
_FETCHED = {
    "full-covertype": Case(Table("full-covertype"), FOREST, FORESTS),
    "full-higgs": Case(Table("full-higgs"), Model("RandomForest", 32, 16), FORESTS),
    "full-higgs-boosting": Case(Table("full-higgs"), Model(BOOSTING, 100, 8), BOOSTERS),
}
_GBM_BENCH = {
    name: Case(Table(name), Model(BOOSTING, 500, 8), BOOSTERS) for name in gbm_bench.TABLES
}

CASES = _ALL_REAL | _SPARSE | _SPEED | _COST | _OTHER_ESTIMATORS | _EXPLAIN | _FETCHED | _GBM_BENCH
CASES |= _LARGE
GROUPS = {
    "cpu": [*_ALL_REAL, *_SPARSE, *_SPEED, *_COST, *_OTHER_ESTIMATORS],
    "real": [*_ALL_REAL],
    **{prefix: [*cases] for prefix, cases in _REAL.items()},
    "sparse": [*_SPARSE],
    "speed": [*_SPEED],
    "large": [*_LARGE],
    "cost": [*_COST],
    "others": [*_OTHER_ESTIMATORS],
    "explain": [*_EXPLAIN],
    "fetched": [*_FETCHED],
    "gbm-bench": [*_GBM_BENCH],
}
