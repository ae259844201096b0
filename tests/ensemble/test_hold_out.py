import numpy as np
import pytest

from gputree.ensemble.hold_out import Strata
from gputree.kernels import devices


@pytest.mark.parametrize("counts", [(21, 2, 77), (3, 2, 2, 40), (50, 50)])
def test_folds_share_no_row(counts):
    strata = np.repeat(np.arange(len(counts), dtype=np.uint16), counts)
    folds = Strata(devices.cpu(1), strata).folds(seed=0, n_folds=5)
    assert len(folds) == 5
    assert np.sum([fold.held for fold in folds], axis=0).max() == 1
