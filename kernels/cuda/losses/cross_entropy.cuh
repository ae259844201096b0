DEVICE Derivatives derivatives(double target, double score, double) {
    const double odds = portable_exp(-score);
    const double p = 1.0 / (1.0 + odds);
    const double q = odds * p;
    return {p * q, target * q - (1.0 - target) * p};
}

DEVICE double row_loss(double target, double score, double) {
    const double softened = portable_log(1.0 + portable_exp(-absolute(score)));
    return softened + (greater(score, 0.0) - target * score);
}
