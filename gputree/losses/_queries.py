"""The queries of a ranking task: their rows, their gains, their order by score, and NDCG."""

import numpy as np

from gputree.data.exchange import totals
from gputree.data.labels.classes import count_true
from gputree.data.labels.record import Labels
from gputree.data.row_errors import ROW, RowError
from gputree.data.statistics import order_free_mean, relative_weights
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.communicator import Communicator
from gputree.kernels.layouts import Array
from gputree.kernels.queries import MAX_COUNTED_ROWS, QueryRows
from gputree.kernels.rules import arithmetic
from gputree.kernels.spans import concatenate_ranges
from gputree.losses._weights import are_equal

MAX_GRADE = 31  # The gains of 2^31 rows then add up exactly.
_MAX_QUERY_ROWS = 10_000_000  # so that the kernels' integer sums over a query cannot overflow


def is_grade(values: Array) -> Array:
    return (values >= 0) & (values <= MAX_GRADE) & (values == np.rint(values))


def check_grades(grades: Array, name: str) -> None:
    is_wrong = ~is_grade(grades)
    if count_true(is_wrong):
        row = int(is_wrong.argmax())
        raise RowError(
            row,
            f"{name} is {float(grades[row]):g} in row {ROW}, but a grade of relevance is a whole "
            f"number from 0 to {MAX_GRADE}, and higher is better. Divide the values into a few "
            "such grades.",
        )


class Queries:
    """The queries that have rows of more than one grade. Any order of the others is as good.

    Rows of weight 0 are left out. A row's gain is ``2^grade - 1``, and DCG is the sum of the gains
    of the first ``n_top`` rows, each times the discount of its position. In a cluster, these are
    the queries of one worker, which may be none.
    """

    def __init__(self, backend: Backend, labels: Labels, n_top: int) -> None:
        self._backend = backend
        labels, communicator = labels.map(devices.to_host), labels.communicator
        rows = np.arange(len(labels)) if labels.weight is None else np.flatnonzero(labels.weight)
        rows = rows[np.argsort(labels.group[rows], kind="stable")]
        groups, grades = labels.group[rows], labels.y[rows].astype(np.int64)
        firsts = np.flatnonzero(np.diff(groups, prepend=-1))
        sizes = np.diff(firsts, append=len(rows))
        _check_whole(groups[firsts], sizes, communicator)
        weights = _query_weights(labels, rows, firsts, sizes)
        is_mixed = np.minimum.reduceat(grades, firsts) < np.maximum.reduceat(grades, firsts)
        self.n_mixed = count_true(is_mixed, communicator)  # on all workers
        self.mixed_share = order_free_mean(is_mixed, weights, communicator)  # of all the weight
        self.weights = None if weights is None else weights[is_mixed]

        is_kept = np.repeat(is_mixed, sizes)
        rows, grades, sizes = rows[is_kept], grades[is_kept], sizes[is_mixed]
        self.starts = starts = np.append(0, np.cumsum(sizes))
        self.numbers = np.repeat(np.arange(len(sizes)), sizes)  # the query of each kept row
        self.rows = rows.astype(np.int32)
        self.gains = (1 << grades) - 1
        logs = arithmetic.logs(np.arange(sizes.max(initial=1)) + 2.0)
        self.discounts = logs[0] / logs
        # The places of the first rows of each query, and the discounts there.
        self.tops = concatenate_ranges(starts[:-1], starts[:-1] + np.minimum(sizes, n_top))
        self.top_discounts = self.discounts[self.tops - starts[self.numbers[self.tops]]]
        best_first = np.sort(self.numbers << 32 | ~self.gains & 0xFFFFFFFF)[self.tops]
        terms = (~best_first & 0xFFFFFFFF) * self.top_discounts
        self.best_dcg = np.bincount(best_first >> 32, terms, len(sizes))

        self._on_backend = QueryRows(backend.upload(starts), backend.upload(self.rows))
        long = np.flatnonzero(np.repeat(sizes > MAX_COUNTED_ROWS, sizes))
        self._long = [backend.upload(a) for a in (long, self.rows[long], self.numbers[long])]

    def __len__(self) -> int:
        return len(self.starts) - 1

    def ranked(self, scores: Array) -> QueryRows:
        """Each query's rows by falling score, and in a tie as in the table."""
        order = self._backend.sort_queries(self._on_backend, scores)
        places, rows, numbers = self._long
        if len(places):
            by_score = np.argsort(0.0 - scores[rows], kind="stable")
            order[places] = rows[by_score[np.argsort(numbers[by_score], kind="stable")]]
        return self._on_backend._replace(rows=order)


def _check_whole(queries: np.ndarray, sizes: np.ndarray, communicator: Communicator) -> None:
    if communicator.any((totals(queries, sizes, communicator) > sizes).any()):
        raise ValueError(
            "The rows of a query are on several workers, but they must be ranked together. Put "
            "each query's rows next to each other, as frame.sort_values('query') does."
        )
    if (largest := int(communicator.max(sizes.max(initial=0)))) > _MAX_QUERY_ROWS:
        raise ValueError(
            f"A query has {largest:,} rows, and the most is {_MAX_QUERY_ROWS:,}. Give each query "
            "its own value in groups."
        )


def _query_weights(
    labels: Labels, rows: np.ndarray, firsts: np.ndarray, sizes: np.ndarray
) -> np.ndarray | None:
    if are_equal(labels.weight):
        return None
    own = labels.weight[rows]
    if labels.communicator.any(((own < 0) | (own != np.repeat(own[firsts], sizes))).any()):
        raise ValueError(
            "sample_weight is negative, or differs within a query. A weight counts for a whole "
            "query, so give all its rows the same positive one, or 0 to leave a row out."
        )
    return relative_weights(own[firsts], labels.communicator)


class Ndcg:
    """The mean NDCG@k of some queries, as a function of the scores [rows] on a back end.

    Rows of equal score share their mean gain, so the order of the table does not matter. A query
    of one grade scores 1.
    """

    def __init__(self, backend: Backend, labels: Labels, k: int | None) -> None:
        self._queries = queries = Queries(backend, labels, min(k or len(labels), len(labels)))
        self._communicator = communicator = labels.communicator
        self.is_defined = queries.n_mixed > 0
        if not self.is_defined:
            return
        gains = np.zeros(len(labels), np.int64)
        gains[queries.rows] = queries.gains
        weights = np.ones(len(queries)) if queries.weights is None else queries.weights
        # With these factors, the mean over the top places is the mean over the queries.
        total_weight = order_free_mean(weights, None, communicator) * queries.n_mixed
        scale = communicator.total(len(queries.tops)) / total_weight
        factors = (
            queries.top_discounts
            * (scale * weights / queries.best_dcg)[queries.numbers[queries.tops]]
        )
        self._gains, self._tops, self._factors, self._starts = map(
            backend.upload, (gains, queries.tops, factors, queries.starts)
        )

    def __call__(self, scores: Array) -> float:
        if not self.is_defined:
            return 1.0
        order = self._queries.ranked(scores).rows
        ordered = scores.take(order)
        is_edge = np.ones_like(order, np.bool_, shape=len(order) + 1)  # of a run of equal scores
        is_edge[1:-1] = ordered[1:] != ordered[:-1]
        is_edge[self._starts] = True
        edges = np.flatnonzero(is_edge)
        runs = np.searchsorted(edges, self._tops, "right")
        start, stop = edges[runs - 1], edges[runs]
        running = np.zeros_like(self._gains, shape=len(order) + 1)
        running[1:] = np.cumsum(self._gains.take(order))
        mean_gains = (running[stop] - running[start]) / (stop - start)
        of_mixed = order_free_mean(mean_gains * self._factors, None, self._communicator)
        share = self._queries.mixed_share
        return share * of_mixed + (1.0 - share)
