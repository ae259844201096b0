"""What the estimators of one tree share."""
