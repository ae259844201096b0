"""The single decision tree, alone or as a member of an ensemble."""

from collections.abc import Sequence
from typing import Any

from gputree.criteria import criterion_names
from gputree.estimators._core.estimator import Estimator
from gputree.estimators._core.parameters import one_of, parameter, parameters, reals
from gputree.estimators._core.tasks import Classifier, Regressor
from gputree.estimators._trees.cart import Cart
from gputree.estimators._trees.one_tree import DecisionTree


@parameters
class DecisionTreeClassifier(Classifier, Cart):
    """A classification tree (CART), grown from histograms.

    It takes scikit-learn's parameters, and those that all gputree estimators have. A ``y`` of
    several columns gives one tree that predicts all of them, and whose impurity is their mean.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "gain_ratio"}, default="gini"
        How a split is judged. "log_loss" is another name for "entropy". The gain ratio chooses
        among the features of at least average gain.
    splitter : {"best", "random"}, default="best"
        "random" tries one random cut for each drawn feature.
    max_depth : int, optional
        The most splits between the root and a leaf.
    max_leaf_nodes : int, optional
        The most leaves. With this limit, the leaf of greatest gain is split first.
    min_samples_split : int or float, default=2
        The fewest distinct rows in a node that may be split. A float is a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest distinct rows in a leaf. A float is a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in a leaf. At 0, negative weights still get a limit that
        keeps them from cancelling; any other value takes its place.
    min_impurity_decrease : float, default=0.0
        The least decrease of impurity from a split, times the node's share of the total weight.
    max_features : int, float, {"sqrt", "log2", "third"}, optional
        Features drawn at each node; all by default. If none of them can split, more are drawn.
    categorical_split : {"subset", "one_vs_rest", "multiway"}, default="subset"
        "multiway" gives each category a branch, and missing values one of their own.
    numeric_branches : int, default=2
        The most intervals into which a node cuts a numeric column, up to 256.
    max_categories : int, optional
        Columns with more categories are left out.
    max_exhaustive_categories : int or None, default=16
        In a column of more categories, a node sorts them by their smoothed mean targets, and takes
        from the gain of a cut the share that noise would explain. None searches the subsets of
        every column with no such correction, even of an ordered categorical. Multi-way and
        one-vs-rest splits, and the criteria "gain_ratio" and "sdr", always search as with None.
    category_smoothing : float, default=10.0
        The rows of the node's mean that are added to each category's mean, for that order.
    monotonic_cst : array of shape (n_features,) or dict, optional
        1 where the prediction must rise with a column, -1 where it must fall, and otherwise 0. A
        dict's keys are columns. With two classes, it limits the probability of the second.
    min_impurity : float, default=0.0
        A node of less impurity counts as pure.
    chi2_alpha : float, optional
        Allows only splits that are associated with the class at this level of significance.
    n_iter_no_change : int, optional
        Stops once so many levels have not improved the score on ``fit``'s ``X_val`` and
        ``y_val``, and keeps the best depth. Without them, a held-out quarter of the rows chooses
        the depth, and the tree is then grown on all rows.
    ccp_alpha : float, default=0.0
        The cost of a leaf in cost-complexity pruning. See also ``prune``.
    max_time : float, optional
        Seconds after which growth ends. The model then depends on the machine.
    class_weight : dict, list of dicts or "balanced", optional
        A factor for the weights of each class's rows. "balanced" counts rows, whatever they weigh;
        see ``balanced_weights``. Several outputs take a dict for each, and their weights are
        multiplied.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
        Where to train and predict. The fitted model is the same on each. "cuda" never falls back to
        the CPU.
    max_bins : int, optional
        The most bins into which a column is divided, from 2 to 65,535. By default 255, or those of
        a ``Dataset``. The tree is exact where no feature has more distinct values. From 255 up,
        categories that repeat may get more bins.
    categorical_features : "from_dtype", None or list, default="from_dtype"
        Which columns are categories. A list of names, positions or booleans adds to the text
        columns.
    missing_values : number, str or list, optional
        Values that mean "missing" in any column, besides NaN and null, such as -999. The model
        keeps them, and applies them in every prediction.
    negative_weights : {"error", "keep", "drop", "absolute"}, optional
        Whether rows of negative weight are refused, as by default, kept, dropped, or made positive.
        Under "keep", sums of weights are signed, and a split needs a positive one on each side.
    n_jobs : int, optional
        The number of threads; all usable cores by default. It does not change the model.
    random_state : int or RandomState, optional
        The seed of all random draws.
    verbose : int, default=0
        Whether to show a progress bar, and then ``path_``.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, in the order of the columns of ``predict_proba``.
    device_ : str
        Where the fit ran: "cpu" or "cuda:N".
    metadata_ : dict
        Plain values of your own, which ``save`` stores with the model. A fit empties it.

    Examples
    --------
    >>> from gputree import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1, "red"], [2, "blue"], [3, "red"]], [0, 1, 0])
    >>> tree.predict([[9, "blue"]])
    array([1])
    """

    criterion: str = parameter(one_of(*criterion_names(for_classes=True)), default="gini")
    class_weight: Any = parameter(dict, list, one_of("balanced"), default=None)
    chi2_alpha: float | None = parameter(reals(0.0, 1.0, "neither"), default=None)


@parameters
class DecisionTreeRegressor(Regressor, Cart):
    """A regression tree (CART), grown from histograms.

    Its parameters are those of ``DecisionTreeClassifier``, without ``class_weight`` and
    ``chi2_alpha``. ``criterion`` is one of:

    - "squared_error", the default.
    - "absolute_error", whose leaves hold weighted medians, so that outliers matter less.
    - "poisson", half the Poisson deviance, for counts. No leaf has a mean of 0.
    - "sdr", the standard deviation less the weighted mean of the children's.

    Several outputs are scaled to the same spread before their impurities are averaged, so that
    none decides the splits by its unit.

    Examples
    --------
    >>> from gputree import DecisionTreeRegressor
    >>> DecisionTreeRegressor(max_depth=1).fit([[1], [2], [9]], [1, 2, 7]).predict([[0]])
    array([1.5])
    """

    criterion: str = parameter(one_of(*criterion_names(for_classes=False)), default="squared_error")


class Members(Sequence[Any]):
    """An ensemble's ``estimators_``. Each is made when asked for, and shares its memory."""

    def __init__(self, ensemble: Estimator, template: DecisionTree) -> None:
        names = ("device_", "classes_", "_fitted_seed", "_fitted_path")
        self._model = ensemble._model
        self.template = template
        self._shared = {name: vars(ensemble)[name] for name in names if name in vars(ensemble)}

    def __len__(self) -> int:
        return len(self._model)

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[t] for t in chosen]
        member = self.template._unfitted_copy()
        model = self._model.take(chosen, chosen + 1).without_unused_values()
        member.__dict__.update(self._shared, metadata_={}, _fitted_model=model)
        return member
