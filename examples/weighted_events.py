"""A search for a rare signal, from weighted events to a cut and a C header.

Signal and background are simulated in equal numbers, and weights scale them to what an experiment
expects. A tenth of the background has negative weights, as next-to-leading-order generators give.
The best of all cuts keeps almost no simulated background, so its significance is an artefact.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa

from gputree import HistGradientBoostingClassifier, metrics, plot
from gputree.export import to_c

SIGNAL, BACKGROUND = YIELDS = 100, 20_000  # expected events
FOLDS = 3
rng = np.random.default_rng(0)


def simulate(n: int) -> tuple[pa.Table, np.ndarray, np.ndarray]:
    is_signal = rng.random(n) < 0.5
    events = {
        "mass": np.where(is_signal, rng.normal(125, 8, n), 60 + rng.exponential(45, n)),
        "pt": rng.exponential(np.where(is_signal, 70, 30)),
        "eta": rng.normal(0, np.where(is_signal, 1.0, 1.8)),
    }
    weight = rng.uniform(0.5, 1.5, n) * np.where(~is_signal & (rng.random(n) < 0.1), -1, 1)
    weight *= np.where(
        is_signal, SIGNAL / weight[is_signal].sum(), BACKGROUND / weight[~is_signal].sum()
    )
    return pa.table(events), is_signal, weight


def train(X: pa.Table, is_signal: np.ndarray, weight: np.ndarray) -> HistGradientBoostingClassifier:
    # Equal totals make the rare signal count in training. Only the cut uses the true weights.
    balanced = weight / np.where(is_signal, SIGNAL, BACKGROUND) * len(weight) / 2
    model = HistGradientBoostingClassifier(
        max_iter=60, max_leaf_nodes=8, negative_weights="keep", random_state=0
    )
    return model.fit(X, is_signal, balanced)


X, is_signal, weight = simulate(9000)

# Score each event with a model that never saw it.
fold = np.arange(len(X)) % FOLDS
score = np.empty(len(X))
for k in range(FOLDS):
    model = train(X.filter(fold != k), is_signal[fold != k], weight[fold != k])
    score[fold == k] = model.predict_proba(X.filter(fold == k))[:, 1]
print(f"Weighted AUC: {metrics.roc_auc(is_signal, score, weight):.3f}")

scan = metrics.cut_scan(is_signal, score, weight, yields=YIELDS)
cut = scan.best("ams")
unlimited = metrics.cut_scan(is_signal, score, weight, yields=YIELDS, min_background=0).best("ams")
for name, found in {"The best reliable cut": cut, "The best of all cuts": unlimited}.items():
    print(
        f"{name} is score > {found.threshold_text}: S = {found.s:.1f}, "
        f"B = {found.b:.0f} +- {found.b_error:.0f} from {found.effective_background:.0f} "
        f"effective events, AMS = {found.ams:.2f}"
    )
plot.cut_scan(scan, goal="ams").figure.savefig("weighted_events_cuts.png")

model = train(X, is_signal, weight)
Path("selection.h").write_text(to_c(model, name="selection"), encoding="utf-8")
print(f"Wrote selection.h. After selection_predict(x, out), keep out[1] > {cut.threshold_text}.")
