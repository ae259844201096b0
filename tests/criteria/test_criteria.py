"""Every registered criterion, with no list of them here."""

from dataclasses import replace

import numpy as np
import pytest

import gputree
from gputree.criteria import CRITERIA, Supports, criterion_named
from tests.samples import numbers

IN_KERNELS = [each for each in CRITERIA if Supports.HISTOGRAMS in each.supports]
in_kernels = pytest.mark.parametrize("criterion", IN_KERNELS, ids=lambda each: each.name)


def table(criterion):
    """Numbers are positive, and far from 1, so that a wrong unit shows."""
    X, y = numbers(120, 3 if criterion.for_classes else 0, n_values=12)
    return X, y if criterion.for_classes else 1000 * y


def tree(criterion, **options):
    task = "Classifier" if criterion.for_classes else "Regressor"
    return getattr(gputree, f"DecisionTree{task}")(criterion=criterion.name, **options)


def best_decrease(criterion, X, y):
    """Of all the cuts of the root, by the record's own formula."""
    values = np.eye(3)[y] if criterion.for_classes else y[:, None]

    def decrease(left):
        children = np.array([values[left].mean(0), values[~left].mean(0)])
        terms = criterion.decrease(children, np.tile(values.mean(0), (2, 1))).sum(1)
        return terms @ [left.mean(), 1 - left.mean()]

    return max(decrease(x <= cut) for x in X.T for cut in np.unique(x)[:-1])


@in_kernels
def test_the_kernels_find_the_cut_and_the_gain_that_the_record_describes(criterion):
    X, y = table(criterion)
    best = best_decrease(criterion, X, y)
    just_below = tree(criterion, max_depth=1, min_impurity_decrease=0.9999 * best).fit(X, y)
    just_above = tree(criterion, max_depth=1, min_impurity_decrease=1.0001 * best).fit(X, y)
    assert just_below.tree_.gain[0] == pytest.approx(best)
    assert just_above.get_n_leaves() == 1


@in_kernels
def test_both_back_ends_grow_the_same_tree(criterion, cuda):
    on_cpu, on_cuda = (tree(criterion, device=d).fit(*table(criterion)) for d in ("cpu", "cuda"))
    assert on_cpu.fingerprint_ == on_cuda.fingerprint_


def test_an_unknown_name_is_refused():
    with pytest.raises(ValueError, match="criterion 'twoing' is unknown"):
        criterion_named("twoing")


def test_the_kernels_refuse_a_number_that_they_do_not_know(monkeypatch):
    unknown = replace(criterion_named("poisson"), number=99)
    monkeypatch.setattr(gputree.DecisionTreeRegressor, "_criterion", unknown)
    with pytest.raises(NotImplementedError, match="does not know this criterion"):
        gputree.DecisionTreeRegressor(device="cpu").fit(*numbers())
