"""Whole rounds of gradient boosting in one compiled call. Read ``rounds.py`` first."""
