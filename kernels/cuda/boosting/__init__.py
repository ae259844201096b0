"""Whole rounds of gradient boosting on a GPU."""
