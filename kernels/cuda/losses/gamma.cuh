DEVICE Derivatives derivatives(double target, double score, double) {
    const double ratio = target * portable_exp(-score);
    return {0.5 * ratio + 0.5, ratio - 1.0};
}

DEVICE double row_loss(double target, double score, double) {
    return score + target * portable_exp(-score);
}
