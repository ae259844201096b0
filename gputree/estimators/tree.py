"""The single decision tree."""

import copy
from collections.abc import Sequence
from typing import Any, ClassVar

from gputree.data.dataset import Binned
from gputree.ensemble.bagging import Bag, grow_bagged
from gputree.ensemble.job import Job
from gputree.estimators.averaging import AveragingClassifier, AveragingRegressor
from gputree.estimators.base import Estimator
from gputree.estimators.declaring import one_of, parameters
from gputree.estimators.growing import CLASS_CRITERIA, NUMBER_CRITERIA, Growing
from gputree.estimators.tasks import class_factors, weights_times
from gputree.growth.recipe import Recipe
from gputree.kernels import devices
from gputree.kernels.layouts import Array
from gputree.model.checks import require
from gputree.model.tree import Tree, view_of


@parameters
class DecisionTree(Growing):
    splitter: str = "best"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Growing._parameter_constraints,
        "splitter": [one_of("best", "random")],
    }

    def _recipe(self, data: Binned) -> Recipe:
        return self._member_recipe(data, data.schema.n_features, shuffled=False)

    def _member_recipe(self, data: Binned, n_candidates: int, *, shuffled: bool) -> Recipe:
        random_cuts = self.splitter == "random"
        return self._tree_recipe(data, n_candidates, random_cuts=random_cuts, shuffled=shuffled)

    def _class_factors(self, data: Binned) -> Any:
        return class_factors(getattr(self, "class_weight", None), data)

    def _train(self, job: Job, earlier: None) -> None:
        bag = Bag(weights_times(job.data.weights, self._class_factors(job.data)))
        [tree] = grow_bagged(job, bag, range(1))
        self._keep(job, tree, self._criterion_name, self._leaf_classes)

    def _check_state(self) -> None:
        super()._check_state()
        require(len(self._model) == 1, "several trees in a single tree's file")

    @property
    def tree_(self) -> Tree:
        return view_of(self._model)

    @property
    def max_features_(self) -> int:
        return self._n_drawn(self.n_features_in_)

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        return self.tree_.n_leaves

    def apply(self, X: Any) -> Array:
        """The index in ``tree_`` of each row's leaf."""
        return self._leaves(X)[:, 0]

    def decision_path(self, X: Any) -> Any:
        """A sparse (n_rows, n_nodes) matrix that marks the nodes which each row passes."""
        return self.tree_.paths_to(devices.to_host(self.apply(X)))


@parameters
class DecisionTreeClassifier(AveragingClassifier, DecisionTree):
    """A classification tree (CART), grown from histograms.

    It takes scikit-learn's parameters, and those that all gputree estimators have.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
    splitter : {"best", "random"}, default="best"
        "random" tries one random cut for each drawn feature.
    max_depth, max_leaf_nodes : int, optional
        With ``max_leaf_nodes``, the tree grows best first.
    min_samples_split, min_samples_leaf : int or float, default=2 and 1
        Distinct rows, or a share of all rows.
    min_weight_fraction_leaf, min_impurity_decrease : float, default=0.0
    max_features : int, float, {"sqrt", "log2", "third"}, optional
        Features drawn at each node; all by default. If none of them can split, more are drawn.
    class_weight : dict or "balanced", optional
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
        The fitted model is the same on each. "cuda" never falls back to the CPU.
    max_bins : int, default=255
        From 2 to 65,535. The tree is exact where no feature has more distinct values.
    categorical_features : "from_dtype", None or list, default="from_dtype"
        A list of names, positions or booleans adds to the text columns.
    n_jobs : int, optional
        Threads; all usable cores by default.
    random_state : int or RandomState, optional
    verbose : int, default=0
        Whether to show a progress bar.

    Examples
    --------
    >>> from gputree import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1, "red"], [2, "blue"], [3, "red"]], [0, 1, 0])
    >>> tree.predict([[9, "blue"]])
    array([1])
    """

    class_weight: Any = None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **DecisionTree._parameter_constraints,
        "criterion": CLASS_CRITERIA,
        "class_weight": [dict, one_of("balanced"), None],
    }


@parameters
class DecisionTreeRegressor(AveragingRegressor, DecisionTree):
    """A regression tree (CART), grown from histograms.

    Its parameters are those of ``DecisionTreeClassifier``, without ``class_weight`` and with
    ``criterion="squared_error"``.

    Examples
    --------
    >>> from gputree import DecisionTreeRegressor
    >>> DecisionTreeRegressor(max_depth=1).fit([[1], [2], [9]], [1, 2, 7]).predict([[0]])
    array([1.5])
    """

    criterion: str = "squared_error"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **DecisionTree._parameter_constraints,
        "criterion": NUMBER_CRITERIA,
    }


class Members(Sequence[Any]):
    """An ensemble's ``estimators_``. Each is made when asked for, and shares its memory."""

    def __init__(self, ensemble: Estimator, template: DecisionTree) -> None:
        names = ("device_", "classes_", "_fitted_seed")
        self._model, self.template = ensemble._model, template
        self._shared = {name: vars(ensemble)[name] for name in names if name in vars(ensemble)}

    def __len__(self) -> int:
        return len(self._model)

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[t] for t in chosen]
        member = copy.copy(self.template)
        member._forget()
        model = self._model.take(chosen, chosen + 1)
        member.__dict__.update(self._shared, metadata_={}, _fitted_model=model)
        return member
