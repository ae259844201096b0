"""Predicting with a ``Model``: its input table, and the transforms of its trees' sums."""
