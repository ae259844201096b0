"""Sending rows down fitted trees: predictions, leaves and SHAP values."""
