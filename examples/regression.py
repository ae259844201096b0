"""A regression tree is a few flat steps. A forest averages many, and comes closer to a curve."""

import numpy as np
from sklearn.metrics import root_mean_squared_error

from gputree import DecisionTreeRegressor, RandomForestRegressor, plot

rng = np.random.default_rng(0)


def truth(X: np.ndarray) -> np.ndarray:
    return np.sin(2 * np.pi * X).prod(axis=1)


print("features  model   distinct predictions  RMSE from the true curve")
results = {}
for n_features, picture in {1: plot.fitted_steps, 2: plot.decision_regions}.items():
    X = rng.random((200 * n_features**2, n_features))
    unseen = rng.random((5000, n_features))
    y = truth(X) + rng.normal(0, 0.2, len(X))
    models = {
        "tree": DecisionTreeRegressor(max_depth=3 * n_features),
        "forest": RandomForestRegressor(min_samples_leaf=5, random_state=0),
    }
    for name, model in models.items():
        predicted = model.fit(X, y).predict(unseen)
        levels = len(np.unique(predicted))
        error = root_mean_squared_error(truth(unseen), predicted)
        results[n_features, name] = levels, error
        print(f"{n_features:8}  {name:6}  {levels:20}  {error:24.3f}")
        picture(model, X, y).figure.savefig(f"regression_{n_features}d_{name}.png")
