"""Models of XGBoost, LightGBM and scikit-learn, as gputree estimators.

Treelite parses the trees. A module for each library adds what Treelite drops, such as the names of
columns and categories, and gives a ``PeerModel``. ``_estimator.py`` makes an estimator of that.
"""

from gputree.importing._sources import import_model

__all__ = ["import_model"]
