"""One cut on one number: the best threshold, and what it keeps.

Signal follows Beta(2, 5) and background Beta(5, 2). They mirror each other, so the best cut is at
0.5, where 57/64 of the signal passes and 57/64 of the background does not.
"""

import numpy as np

from gputree import DecisionTreeClassifier, metrics, plot

ROWS = 200_000
rng = np.random.default_rng(0)


def draw(signal_share: float) -> tuple[np.ndarray, np.ndarray]:
    is_signal = rng.random(ROWS) < signal_share
    return np.where(is_signal, rng.beta(2, 5, ROWS), rng.beta(5, 2, ROWS)), is_signal


x, is_signal = draw(signal_share=0.5)
stump = DecisionTreeClassifier(max_depth=1).fit(x[:, None], is_signal)
print(f"The best Gini cut is x <= {stump.tree_.threshold[0]:.3f}.")

gains = metrics.gain_scan(is_signal, x)
scan = metrics.cut_scan(is_signal, x, passing="below")
plot.gain_scan(gains, name="x").figure.savefig("one_cut_gain.png")
plot.cut_scan(scan, name="x").figure.savefig("one_cut_scan.png")
plot.efficiency_rejection({"x": scan}).figure.savefig("one_cut_rejection.png")

print(f"\nAt x <= 0.5, efficiency and rejection stay near 57/64 = {57 / 64:.3f}. Purity does not.")
print("signal share  efficiency  rejection  purity")
at_half = {}
for share in (0.1, 0.5, 0.9):
    x, is_signal = draw(share)
    scan = metrics.cut_scan(is_signal, x, passing="below")
    i = np.searchsorted(scan.threshold, 0.5)
    at_half[share] = scan.efficiency[i], scan.rejection[i], scan.purity[i]
    print("{:12.1f}  {:10.3f}  {:9.3f}  {:6.3f}".format(share, *at_half[share]))
