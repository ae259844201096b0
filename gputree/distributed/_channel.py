"""Messages between the client and its running tasks.

A client may be unable to reach the workers, so it goes through the scheduler, with ``Client.run``.
A call of ``_collect`` returns when the task has a question or ends, and otherwise after half a
second. So a fit without callbacks costs the scheduler two calls a second, however short its rounds.
"""

import asyncio
import queue
import time
from collections import deque
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from distributed import Client, Future, KilledWorker, Worker

from gputree.distributed._cluster import POLL_SECONDS, RunningTask, WorkerLostError, results
from gputree.kernels.numba.interrupts import run_held_handlers

LOSS_NOTICE_SECONDS = 5  # for the scheduler to report a dead worker, after a call to it has failed
_COLLECT_SECONDS = POLL_SECONDS
_START_POLL_SECONDS = 0.005
_open: dict[tuple[str, str], "Channel"] = {}  # by the name of the fit and the id of the worker


class WorkerDied(Exception):
    """Its argument is the worker's address."""


class Channel:
    """A task's end, which is open within a ``with`` block."""

    def __init__(self, name: str, task: RunningTask) -> None:
        self._key = name, task.worker.id
        self._task = task
        self.outbox: deque[object] = deque()
        self.is_urgent = asyncio.Event()  # of the worker's event loop
        self.answers: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        _open[self._key] = self
        return self

    def __exit__(self, *exception: object) -> None:
        del _open[self._key]
        self._task.worker.loop.add_callback(self.is_urgent.set)

    def tell(self, message: object) -> None:
        self.outbox.append(message)

    def ask(self, question: object) -> Any:
        """Wait for the client's answer, for as long as the task is wanted."""
        self.tell(question)
        self._task.worker.loop.add_callback(self.is_urgent.set)
        while True:
            with suppress(queue.Empty):
                return self.answers.get(timeout=POLL_SECONDS)
            self._task.check_wanted()


@dataclass
class _Collected:
    """Dask would look inside a plain list."""

    messages: list[Any]
    is_open: bool


async def _collect(name: str, has_opened: bool, dask_worker: Worker) -> _Collected:
    key = name, dask_worker.id
    channel = None
    with suppress(TimeoutError):
        async with asyncio.timeout(_COLLECT_SECONDS):
            while (channel := _open.get(key)) is None and not has_opened:
                await asyncio.sleep(_START_POLL_SECONDS)
            if channel:
                await channel.is_urgent.wait()
                channel.is_urgent.clear()
    outbox = channel.outbox if channel else deque()
    return _Collected([outbox.popleft() for _ in range(len(outbox))], key in _open)


def _answer(name: str, answer: Any, dask_worker: Worker) -> None:
    if channel := _open.get((name, dask_worker.id)):
        channel.answers.put(answer)


class TaskGroup:
    """The client's end, for tasks that depend on each other. ``tasks`` are by worker's address.

    While it waits, each method raises the error of any task, or ``WorkerDied``.
    """

    def __init__(self, client: Client, name: str, tasks: Mapping[str, Future]) -> None:
        self._client = client
        self._name = name
        self._tasks = tasks
        self._has_answered = False
        self._changes: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._next_check = time.monotonic() + POLL_SECONDS
        for task in tasks.values():
            task.add_done_callback(self._changes.put)

    def has_finished(self) -> bool:
        return all(task.status == "finished" for task in self._tasks.values())

    def result(self, address: str) -> Any:
        [result] = results(self._client, [self._tasks[address]])
        return result

    def collect(self, addresses: Collection[str]) -> dict[str, list[Any]]:
        """What those tasks have said since the last call. Their last messages may be left out."""
        replies = self._run(_collect, addresses, self._has_answered)
        if self._has_answered and not any(reply.is_open for reply in replies.values()):
            self._wait_until(self.has_finished)
        return {address: reply.messages for address, reply in replies.items()}

    def answer(self, addresses: Collection[str], answer: object) -> None:
        """Every task must open with a question, and they all get the first answer."""
        self._run(_answer, addresses, answer)
        self._has_answered = True

    def _run(
        self, function: Callable[..., Any], addresses: Collection[str], *arguments: object
    ) -> dict[str, Any]:
        """``Client.run``, but a call to a dead worker could take half a minute to fail."""
        client = self._client
        call: Any = client.run(
            function, self._name, *arguments, workers=list(addresses), asynchronous=True
        )
        loop: Any = client.loop
        reply = asyncio.run_coroutine_threadsafe(call, loop.asyncio_loop)
        reply.add_done_callback(self._changes.put)
        try:
            self._wait_until(reply.done)
            if isinstance(reply.exception(), OSError):
                deadline = time.monotonic() + LOSS_NOTICE_SECONDS
                self._wait_until(lambda: time.monotonic() > deadline)
            return reply.result()
        finally:
            reply.cancel()

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        while True:
            run_held_handlers()
            self._check_tasks()
            if condition():
                return
            if time.monotonic() > self._next_check:
                busy = [at for at, task in self._tasks.items() if task.status != "finished"]
                check_alive(self._client, busy)
                self._next_check = time.monotonic() + POLL_SECONDS
            with suppress(queue.Empty):
                self._changes.get(timeout=POLL_SECONDS)

    def _check_tasks(self) -> None:
        """A task that fails takes the others with it, so look for the first cause."""
        if self._client.status in ("closing", "closed"):
            raise RuntimeError("The Dask client has closed. Connect another, and fit again.")
        cut_off = []
        for address, task in self._tasks.items():
            error = task.exception() if task.status == "error" else None
            if task.status == "cancelled" or isinstance(error, KilledWorker):
                raise WorkerDied(address)  # Its arguments were scattered to that worker alone.
            if isinstance(error, WorkerLostError):
                cut_off.append(address)
            elif error is not None:
                task.result()
        if cut_off and all(task.done() for task in self._tasks.values()):
            check_alive(self._client, self._tasks, LOSS_NOTICE_SECONDS)
            raise WorkerDied(cut_off[0])  # Only its connection was lost.


def check_alive(client: Client, addresses: Collection[str], watch_seconds: float = 0) -> None:
    deadline = time.monotonic() + watch_seconds
    while not (lost := set(addresses) - client.nthreads().keys()):
        if time.monotonic() >= deadline:
            return
        time.sleep(POLL_SECONDS / 10)
    raise WorkerDied(min(lost))
