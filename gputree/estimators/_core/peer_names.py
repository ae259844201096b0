"""What XGBoost, LightGBM and CatBoost call gputree's parameters, for error messages."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any

_ROUNDS = """n_estimators max_iter num_boost_round num_round num_rounds num_iterations num_iteration
    iterations num_trees n_iter nrounds"""
# By gputree's name. A name that stands twice is for estimators that have only one of the two.
_PEER_NAMES = {
    "max_iter": _ROUNDS,
    "n_estimators": _ROUNDS,
    "learning_rate": "eta shrinkage_rate",
    "max_leaf_nodes": "num_leaves max_leaves num_leaf max_leaf",
    "max_depth": "depth",
    "max_bins": "max_bin border_count",
    "min_samples_leaf": "min_child_samples min_data_in_leaf min_data",
    "min_child_weight": "min_sum_hessian_in_leaf min_sum_hessian min_hessian",
    "min_split_gain": "gamma min_split_loss min_gain_to_split",
    "l2_regularization": "reg_lambda lambda lambda_l2 l2_leaf_reg",
    "l1_regularization": "reg_alpha lambda_l1",
    "subsample": "bagging_fraction sub_row",
    "max_samples": "subsample bagging_fraction",
    "max_features_per_tree": "colsample_bytree feature_fraction sub_feature",
    "max_features": "colsample_bynode feature_fraction_bynode colsample_bylevel rsm",
    "monotonic_cst": "monotone_constraints",
    "interaction_cst": "interaction_constraints",
    "class_weight": "scale_pos_weight is_unbalance class_weights auto_class_weights",
    "loss": "objective loss_function obj fobj",
    "quantile": "quantile_alpha",
    "huber_delta": "huber_slope",
    "truncation_level": "lambdarank_truncation_level lambdarank_num_pair_per_sample",
    "scoring": "eval_metric metric feval custom_metric eval_at ndcg_eval_at",
    "n_iter_no_change": "early_stopping_rounds early_stopping_round stopping_rounds od_wait",
    "tol": "early_stopping_min_delta min_delta",
    "keep_best": "use_best_model",
    "warm_start": "xgb_model init_model",
    "categorical_features": "categorical_feature cat_features enable_categorical",
    "max_exhaustive_categories": "max_cat_to_onehot one_hot_max_size",
    "category_smoothing": "cat_smooth",
    "missing_values": "missing zero_as_missing",
    "device": "device_type task_type gpu_id devices",
    "n_jobs": "nthread num_threads thread_count",
    "random_state": "seed random_seed",
    "verbose": "verbosity verbose_eval silent logging_level",
    # The arguments of ``fit``
    "sample_weight": "weight",
    "groups": "qid group group_id",
    "offset": "base_margin init_score baseline",
    "eval_set": """evals valid_sets eval_names sample_weight_eval_set eval_sample_weight
        base_margin_eval_set eval_init_score eval_qid eval_group""",
    "X_val": "eval_X",
    "y_val": "eval_y",
}
# Where the value does not carry over as it is.
_NOTES = {
    "scale_pos_weight": "A factor k is {0: 1, 1: k}.",
    "group": "It takes the query of each row, and not the sizes of the queries.",
    "is_unbalance": "True is 'balanced'.",
    "enable_categorical": "Text and categorical columns need nothing.",
    "zero_as_missing": "True is 0.",
    "colsample_bylevel": "It draws for each node.",
    "rsm": "It draws for each node.",
    **dict.fromkeys(["xgb_model", "init_model"], "Set it on what gputree.import_model returns."),
}


def our_name(name: str, known: Collection[str]) -> str | None:
    """The one of the ``known`` names that another library calls ``name``, if any."""
    return next((ours for ours in known if name in _PEER_NAMES.get(ours, "").split()), None)


def note_on(name: str) -> str:
    return f" {_NOTES[name]}" if name in _NOTES else ""


def advice(kind: Any, name: str) -> str | None:
    """What to use in place of an argument that an estimator's class does not take there."""
    parameters, of_fit = kind._get_param_names(), list(inspect.signature(kind.fit).parameters)
    known = [*parameters, *of_fit]
    if (ours := name if name in known else our_name(name, known)) is None:
        return None
    place = "the constructor" if ours in parameters else "fit"
    return f"Pass {ours} to {place}.{note_on(name)}"


def naming_ours(method: Callable[..., Any]) -> Callable[..., Any]:
    """The method, but a keyword of another library raises an error that gives gputree's."""
    taken = inspect.signature(method).parameters.keys()
    suffix = "" if method.__name__ == "__init__" else f".{method.__name__}"

    @functools.wraps(method)
    def checked(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        for name in kwargs:
            if name not in taken and (remedy := advice(type(self), name)):
                raise TypeError(f"{type(self).__name__}{suffix} takes no {name!r}. {remedy}")
        return method(self, *args, **kwargs)

    return checked
