"""CART by exhaustive search over rows, in exact arithmetic. It shares no code with the product."""

from collections import Counter
from decimal import Context
from fractions import Fraction
from functools import cache
from itertools import combinations, pairwise
from math import isnan
from typing import NamedTuple


class Row(NamedTuple):
    x: tuple
    y: Fraction | tuple  # a tuple for several outputs
    weight: Fraction


class Split(NamedTuple):
    gain: Fraction  # weight times the decrease of impurity
    feature: int
    threshold: float | None  # None for a set of categories
    left: list
    right: list


def weight(rows):
    return sum(row.weight for row in rows)


def class_weights(rows):
    totals = Counter()
    for row in rows:
        totals[row.y] += row.weight
    return totals


def mean(rows):
    return sum(row.weight * row.y for row in rows) / weight(rows)


@cache
def _log2(x):
    """To 60 digits."""
    exact = Context(60)
    logs = [Fraction(exact.ln(n)) for n in (x.numerator, x.denominator, 2)]
    return (logs[0] - logs[1]) / logs[2]


def gini(rows):
    return weight(rows) - sum(w * w for w in class_weights(rows).values()) / weight(rows)


def entropy(rows):
    total = weight(rows)
    return total * _log2(total) - sum(w * _log2(w) for w in class_weights(rows).values())


def squared_error(rows):
    centre = mean(rows)
    return sum(row.weight * (row.y - centre) ** 2 for row in rows)


def median(rows):
    """Midway between the least and the greatest number of least absolute error."""
    errors = {row.y: sum(r.weight * abs(r.y - row.y) for r in rows) for row in rows}
    best = [y for y, error in errors.items() if error == min(errors.values())]
    return (min(best) + max(best)) / 2


def absolute_error(rows):
    return min(sum(row.weight * abs(row.y - y) for row in rows) for y in {row.y for row in rows})


def poisson(rows):
    """Half the deviance."""
    centre = mean(rows)
    bits = sum(row.weight * row.y * (_log2(row.y) - _log2(centre)) for row in rows if row.y)
    return bits * Fraction(Context(60).ln(2))


def by_output(rows):
    """The rows with each of their targets alone."""
    if not isinstance(rows[0].y, tuple):
        return [rows]
    return [[row._replace(y=row.y[j]) for row in rows] for j in range(len(rows[0].y))]


def _numeric_tests(values):
    """Each midpoint with the missing rows right, then left; at last, the missing rows alone."""
    present = sorted({value for value in values if not isnan(value)})
    for low, high in pairwise(present):
        yield (low + high) / 2, [value <= low for value in values]
        yield (low + high) / 2, [not value > low for value in values]
    yield float("inf"), [not isnan(value) for value in values]


def _set_tests(values):
    values = ["missing" if isnan(value) else value for value in values]
    present = list(dict.fromkeys(values))[1:]
    for size in range(len(present)):
        for chosen in combinations(present, size + 1):
            yield None, [value in chosen for value in values]


class Cart:
    def __init__(self, rows, categorical, parameters):
        self.categorical = categorical
        self.limits = parameters
        self.total = weight(rows)

    def impurity(self, rows):
        outputs = by_output(rows)
        return sum(map(globals()[self.limits["criterion"]], outputs)) / len(outputs)

    def gain(self, left, right):
        return self.impurity(left + right) - self.impurity(left) - self.impurity(right)

    def allows(self, child):
        needs_counts = child and self.limits["criterion"] == "poisson"
        if needs_counts and not all(map(mean, by_output(child))):
            return False
        least = Fraction(self.limits["min_weight_fraction_leaf"]) * self.total
        return len(child) >= self.limits["min_samples_leaf"] and weight(child) >= least

    def splits(self, rows):
        for feature in range(len(rows[0].x)):
            tests = _set_tests if feature in self.categorical else _numeric_tests
            for threshold, sides in tests([row.x[feature] for row in rows]):
                left = [row for row, side in zip(rows, sides, strict=True) if side]
                right = [row for row, side in zip(rows, sides, strict=True) if not side]
                if self.allows(left) and self.allows(right):
                    yield Split(self.gain(left, right), feature, threshold, left, right)

    def best(self, rows, depth):
        """The first of the best splits, or None where the node is a leaf."""
        limits = self.limits
        if depth == limits["max_depth"] or len(rows) < limits["min_samples_split"]:
            return None
        if len({row.y for row in rows}) == 1:
            return None
        best = max(self.splits(rows), key=lambda split: split.gain, default=None)
        least = Fraction(limits["min_impurity_decrease"]) * self.total - Fraction(1, 10**40)
        return best if best and best.gain >= least else None
