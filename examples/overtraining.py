"""A deep tree learns the noise of its training rows, and averaging trees recovers some of the loss.

Signal lies inside an ellipse and 8% of the labels are flipped, so about 92% is the best accuracy
that any model can expect on new rows. The forest's trees err less alike than the bagged ones.
AdaBoost stresses the rows that it gets wrong, the flipped ones too, and trails both.
"""

import numpy as np

from gputree import (
    AdaBoostClassifier,
    BaggingClassifier,
    DecisionTreeClassifier,
    RandomForestClassifier,
    metrics,
    plot,
)

rng = np.random.default_rng(0)


def draw(rows: int) -> tuple[np.ndarray, np.ndarray]:
    X = rng.random((rows, 2))
    inside = (X[:, 0] - 0.5) ** 2 / 0.075 + (X[:, 1] - 0.55) ** 2 / 0.13 < 1
    return X, np.where(inside ^ (rng.random(rows) < 0.08), "signal", "background")


X, y = draw(180)
X_val, y_val = draw(360)

by_depth = metrics.depth_curve(DecisionTreeClassifier(min_samples_leaf=2), X, y, X_val, y_val)
plot.curve(by_depth).figure.savefig("overtraining_depth.png")
print("depth  training  validation     gap")
for depth, train, validation in zip(*by_depth[:3], strict=True):
    print(f"{depth:5}  {train:8.3f}  {validation:10.3f}  {train - validation:6.3f}")

models = {
    "tree": DecisionTreeClassifier(min_samples_leaf=2),
    "bagging": BaggingClassifier(DecisionTreeClassifier(max_depth=6), n_estimators=30),
    "forest": RandomForestClassifier(),
    "adaboost": AdaBoostClassifier(),
}
print("\nmodel     training  validation")
for name, model in models.items():
    model.set_params(random_state=0).fit(X, y)
    print(f"{name:8}  {model.score(X, y):8.3f}  {model.score(X_val, y_val):10.3f}")
    plot.decision_regions(model, X, y).figure.savefig(f"overtraining_{name}.png")

print("\nmodel     correlation of the trees' errors")
correlations = {}
for name in ("bagging", "forest"):
    correlations[name] = metrics.tree_correlation(models[name], X_val, y_val).correlation
    print(f"{name:8}  {correlations[name]:.3f}")

forest = models["forest"]
scores = forest.predict_proba(X)[:, 1]
scores_val = forest.predict_proba(X_val)[:, 1]
plot.overtraining(y, scores, y_val, scores_val).figure.savefig("overtraining_scores.png")
for label, found in metrics.overtraining_check(y, scores, y_val, scores_val).items():
    print(f"The forest's overtraining on {label}: p = {found.overall_p_value:.1g}")
by_trees = metrics.ensemble_curve(forest, X, y, X_val, y_val)
plot.curve(by_trees).figure.savefig("overtraining_trees.png")
plot.row_weights(models["adaboost"], X, y)[0].figure.savefig("overtraining_weights.png")
