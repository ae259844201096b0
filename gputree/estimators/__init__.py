"""The scikit-learn classes: a thin skin over ``ensemble`` and ``growth``."""
