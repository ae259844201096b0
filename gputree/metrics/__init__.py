"""Judge a model: what each cut keeps, whether it was overtrained, and what more trees would bring.

Every function takes negative weights and CUDA arrays. For accuracy, log loss and the like, use
`sklearn.metrics`.
"""

from gputree.metrics._curves import Curve, depth_curve, ensemble_curve
from gputree.metrics._cuts import Cut, CutScan, cut_scan
from gputree.metrics._gains import GainScan, gain_scan
from gputree.metrics._members import TreeCorrelation, tree_correlation
from gputree.metrics._overtraining import ScoreComparison, overtraining_check
from gputree.metrics._probabilities import Calibration, calibration, roc_auc

__all__ = [
    "Calibration",
    "Curve",
    "Cut",
    "CutScan",
    "GainScan",
    "ScoreComparison",
    "TreeCorrelation",
    "calibration",
    "cut_scan",
    "depth_curve",
    "ensemble_curve",
    "gain_scan",
    "overtraining_check",
    "roc_auc",
    "tree_correlation",
]
