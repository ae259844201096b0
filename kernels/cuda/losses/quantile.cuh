DEVICE Derivatives derivatives(double target, double score, double quantile) {
    if (target == score) return {1.0, 0.0};
    return {1.0, target > score ? quantile : quantile - 1.0};
}

DEVICE double row_loss(double target, double score, double quantile) {
    return greater(quantile * (target - score), (quantile - 1.0) * (target - score));
}
