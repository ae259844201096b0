"""What every estimator shares: its parameters, the steps of a fit, and saving."""
