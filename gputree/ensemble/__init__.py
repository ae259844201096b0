"""The fit loops: bagging, AdaBoost and gradient boosting, with their callbacks."""
