"""Pictures of models and of their scores. Needs the extra ``plot``.

Each function returns matplotlib's axes, so ``axes.figure.savefig("name.png")`` saves a picture and
``pyplot.show()`` shows it. Those that take ``ax`` draw there, and otherwise make a figure.
"""

from gputree._extras import import_extra

import_extra("matplotlib", "plot")

from gputree.plot._dependence import partial_dependence
from gputree.plot._fits import decision_regions, fitted_steps, row_weights
from gputree.plot._models import curve, gain_scan, importances, predictions, residuals
from gputree.plot._scores import (
    calibration,
    cut_scan,
    efficiency_rejection,
    overtraining,
    roc_curve,
)
from gputree.plot._shap import shap_summary
from gputree.plot._tree import tree

__all__ = [
    "calibration",
    "curve",
    "cut_scan",
    "decision_regions",
    "efficiency_rejection",
    "fitted_steps",
    "gain_scan",
    "importances",
    "overtraining",
    "partial_dependence",
    "predictions",
    "residuals",
    "roc_curve",
    "row_weights",
    "shap_summary",
    "tree",
]
