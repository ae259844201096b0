"""The scikit-learn classes: parameters, their checks and fitted attributes."""
