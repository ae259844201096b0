"""Judge a score: what each cut on it keeps, and whether it was overtrained.

For accuracy, AUC, log loss and the like, use `sklearn.metrics`.
"""

from gputree.metrics._cuts import Cut, CutScan, cut_scan
from gputree.metrics._overtraining import ScoreComparison, overtraining_check

__all__ = ["Cut", "CutScan", "ScoreComparison", "cut_scan", "overtraining_check"]
