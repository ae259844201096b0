"""Whatever one check does, the results of the others reach the file."""

import json
import os
import signal
import time
from functools import partial

import pytest
from rich.console import Console

from bench.gpu_check import gpu_tests
from bench.gpu_check.jobs import Job, Scheduler
from bench.gpu_check.report import Report, Role

LONG = 600


@pytest.fixture
def run(tmp_path):
    """Run jobs one at a time, and return the checks in the file by name."""

    def run(jobs, seconds=LONG):
        path = tmp_path / "results.json"
        scheduler = Scheduler(Report({}, {"step": None}), path, tmp_path, Console(quiet=True))
        scheduler.run(jobs, 1, time.monotonic() + seconds)
        return {check["name"]: check for check in json.loads(path.read_text())["checks"]}

    return run


def note(channel):
    channel.note(answer=42)


def hang(channel):
    note(channel)
    time.sleep(LONG)


def crash(channel):
    os.kill(os.getpid(), signal.SIGKILL)


def fail(channel):
    raise ValueError("too many\nand more")


def statuses(checks):
    return {name.rpartition("::")[2]: check["status"] for name, check in checks.items()}


def test_a_hang_a_crash_and_an_error_are_recorded_and_the_rest_go_on(run):
    checks = run(
        [Job(["hang"], hang, 1), *(Job([w.__name__], w, LONG) for w in (crash, fail, note))]
    )
    assert list(statuses(checks).values()) == ["timed out", "crashed", "failed", "passed"]
    assert checks["hang"]["facts"] == {"answer": 42}
    assert " in hang" in checks["hang"]["output"]
    assert checks["crash"]["reason"] == "exit code -9"
    assert checks["fail"]["reason"] == "ValueError: too many"


def wait_for_the_file(path, channel):
    while json.loads(path.read_text())["checks"][0]["status"] != "passed":
        time.sleep(0.05)


def test_results_reach_the_file_while_later_checks_run(run, tmp_path):
    wait = partial(wait_for_the_file, tmp_path / "results.json")
    checks = run([Job(["note"], note, LONG), Job(["wait"], wait, 30)])
    assert checks["wait"]["status"] == "passed"


def test_results_survive_the_end_of_a_steps_time(run, monkeypatch, tmp_path):
    def clock():
        """The time runs out once the second check has noted something."""
        path = tmp_path / "results.json"
        is_over = path.exists() and path.read_text().count("answer") == 2
        return time.monotonic() + LONG * is_over

    monkeypatch.setattr("bench.gpu_check.jobs.monotonic", clock)
    works = {"first": note, "second": hang, "third": note}
    checks = run([Job([name], work, 2 * LONG, Role.REQUIRED) for name, work in works.items()])
    assert list(statuses(checks).values()) == ["passed", "unfinished", "not started"]
    assert checks["first"]["facts"] == checks["second"]["facts"] == {"answer": 42}


def test_each_gpu_test_gets_a_result_of_its_own(run):
    checks = run([gpu_tests.job(["tests/bench/gpu_check/planted.py"])])
    assert statuses(checks) == {
        gpu_tests.LISTING: "passed",
        "test_passes": "passed",
        "test_fails": "failed",
        "test_is_spared_the_earlier_fault": "passed",
        "test_crashes": "crashed",
        "test_lacks_a_package": "skipped",
        "test_has_lost_the_card": "failed",
    }
