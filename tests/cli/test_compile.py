import json

import pytest

from gputree.cli import _warm_up


@pytest.mark.parametrize(
    "task", ["gradient boosting", "large tables", "multi-way splits and pruning"]
)
def test_it_runs_its_tasks_and_reports_their_times(run, monkeypatch, task):
    monkeypatch.setattr(_warm_up, "TASKS", {task: _warm_up.TASKS[task]})
    assert list(json.loads(run("compile", "--json").out)["seconds"]) == [task]
