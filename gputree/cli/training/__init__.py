"""Fitting a model on the rows of a file, and scoring it."""
