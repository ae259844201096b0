"""Fits with the rows apart, whose workers are threads. They are much quicker than a cluster."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
from sklearn.base import clone

from gputree.data.dataset import Dataset
from gputree.data.labels.record import Labels
from gputree.data.parts import Part, own_bins, plan_bins, survey
from gputree.data.shard import Shard
from gputree.distributed._partitions import labels_of, rows_of
from gputree.distributed._shares import Share, training_data, validation_rows
from gputree.estimators._boosting.booster import Boosted, FitExtras
from gputree.estimators._core.fit_data import binning_options
from tests.communicators import communicators


def side_by_side(work, n_workers):
    """The futures of ``work(communicator)`` on each thread. An error ends the others' waits."""

    def run(communicator):
        try:
            return work(communicator)
        except BaseException:
            communicator.barrier.abort()
            raise

    with ThreadPoolExecutor(n_workers) as threads:
        return [threads.submit(run, communicator) for communicator in communicators(n_workers)]


class Divided:
    """A table that is cut at ``cuts``. Part ``i`` goes to the worker ``owners[i]``.

    The first half of a validation set goes to the last worker, and the rest to the first.
    """

    def __init__(self, model, X, labels, cuts, owners, validation=None, send=lambda part: part):
        self.model, self.owners, self.validation = model, np.array(owners), validation or {}
        self.n_workers = max(owners) + 1
        self.bounds = np.array([0, *cuts, len(X)])
        self.options = options = binning_options(model)
        self.labels = [labels_of(labels, *rows) for rows in pairwise(self.bounds)]
        parts = [
            Part(i, send(X[start:stop]), Labels(own.y, own.weight), options)
            for i, (own, (start, stop)) in enumerate(
                zip(self.labels, pairwise(self.bounds), strict=True)
            )
        ]

        def visit(function):
            return map(function, parts)

        self.plan = plan_bins(visit, survey(visit, options), options, 1)
        self.bins = [own_bins(part, self.plan) for part in parts]

    def fit(self):
        """Every worker's fitted estimator."""
        futures = side_by_side(self.fit_one, self.n_workers)
        for future in futures:
            if not isinstance(future.exception(), threading.BrokenBarrierError):
                future.result()
        return [future.result() for future in futures]

    def fit_one(self, communicator):
        own = np.flatnonzero(self.owners == communicator.rank).tolist()
        rows = Share(self.bounds, own, [self.bins[i] for i in own], [self.labels[i] for i in own])
        data = training_data(self.plan, rows, communicator, self.options.negative_weights)
        data.shard = Shard(communicator, self.plan.starts, own)
        dataset = Dataset._wrap(data, self.options.max_bins)
        shares = {name: self._half(communicator, *own) for name, own in self.validation.items()}
        extras = FitExtras(dataset, validation_rows(shares, communicator))
        options = {"extras": extras} if isinstance(self.model, Boosted) else {}
        model = clone(self.model).set_params(categorical_features="from_dtype")
        return model._fit(dataset, Labels(None), **options)

    def _half(self, communicator, X, labels):
        bounds = np.array([0, len(X) // 2, len(X)])
        parts = {communicator.n_workers - 1: [0], 0: [1]}.get(communicator.rank, [])
        rows = bounds[parts[0] :][:2] if parts else (0, 0)
        return Share(bounds, parts, [rows_of(X, slice(*rows))], [labels_of(labels, *rows)])
