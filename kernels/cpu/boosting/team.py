"""What the threads that grow one tree do together."""

import numpy as np
from numba import int64

from gputree.kernels.cpu.boosting.barrier import barrier, call_python, combine
from gputree.kernels.cpu.boosting.workspace import Team, Workspace
from gputree.kernels.numba.jit import inline


@inline
def share(n: int, member: int, size: int) -> tuple[int, int]:
    """The range of ``n`` rows that one of ``size`` threads owns."""
    return n * member // size, n * (member + 1) // size


@inline
def wait(ws: Workspace, team: Team) -> None:
    barrier(ws.counters, team.thread, team.size)


@inline
def sum_over_team(ws: Workspace, team: Team, by_thread: np.ndarray, n: int) -> None:
    """The sums go to the row of the team's first thread."""
    combine(ws.counters, team.thread, team.size, by_thread, n, np.bool_(False))


@inline
def ask_exchange(ws: Workspace, team: Team, request: int, n: int) -> int:
    return call_python(ws.counters, team.thread, team.size, ws.exchange, int64(request), n)
