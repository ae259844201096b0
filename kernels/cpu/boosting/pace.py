"""How many rounds and threads the next call of the booster's kernel gets."""

import sys

_SECONDS_PER_CALL = 0.05  # how soon Ctrl-C, a deadline or a progress bar is served
_BUSY_SHARE = 0.7  # A thread that ran for less of a call had to share its core.
# Windows counts a thread's time in whole ticks of the system's clock, so it may be a tick short.
_THREAD_TIME_ERROR = 1 / 64 if sys.platform == "win32" else 0.0
# Threads are halved after this many calls in a row with a shared core. In a single one, a thread
# may only have loaded a kernel, or the machine may have paused it.
_SHARED_CALLS = 3
_CALLS_BEFORE_RETRY = 20


class Pace:
    """Threads that wait at barriers need cores of their own, so on a busy machine fewer run."""

    def __init__(self, max_rounds: int, max_threads: int, has_barriers: bool) -> None:
        self._max_rounds = max_rounds
        self._max_threads = max_threads
        self._has_barriers = has_barriers
        self._n_shared_calls = 0  # in a row
        self._n_calls_with_fewer = 0
        self.n_rounds = 1
        self.n_threads = max_threads

    def note(self, n_rounds: int, seconds: float, cpu_seconds: list[float]) -> None:
        """Learn from a call of ``n_rounds``, given the time for which each of its threads ran."""
        affordable = int(n_rounds * _SECONDS_PER_CALL / max(seconds, 1e-6))
        self.n_rounds = max(1, min(affordable, 16 * n_rounds, self._max_rounds))
        if self._has_barriers and 0.01 < seconds < 1:  # A longer call may have compiled.
            is_shared = min(cpu_seconds) + _THREAD_TIME_ERROR < _BUSY_SHARE * seconds
            self._n_shared_calls = self._n_shared_calls + 1 if is_shared else 0
            if self._n_shared_calls >= _SHARED_CALLS:
                self.n_threads = max(1, self.n_threads // 2)
        self._n_calls_with_fewer += self.n_threads < self._max_threads
        if self._n_calls_with_fewer > _CALLS_BEFORE_RETRY:
            self.n_threads = self._max_threads
            self._n_calls_with_fewer = 0
            self._n_shared_calls = _SHARED_CALLS - 1  # One call shows that nothing has changed.
