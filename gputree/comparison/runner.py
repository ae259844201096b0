"""The one runner: it gives each contestant a process, and lets them take turns."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from math import inf, isfinite
from queue import SimpleQueue
from statistics import fmean
from tempfile import TemporaryFile
from typing import Any, BinaryIO, Protocol

NOT_INSTALLED = "not installed"
GRACE = 1.0  # seconds for a worker's bookkeeping, so that "over N s" holds of the timed call alone

Facts = dict[str, Any]


class Entrant(Protocol):
    """One contestant's side of a run. Each step is a method, which returns what it measured."""

    steps: tuple[str, ...]  # of one turn, after ``load``

    def is_installed(self) -> bool: ...

    def load(self, split: Any) -> Facts:
        """Take the rows of a turn, or of the warm-up."""

    def warm_up(self) -> Facts:
        """Import and compile, before anybody is timed."""


@dataclass
class Outcome:
    """What one contestant has done so far."""

    facts: Facts = field(default_factory=dict)  # from its warm-up
    turns: list[Facts] = field(default_factory=list)  # those that it finished
    problem: str | None = None  # why it failed
    stopped_at: float | None = None  # the time limit that it passed
    is_over: bool = False

    def values(self, name: str) -> list[Any]:
        return [turn[name] for turn in self.turns if turn.get(name) is not None]

    def mean(self, name: str) -> float:
        return fmean(self.values(name))


class _Failure(Exception):
    """A contestant raised an error, or its process died."""


def _attempt(entrant: Entrant, step: str, *arguments: Any) -> Facts | _Failure:
    try:
        return getattr(entrant, step)(*arguments)
    except Exception as error:  # One library's failure must not cost the others their results.
        return _Failure(f"{type(error).__name__}: {str(error).strip()}".splitlines()[0])


class _Local:
    """An entrant in this process, where a profiler can see it, and nothing can stop it."""

    def __init__(self, entrant: Entrant) -> None:
        self._entrant = entrant

    def call(self, limit: float, *request: Any) -> Facts | _Failure:
        if isfinite(limit):
            raise ValueError("A time limit needs a process to stop.")
        return _attempt(self._entrant, *request)

    def close(self) -> None:
        pass


class _Worker:
    """An entrant in a new interpreter, which sleeps between its steps.

    It is not started by ``multiprocessing``, which would import the caller's script again. The
    rows reach it through a pipe, so that no copy of them can be left on a disk.
    """

    def __init__(self, entrant: Entrant, environment: Mapping[str, str]) -> None:
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        self._unsent = [entrant]
        self._log = TemporaryFile()  # noqa: SIM115
        self._reader = ThreadPoolExecutor(1)
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, **environment, "PYTHONPATH": path},
            start_new_session=True,  # Ctrl-C reaches only the caller, which ends its workers.
        )

    def call(self, limit: float, *request: Any) -> Facts | _Failure:
        messages, self._unsent = [*self._unsent, request], []
        try:
            for message in messages:
                pickle.dump(message, self._process.stdin, protocol=5)
            self._process.stdin.flush()
            reply = self._reader.submit(pickle.load, self._process.stdout)
            return reply.result(limit + GRACE if isfinite(limit) else None)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            return _Failure(self._last_words())

    def _last_words(self) -> str:
        code = self._process.wait()
        end = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"code {code}"
        self._log.seek(0)
        last_line = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        return ": ".join([f"its process ended with {end}", *last_line])

    def close(self) -> None:
        self._process.kill()
        self._reader.shutdown()
        self._log.close()
        with suppress(BrokenPipeError), self._process:  # closes its pipes, and waits for its end
            pass


def serve() -> None:
    """A worker's program: read an entrant, and then take each step that is asked of it."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not get among the replies.
    entrant = pickle.load(sys.stdin.buffer)
    requests: SimpleQueue[tuple[Any, ...]] = SimpleQueue()
    threading.Thread(target=_listen, args=(sys.stdin.buffer, requests), daemon=True).start()
    while True:
        replies.write(pickle.dumps(_attempt(entrant, *requests.get())))
        replies.flush()


def _listen(pipe: BinaryIO, requests: SimpleQueue[tuple[Any, ...]]) -> None:
    """If the caller is killed, the pipe closes, and this ends a fit that is under way."""
    try:
        while True:
            requests.put(pickle.load(pipe))
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


def run(
    entrants: Mapping[str, Entrant],
    split: Callable[[str, int], Any],
    rounds: int,
    *,
    limit: Callable[[str, str], float] = lambda name, step: inf,
    has_had_enough: Callable[[Outcome], bool] = lambda outcome: False,
    environment: Mapping[str, str] = {},
    in_process: bool = False,
) -> Generator[dict[str, Outcome], None, None]:
    """Give each entrant a turn in each round, and yield the outcomes whenever they have changed.

    Only one works at a time. ``split`` gives an entrant's rows for a round, which count from 0,
    and ``limit`` the seconds that it has for a step.
    """
    outcomes = {name: Outcome() for name in entrants}
    workers: dict[str, _Worker | _Local] = {}

    def take(name: str, number: int, steps: tuple[str, ...]) -> Facts | None:
        facts: Facts = {}
        for step in ("load", *steps):
            seconds = limit(name, step)
            try:
                arguments = [split(name, number)] if step == "load" else []
                reply = workers[name].call(seconds, step, *arguments)
            except TimeoutError:
                outcomes[name].stopped_at = seconds
                return None
            if isinstance(reply, _Failure):
                outcomes[name].problem = str(reply)
                return None
            facts |= reply
        return facts

    def retire(name: str) -> None:
        outcomes[name].is_over = True
        workers.pop(name).close()

    with ExitStack() as stack:
        for name, entrant in entrants.items():
            if not entrant.is_installed():
                outcomes[name] = Outcome(problem=NOT_INSTALLED, is_over=True)
                continue
            workers[name] = _Local(entrant) if in_process else _Worker(entrant, environment)
            stack.enter_context(closing(workers[name]))
            if (facts := take(name, 0, ("warm_up",))) is None:
                retire(name)
            outcomes[name].facts = facts or {}
        yield outcomes
        for number in range(rounds):
            for name in list(workers):
                if (facts := take(name, number, entrants[name].steps)) is not None:
                    outcomes[name].turns.append(facts)
                if facts is None or number + 1 == rounds or has_had_enough(outcomes[name]):
                    retire(name)
                yield outcomes
