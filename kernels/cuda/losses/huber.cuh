DEVICE Derivatives derivatives(double target, double score, double delta) {
    const double error = target - score;
    return {delta / greater(absolute(error), delta), lesser(greater(error, -delta), delta)};
}

DEVICE double row_loss(double target, double score, double delta) {
    const double error = absolute(score - target);
    const double inner = lesser(error, delta);
    return inner * (error - 0.5 * inner);
}
