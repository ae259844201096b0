DEVICE Derivatives derivatives(double target, double score, double) {
    return {1.0, target - score};
}

DEVICE double row_loss(double target, double score, double) {
    return 0.5 * (score - target) * (score - target);
}
