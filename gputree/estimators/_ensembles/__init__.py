"""What forests, bagging and AdaBoost share."""
