"""Judge a model: what each cut keeps, whether it was overtrained, and what more trees would bring.

For accuracy, AUC, log loss and the like, use `sklearn.metrics`.
"""

from gputree.metrics._curves import Curve, depth_curve, ensemble_curve
from gputree.metrics._cuts import Cut, CutScan, cut_scan
from gputree.metrics._gains import GainScan, gain_scan
from gputree.metrics._members import TreeCorrelation, tree_correlation
from gputree.metrics._overtraining import ScoreComparison, overtraining_check

__all__ = [
    "Curve",
    "Cut",
    "CutScan",
    "GainScan",
    "ScoreComparison",
    "TreeCorrelation",
    "cut_scan",
    "depth_curve",
    "ensemble_curve",
    "gain_scan",
    "overtraining_check",
    "tree_correlation",
]
