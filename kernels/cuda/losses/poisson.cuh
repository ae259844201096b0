DEVICE Derivatives derivatives(double target, double score, double) {
    const double mean = portable_exp(score);
    return {mean, target - mean};
}

DEVICE double row_loss(double target, double score, double) {
    return portable_exp(score) - target * score;
}
