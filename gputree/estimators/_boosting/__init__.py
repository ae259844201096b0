"""What the gradient-boosted estimators share."""
