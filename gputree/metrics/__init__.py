"""Judge a model: its cuts and lift, its overtraining, and the effect and drift of its features.

Every function takes CUDA arrays, and all but `ndcg` and `concordance` take negative weights. For
accuracy, log loss and the like, use `sklearn.metrics`.
"""

from gputree.metrics._curves import Curve, depth_curve, ensemble_curve
from gputree.metrics._cuts import Cut, CutScan, cut_scan
from gputree.metrics._dependence import PartialDependence, partial_dependence
from gputree.metrics._drift import Drift, drift, remember_features
from gputree.metrics._gains import GainScan, gain_scan
from gputree.metrics._lift import LiftTable, lift_table
from gputree.metrics._members import TreeCorrelation, tree_correlation
from gputree.metrics._orders import concordance, ndcg
from gputree.metrics._overtraining import ScoreComparison, Tail, overtraining_check
from gputree.metrics._probabilities import Calibration, calibration, roc_auc

__all__ = [
    "Calibration",
    "Curve",
    "Cut",
    "CutScan",
    "Drift",
    "GainScan",
    "LiftTable",
    "PartialDependence",
    "ScoreComparison",
    "Tail",
    "TreeCorrelation",
    "calibration",
    "concordance",
    "cut_scan",
    "depth_curve",
    "drift",
    "ensemble_curve",
    "gain_scan",
    "lift_table",
    "ndcg",
    "overtraining_check",
    "partial_dependence",
    "remember_features",
    "roc_auc",
    "tree_correlation",
]
