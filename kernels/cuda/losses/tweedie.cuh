DEVICE Derivatives derivatives(double target, double score, double power) {
    const double observed = target * portable_exp((1.0 - power) * score);
    const double expected = portable_exp((2.0 - power) * score);
    const double share = 0.5 * (power - 1.0);
    return {share * observed + (1.0 - share) * expected, observed - expected};
}

DEVICE double row_loss(double target, double score, double power) {
    const double one = 1.0 - power, two = 2.0 - power;
    return portable_exp(two * score) / two - target * portable_exp(one * score) / one;
}
