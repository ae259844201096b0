"""LambdaMART (Burges, 2010): the log loss of pairs of rows, weighted by their effect on NDCG."""

import numpy as np

from gputree.data.labels.record import Labels
from gputree.kernels.backend import Backend
from gputree.kernels.communicator import Communicator
from gputree.kernels.layouts import Array
from gputree.kernels.queries import LambdaInputs
from gputree.losses._given import CoupledLoss, Derive
from gputree.losses._queries import Queries, check_grades


class LambdaRankLoss(CoupledLoss):
    """The weights of the pairs change with the order, so this loss has derivatives but no value."""

    name = "lambdarank"
    task = "ranking"
    option = "truncation_level"

    def check_targets(self, targets: Array, name: str, communicator: Communicator) -> None:
        check_grades(targets, name)

    def deriver(self, backend: Backend, rows: Labels) -> Derive:
        n_top = int(self.parameter)
        queries = Queries(backend, rows, n_top)
        if not queries.n_mixed:
            raise ValueError(
                "Every query that is trained on has one grade only, so there is no order to learn. "
                "Check that groups has the query of each row, and y its relevance."
            )
        gains = np.zeros(len(rows))
        gains[queries.rows] = queries.gains / queries.best_dcg[queries.numbers]
        inputs = LambdaInputs(backend.upload(gains), backend.upload(queries.discounts), n_top)

        def derive(scores: Array, hessians: Array, neg_gradients: Array) -> None:
            backend.lambdas(queries.ranked(scores), inputs, scores, hessians, neg_gradients)

        return derive
