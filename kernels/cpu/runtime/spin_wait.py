"""The thread pool's one kernel. It is apart so that an edit of the pool recompiles nothing."""

import numpy as np

from gputree.kernels.numba.intrinsics import fetch_add
from gputree.kernels.numba.jit import kernel

# A waiting thread polls this many times, about 200 us, before it sleeps. Boosting makes dozens of
# short calls in a round, and polling makes it a tenth faster.
_SPIN_COUNT = 30_000


@kernel
def spin_wait(raised: np.ndarray, watched: np.ndarray, until: int) -> None:
    """Increment one counter, then poll another until it reaches ``until``, without the GIL."""
    fetch_add(raised, 0, 1)
    for _ in range(_SPIN_COUNT):
        if fetch_add(watched, 0, 0) >= until:
            return
