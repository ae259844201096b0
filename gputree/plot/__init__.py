"""Pictures of models and of their scores. Needs the extra ``plot``.

Each function returns matplotlib's axes, so ``axes.figure.savefig("name.png")`` saves a picture and
``pyplot.show()`` shows it. Those that take ``ax`` draw there, and otherwise make a figure.
"""

from gputree._extras import import_extra

import_extra("matplotlib", "plot")

from gputree.plot._fits import decision_regions, fitted_steps, row_weights
from gputree.plot._models import curve, gain_scan, importances, predictions
from gputree.plot._scores import cut_scan, efficiency_rejection, overtraining
from gputree.plot._tree import tree

__all__ = [
    "curve",
    "cut_scan",
    "decision_regions",
    "efficiency_rejection",
    "fitted_steps",
    "gain_scan",
    "importances",
    "overtraining",
    "predictions",
    "row_weights",
    "tree",
]
