#define HAS_NO_ROW_LOSS

DEVICE Derivatives derivatives(double neg_gradient, double hessian, double) {
    return {hessian, neg_gradient};
}
