"""The notebook's script and the command, at a tiny size on an emulated card."""

import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from typer.testing import CliRunner

from bench.gpu_check import ROOT, jobs
from bench.gpu_check.__main__ import app
from tests.bench.gpu_check import card
from tests.emulator import emulated_gpu

SCRIPT = ROOT / "bench/gpu_check/run.sh"
ON_EVERY_START = """
import sys
if "forkserver" in sys.orig_argv[-1] or "bench.gpu_check.sanitizers" in sys.orig_argv:
    from tests.bench.gpu_check import card
    card.plug_in()
    {}
"""


@pytest.fixture
def check(tmp_path):
    """Make a run, and return its output, its report and the report's checks by name."""
    with emulated_gpu():  # It skips where there is no emulator.
        pass

    def check(run, *options, on_every_start="", **variables):
        (tmp_path / "sitecustomize.py").write_text(ON_EVERY_START.format(on_every_start))
        variables |= {"PYTHONPATH": f"{tmp_path}:{ROOT}", "CHECK_PYTHON": sys.executable}
        tiny = ["--rows", "1200", "--trees", "2", "--out", str(tmp_path / "out")]
        status, output, errors = run([*tiny, *options], variables)
        assert not errors
        (path,) = tmp_path.glob("out/*.json")
        report = json.loads(path.read_text())
        last_line = output.splitlines()[-1]
        assert last_line.startswith(report["verdict"])
        assert last_line.endswith(str(path))
        assert status == (report["verdict"] == "FAIL")
        return output, report, {check["name"]: check for check in report["checks"]}

    return check


def script(options, variables):
    child = subprocess.run(
        ["bash", SCRIPT, *options], env=os.environ | variables, capture_output=True, text=True
    )
    return child.returncode, child.stdout, child.stderr


def command(options, variables, fault=None):
    """Run it in this process, since a new one and its server would each import everything."""
    work = partial(card.work, fault, variables)
    with mock.patch.object(jobs, "_work", work), mock.patch("bench.gpu_check.__main__.signal"):
        result = CliRunner().invoke(app, options, catch_exceptions=False)
    return result.exit_code, result.stdout, result.stderr


def test_the_notebooks_script_checks_and_times_the_card(check):
    correctness = "forest, [a-z2]|boosting, GPU|.*gpu tests|.*::"
    speed = "boosting.*array|forest.*(frame|device): gputree"
    tests = "tests/kernels/cuda/test_staging.py"
    output, report, checks = check(script, "--only", f"^({correctness}|{speed})", "--tests", tests)
    assert report["verdict"] == "PASS"
    assert list(report["steps"]) == ["correctness", "speed"]
    assert {c["status"] for c in checks.values() if c["role"] != "peer"} == {"passed"}
    assert any(name.startswith(f"{tests}::") for name in checks)

    expected = checks["forest, CPU"]["facts"]
    for name in ("20 repeats", "side stream", "memory limit"):
        facts = checks[f"forest, {name}"]["facts"]
        assert (facts["device"], facts["fingerprint"]) == ("cuda:0", expected["fingerprint"])
    assert checks["forest, 20 repeats"]["facts"]["fits"] == 20

    facts = checks["boosting, 1,200 rows, array: gputree"]["facts"]
    assert facts["launches"]["plan_level"] >= 2
    assert facts["kernel_seconds"] == pytest.approx(sum(facts["kernels"].values()))
    assert facts["host_seconds"] > 0
    assert facts["log_loss"] < math.log(2)
    for shown in (facts["path"], f"{facts['cold_fit']:.3f}", f"{facts['warm_predict']:.3f}"):
        assert shown in output
    # XGBoost cannot use this card, so it must have no time, and must not change the verdict.
    assert "cold_fit" not in checks["boosting, 1,200 rows, array: xgboost"]["facts"]


def test_a_wrong_fingerprint_gives_fail(check):
    faulty = partial(command, fault=card.plant_a_wrong_bootstrap)
    _, report, checks = check(faulty, "--only", "forest, GPU")
    assert report["verdict"] == "FAIL"
    assert checks["forest, CPU"]["status"] == "passed"
    assert report["objections"] == [
        "forest, GPU: failed (it differs from 'forest, CPU' in its fingerprint and predictions)"
    ]


def test_without_a_card_it_says_why_and_fails(check):
    _, report, checks = check(script, on_every_start="sys.modules['cupy'] = None")
    assert report["verdict"] == "FAIL"
    assert list(checks) == ["the card"]
    assert "CuPy is not installed" in report["objections"][0]


def test_a_sanitizers_finding_fails_and_the_sweep_still_runs(check, tmp_path):
    sanitizer = tmp_path / "compute-sanitizer"
    sanitizer.write_text(
        '#!/bin/sh\n[ "$2" = racecheck ] && echo "Race reported" && exit 1\nshift 6\nexec "$@"\n'
    )
    sanitizer.chmod(0o755)
    chosen = "(mem|race)check, forest|CONCURRENT_BATCHES"
    path = f"{tmp_path}:{os.environ['PATH']}"
    output, report, checks = check(command, "--step", "sanitizers", "--only", chosen, PATH=path)
    assert [check["status"] for check in checks.values()] == [
        "passed",
        "passed",
        "failed",
        "passed",
    ]
    assert report["verdict"] == "FAIL"
    assert "Race reported" in checks["racecheck, forest"]["output"]
    assert "(now)" in output


@pytest.fixture
def archive(tmp_path):
    """A source archive with only the script, which cannot make its environment without a card."""
    script = tmp_path / "source/gputree-main/bench/gpu_check/run.sh"
    script.parent.mkdir(parents=True)
    shutil.copy(SCRIPT, script)
    return shutil.make_archive(tmp_path / "gputree", "zip", tmp_path / "source")


def test_the_notebook_returns_a_file_even_if_nothing_can_be_installed(
    archive, tmp_path, monkeypatch, capfd
):
    smi = tmp_path / "nvidia-smi"
    smi.write_text("#!/bin/sh\necho No devices were found >&2\nexit 6\n")
    smi.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    downloads = []
    files = SimpleNamespace(upload=lambda: {archive: b""}, download=downloads.append)
    monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace(files=files))

    names = {}
    for cell in json.loads((ROOT / "bench/gpu_check/notebook.ipynb").read_text())["cells"]:
        source = "".join(cell["source"])
        if source.startswith("!"):
            subprocess.run(source[1:].format(**names), shell=True)
        elif cell["cell_type"] == "code":
            exec(source, names)

    (download,) = downloads
    assert "No devices were found" in json.loads(Path(download).read_text())["output"]
    assert capfd.readouterr().out.splitlines()[-1] == "FAIL"
