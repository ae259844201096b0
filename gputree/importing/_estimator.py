"""From a ``PeerModel`` to a fitted estimator."""

from typing import Any

import numpy as np

from gputree.criteria import criterion_named
from gputree.estimators._core import saving
from gputree.importing._peer import PeerModel
from gputree.importing._trees import convert
from gputree.model.format import EstimatorSpec, SavedEstimator
from gputree.model.leaves import LeafKind
from gputree.model.model import EMPTY, Aggregation, Link, Model


def make_estimator(peer: PeerModel) -> Any:
    """The result passes the checks of a model file, so no kernel reads a damaged tree."""
    spec, model, attributes = (_forest if peer.forest else _booster)(peer)
    spec.parameters["missing_values"] = list(peer.missing_values) or None
    attributes |= {
        "device_": "unknown",
        "metadata_": {"imported_from": peer.library},
        "_fitted_seed": 0,
    }
    return saving.restore(SavedEstimator(spec, model.without_unused_values(), attributes))


def _forest(peer: PeerModel) -> tuple[EstimatorSpec, Model, dict[str, Any]]:
    criterion = peer.objective.loss
    if peer.classes is None:
        kind = LeafKind(criterion_named(criterion), 0, peer.trees[0].values.shape[1])
    else:
        by_output = peer.classes if isinstance(peer.classes, list) else [peer.classes]
        kind = LeafKind(criterion_named(criterion), max(2, *map(len, by_output)), len(by_output))
    model = Model(
        *convert(peer, kind), kind.n_classes, criterion, peer.classes, n_outputs=kind.n_outputs
    )
    spec = EstimatorSpec(peer.forest, {"n_estimators": len(model), "criterion": criterion})
    return spec, model, {"_fitted_sampling": []}


def _booster(peer: PeerModel) -> tuple[EstimatorSpec, Model, dict[str, Any]]:
    loss, link, task, options = peer.objective
    classes = checked_classes(peer.classes, peer) if peer.objective.has_classes else None
    if link == Link.SOFTMAX and len(peer.baseline) == 2:
        # Two classes have one raw score here: the second's less the first's.
        peer.trees[::2] = [tree.scaled(-1.0) for tree in peer.trees[::2]]
        peer.baseline, link = np.diff(peer.baseline), Link.LOGISTIC
    schema, trees = convert(peer, LeafKind(criterion_named("squared_error")))
    model = Model(
        schema,
        trees,
        n_classes=0,
        criterion=loss,
        classes=classes,
        aggregation=Aggregation.SUM,
        link=link,
        baseline=peer.baseline,
        n_outputs=1 if link == Link.SOFTMAX else len(peer.baseline),
    )
    parameters = {"loss": loss, "max_iter": len(model) // model.trees_per_round, **options}
    attributes = {"do_early_stopping_": False, "train_score_": EMPTY, "validation_score_": EMPTY}
    return EstimatorSpec(f"HistGradientBoosting{task}", parameters), model, attributes


def checked_classes(labels: Any, peer: PeerModel) -> np.ndarray:
    """A label for each class of a classifier of one output. None stands for their numbers."""
    n_classes = len(peer.classes) if peer.forest else max(2, len(peer.baseline))
    classes = np.arange(n_classes) if labels is None else np.array(labels)
    if classes.shape != (n_classes,) or len(set(classes.tolist())) < n_classes:
        raise ValueError(
            f"The model has {n_classes} classes, but their labels are {classes.tolist()!r:.200}. "
            "Give one label for each."
        )
    return classes
