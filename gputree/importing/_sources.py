"""``import_model``: finding out which library a file or an object is from."""

import copy
import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from gputree.importing import _lightgbm, _sklearn, _ubjson, _xgboost
from gputree.importing._estimator import checked_classes, make_estimator
from gputree.importing._peer import PROBABILITIES, TWO_CLASSES, PeerModel, cannot_import
from gputree.model import file
from gputree.model.model import Link
from gputree.model.schema import Markers, as_markers

# What a file with the right opening and the wrong content can cause.
_DAMAGED = (EOFError, LookupError, AttributeError, TypeError, UnicodeError, json.JSONDecodeError)


def import_model(
    source: Any, X: Any = None, *, missing_values: Any = None, classes: Any = None
) -> Any:
    """Turn a model of XGBoost, LightGBM or scikit-learn into a gputree estimator.

    The result predicts what the source does, and is explained, saved and exported like any other.
    With ``warm_start=True`` it trains further, if its loss is one of gputree's. It needs the
    package ``treelite``.

    Parameters
    ----------
    source : path or model
        A file that ``save_model`` of XGBoost or LightGBM wrote, a ``Booster`` or a scikit-learn
        wrapper of either, or a fitted random forest, extra trees or gradient boosting of
        scikit-learn. A pickle is never opened.
    X : data frame, optional
        A frame with the columns and dtypes of training. It needs no rows. It restores the spaces
        that LightGBM drops from names, and an error asks for it where categories need it.
    missing_values : number, optional
        XGBoost's ``missing``, which its files and its ``Booster`` do not record.
    classes : list, optional
        The labels of classes 0, 1, 2 and so on, for a source that knows only those numbers.

    Returns
    -------
    estimator
        The ``HistGradientBoosting*`` estimator for the source's task, or the forest of the same
        name. Of the source's parameters, it has the loss and the number of rounds.

    Raises
    ------
    ValueError
        For what gputree cannot express, such as linear leaves. The message names it.

    Examples
    --------
    >>> import gputree
    >>> from sklearn.ensemble import GradientBoostingClassifier
    >>> theirs = GradientBoostingClassifier().fit([[0], [1], [5]], ["no", "no", "yes"])
    >>> model = gputree.import_model(theirs)
    >>> type(model).__name__, model.predict([[4]])
    ('HistGradientBoostingClassifier', array(['yes'], dtype='<U3'))
    """
    markers = as_markers(missing_values)
    if isinstance(source, str | os.PathLike):
        peer = _from_file(Path(source), X, markers)
    else:
        peer = _from_object(source, X, markers)
    if markers and peer.library != "XGBoost":
        raise ValueError(f"missing_values is for XGBoost. A model of {peer.library} knows its own.")
    if classes is not None:
        if not (peer.objective.has_classes or isinstance(peer.classes, np.ndarray)):
            raise ValueError("classes is for a classifier of one output. Leave it out.")
        peer.classes = checked_classes(classes, peer)
    return make_estimator(peer)


def _from_object(source: Any, X: Any, markers: Markers) -> PeerModel:
    packages = {kind.__module__.partition(".")[0] for kind in type(source).__mro__}
    is_peer = packages & {"xgboost", "lightgbm"} and (
        isinstance(source, BaseEstimator) or type(source).__name__ == "Booster"
    )
    if not (is_peer or isinstance(source, _sklearn.KINDS)):
        raise TypeError(
            f"gputree cannot import a {type(source).__name__}. It takes the models of XGBoost and "
            "LightGBM, their files' paths, and scikit-learn's random forests, extra trees and "
            "gradient boosting. From a Pipeline pass its last step, and from a search its "
            "best_estimator_."
        )
    if isinstance(source, BaseEstimator):
        check_is_fitted(source)
    if "xgboost" in packages:
        peer = _xgboost.from_object(source, X, markers)
    elif "lightgbm" in packages:
        peer = _lightgbm.from_object(source, X)
    elif X is not None:
        raise ValueError("A model of scikit-learn knows its own columns. Leave X out.")
    else:
        peer = _sklearn.from_object(source)
    if isinstance(source, BaseEstimator):
        _take_task(peer, source)
    return peer


def _take_task(peer: PeerModel, source: Any) -> None:
    """A wrapper's own task decides what ``predict`` means, whatever its objective."""
    has_classes = is_classifier(source)
    if not peer.forest and peer.objective.has_classes != has_classes:
        if peer.objective.link != Link.LOGISTIC:
            raise cannot_import(
                f"a {type(source).__name__} whose objective is for another task",
                "Pass its Booster instead.",
            )
        peer.objective = TWO_CLASSES if has_classes else PROBABILITIES
    if has_classes and peer.library != "XGBoost":  # Its classes are always 0, 1, 2 and so on.
        peer.classes = copy.deepcopy(source.classes_)


def _from_file(path: Path, X: Any, markers: Markers) -> PeerModel:
    content = path.read_bytes()
    try:
        if re.match(rb"tree\r?\n", content):
            return _lightgbm.from_text(content.decode().replace("\r\n", "\n"), X)
        if re.match(rb'\s*\{\s*"', content):
            if "learner" in (document := json.loads(content)):
                return _xgboost.from_document(document, X, markers)
        elif re.match(rb"\{[LlIiU]", content):
            return _xgboost.from_document(_ubjson.loads(content), X, markers)
    except _DAMAGED as error:
        raise ValueError(f"{path} is damaged or incomplete: {error!s:.200}") from error
    if file.is_container(path):
        raise ValueError(f"{path} is gputree's own file. Open it with gputree.load.")
    if content.startswith(b"\x80") or path.suffix in (".pkl", ".pickle", ".joblib"):
        raise ValueError(
            f"{path} looks like a pickle, and opening one runs any code in it. If you trust it, "
            "pass joblib.load(path) to import_model, or --unpickle to the command."
        )
    raise ValueError(
        f"{path} is not a file that save_model of XGBoost (JSON or UBJSON) or of LightGBM wrote. "
        "Load a dump or an older format in its own library, and save it again."
    )
