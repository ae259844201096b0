"""Run checks in processes of their own, so that one which crashes or hangs costs only itself.

The processes are forked from a server that has imported the libraries but never touched CUDA.
Importing them anew would take each process several seconds.
"""

import faulthandler
import multiprocessing
import os
import re
import signal
import sys
import traceback
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from multiprocessing.connection import Connection, wait
from pathlib import Path
from time import monotonic
from typing import Any

from rich.console import Console

from bench.gpu_check.report import Check, Facts, Report, Role, Status
from bench.output import write_json

_PRELOADED = [
    "bench.gpu_check.sanitizers",
    "bench.gpu_check.speed",
    "gputree.estimators.auto",
    "gputree.estimators.forest",
    "gputree.kernels.cpu.backend",
    "gputree.kernels.cuda.backend",
]
_POLL_SECONDS = 0.25
_GRACE_SECONDS = 3.0  # for a process at its limit to print where it is, or a killed one to end
_KEPT_CHARACTERS = 6_000


class Channel:
    """A job's means of reporting, in its own process. Each message restarts its time limit."""

    def __init__(self, checks: list[str], limit: float, pipe: Connection) -> None:
        self.checks = checks
        self.current: str | None = None
        self._limit = limit
        self._pipe = pipe
        self._log = os.dup(2)  # pytest redirects the original

    def start(self, name: str) -> None:
        self.current = name
        self._send(Status.UNFINISHED, "", {})

    def note(self, **facts: Any) -> None:
        """Record facts of the current check, which are kept whatever becomes of it."""
        self._send(Status.UNFINISHED, "", facts)

    def end(self, status: Status, reason: str = "") -> None:
        self._send(status, reason, {})
        self.current = None

    def _send(self, status: Status, reason: str, facts: Facts) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        self._pipe.send((monotonic(), self.current, status, reason, facts))
        faulthandler.dump_traceback_later(self._limit, exit=True, file=self._log)


@dataclass(frozen=True)
class Job:
    """The work of one process. A check passes if `work` returns without having ended it."""

    checks: list[str]  # Those that the process does not reach go to a new one.
    work: Callable[[Channel], None]
    limit: float  # in seconds
    role: Role = Role.OPTIONAL
    reference: str | None = None
    then: Callable[[Check], list["Job"]] | None = None  # more jobs, if its first check passes


def _work(job: Job, pipe: Connection, log: Path) -> None:
    os.setpgid(0, 0)  # so that whatever this process starts is killed with it
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    faulthandler.enable(os.dup(2))
    channel = Channel(job.checks, job.limit, pipe)
    channel.start(job.checks[0])
    try:
        job.work(channel)
        outcome = Status.PASSED, ""
    except Exception as error:
        traceback.print_exc()
        outcome = Status.FAILED, f"{type(error).__name__}: {error}".splitlines()[0]
    if channel.current:
        channel.end(*outcome)
    sys.stdout.flush()
    os._exit(0)  # A library's thread, or its clean-up after a fault on the GPU, may never end.


class _Process:
    """A running job, as the scheduler sees it."""

    def __init__(self, job: Job, log: Path) -> None:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_PRELOADED)
        self.job = job
        self.log = log
        self.pending = list(job.checks)
        self.current: str | None = job.checks[0]
        self.pipe, far_end = context.Pipe(duplex=False)
        log.touch()
        self.process = context.Process(target=_work, args=(replace(job, then=None), far_end, log))
        self.process.start()
        far_end.close()
        self.last_heard = monotonic()

    def messages(self) -> Iterable[tuple[float, str, Status, str, Facts]]:
        with suppress(EOFError, OSError):
            while self.pipe.poll():
                yield self.pipe.recv()

    def kill(self) -> None:
        assert self.process.pid
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()  # It may not have made its group yet.
        self.process.join(_GRACE_SECONDS)


class Scheduler:
    """Runs jobs in their order, and writes the report to `path` whenever it has changed."""

    def __init__(
        self, report: Report, path: Path, scratch: Path, console: Console, only: str = ""
    ) -> None:
        self.report = report
        self.path = path
        self.step = next(iter(report.steps))
        self.only = only  # a pattern for the names of the checks to run
        self._console = console
        self._logs = (scratch / f"{number}.log" for number in count())
        self._queue: deque[Job] = deque()
        self._running: list[_Process] = []
        self._has_news = False

    def run(self, jobs: list[Job], n_processes: int, deadline: float) -> None:
        """Work until the jobs are done, or until the `monotonic` clock reaches the deadline."""
        self._enqueue(jobs)
        try:
            while (self._queue or self._running) and monotonic() < deadline:
                if self._has_news:
                    self.save()
                while self._queue and len(self._running) < n_processes:
                    self._running.append(_Process(self._queue.popleft(), next(self._logs)))
                wait([running.process.sentinel for running in self._running], _POLL_SECONDS)
                for running in list(self._running):
                    self._attend(running)
        finally:
            for running in list(self._running):
                running.kill()
                self._listen(running)
                self._retire(running)
            self._queue.clear()
            self.save()

    def save(self) -> None:
        write_json(self.path, self.report.as_json())
        self._has_news = False

    def _enqueue(self, jobs: list[Job]) -> None:
        def is_chosen(job: Job) -> bool:
            return any(re.search(self.only, name) for name in job.checks)

        references = {job.reference for job in jobs if is_chosen(job)}
        for job in jobs:
            if is_chosen(job) or job.checks[0] in references:
                for name in job.checks:
                    self.report.checks[name] = Check(self.step, name, job.role, job.reference)
                self._queue.append(job)
        self._has_news = True

    def _attend(self, running: _Process) -> None:
        is_alive = running.process.is_alive()
        self._listen(running)
        silence = monotonic() - running.last_heard
        limit = running.job.limit
        if is_alive and silence < limit + _GRACE_SECONDS:
            return
        running.kill()
        if name := running.current:
            self.report.checks[name].seconds += silence
            if silence >= limit:
                self._end(running, name, Status.TIMED_OUT, f"no result after {limit:g} s")
            else:
                self._end(running, name, Status.CRASHED, f"exit code {running.process.exitcode}")
        self._retire(running)
        if running.pending:
            self._queue.appendleft(replace(running.job, checks=running.pending))

    def _listen(self, running: _Process) -> None:
        for time, name, status, reason, facts in running.messages():
            check = self.report.checks[name]
            check.facts |= facts
            check.seconds += max(0, time - running.last_heard)
            running.last_heard = time
            self._has_news = True
            if status is not Status.UNFINISHED:
                self._end(running, name, status, reason)
                continue
            check.status = status
            running.current = name

    def _end(self, running: _Process, name: str, status: Status, reason: str) -> None:
        running.pending.remove(name)
        running.current = None
        self._has_news = True
        check, *compared = self.report.end(name, status, reason)
        if status.is_fault:
            check.output = running.log.read_text("utf-8", "replace")[-_KEPT_CHARACTERS:]
        for ended in (check, *compared):
            if ended.status.is_fault or "::" not in ended.name:  # Tests are too many to list.
                self._console.print(f"{ended.seconds:4.0f} s  {ended}", soft_wrap=True)
        if running.job.then and status is Status.PASSED:
            self._enqueue(running.job.then(check))

    def _retire(self, running: _Process) -> None:
        self._running.remove(running)
        running.pipe.close()
        if output := running.log.read_bytes():
            with self.path.with_suffix(".log").open("ab") as log:
                log.write(f"\n=== {running.job.checks[0]}\n".encode() + output)
