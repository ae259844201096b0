#define COUPLES_OUTPUTS

DEVICE Derivatives derivatives(double target, const double* scores, int k, Softmax softmax) {
    const double p = portable_exp(scores[k] - softmax.top) / softmax.sum;
    return {p * (1.0 - p), (target == k ? 1.0 : 0.0) - p};
}

DEVICE double row_loss(double target, const double* scores, Softmax softmax) {
    return portable_log(softmax.sum) - (scores[int(target)] - softmax.top);
}
