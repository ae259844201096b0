import os
import signal
import subprocess
import sys
import time
from math import inf

import psutil
import pytest

from gputree.comparison import runner


class Toy:
    """Its turn runs a line of Python."""

    steps = ("work",)

    def __init__(self, code="pass", is_there=True):
        self.code = code
        self.is_there = is_there

    def is_installed(self):
        return self.is_there

    def load(self, split):
        return {"split": split}

    def warm_up(self):
        return {"pid": os.getpid()}

    def work(self):
        exec(self.code)
        return {"time": time.monotonic()}


def split(name, number):
    return f"{name} {number}"


def test_entrants_alternate_until_they_have_had_enough():
    entrants = {"a": Toy(), "b": Toy(), "c": Toy(is_there=False)}
    *_, outcomes = runner.run(
        entrants, split, 3, has_had_enough=lambda outcome: len(outcome.turns) == 2, in_process=True
    )
    turns = sorted((t, name) for name, o in outcomes.items() for t in o.values("time"))
    assert [name for _, name in turns] == ["a", "b", "a", "b"]
    assert outcomes["b"].values("split") == ["b 0", "b 1"]
    assert outcomes["c"].problem == "not installed"


def test_a_crash_an_error_and_a_hang_cost_the_others_nothing_and_leave_no_process():
    entrants = {
        "crash": Toy("print('out of luck', flush=True); os._exit(7)"),
        "killed": Toy("os.kill(os.getpid(), 9)"),
        "error": Toy("raise ValueError('too many\\nand more')"),
        "hang": Toy("time.sleep(600)"),
        "talker": Toy("os.write(1, b'noise')"),
    }
    *_, outcomes = runner.run(
        entrants,
        split,
        2,
        limit=lambda name, step: 0.01 if (name, step) == ("hang", "work") else inf,
    )
    assert outcomes["crash"].problem == "its process ended with code 7: out of luck"
    assert outcomes["killed"].problem == "its process ended with signal 9 (Killed)"
    assert outcomes["error"].problem == "ValueError: too many"
    assert (outcomes["hang"].stopped_at, outcomes["hang"].turns) == (0.01, [])
    assert len(outcomes["talker"].turns) == 2
    assert not any(psutil.pid_exists(outcome.facts["pid"]) for outcome in outcomes.values())


SCRIPT = f"""
from {runner.__name__} import run
from {__name__} import Toy, split
busy = Toy("os.kill(os.getppid(), signal.{{}}); time.sleep(600)")
for outcomes in run({{{{"busy": busy}}}}, split, 1):
    print(outcomes["busy"].facts["pid"], flush=True)
"""


@pytest.mark.parametrize("end", [signal.SIGINT, signal.SIGKILL])
def test_a_worker_ends_with_a_script_that_is_ended(end):
    script = subprocess.run([sys.executable, "-c", SCRIPT.format(end.name)], capture_output=True)
    assert script.returncode == -end
    deadline = time.monotonic() + 60
    while _is_at_work(int(script.stdout)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def _is_at_work(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
