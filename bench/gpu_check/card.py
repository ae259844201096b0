"""The first check, which finds out whether there is a card, and the sizes that follow from it."""

import hashlib
import re
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from joblib import cpu_count

import gputree
from bench.gpu_check.jobs import Channel, Job
from bench.gpu_check.report import Facts, Role, Status
from gputree.comparison import machine
from gputree.kernels import cuda, devices

NAME = "the card"
FULL_ROWS = 11_000_000

_PACKAGES = "cupy|cuml|xgboost|numba|numpy|pandas|scikit.learn|pytest$|nvidia.cuda.nvrtc"
_LIMIT = 120
# The default forest needs most: its nodes take about 800 bytes for each row, and exist in copies.
_HOST_BYTES_A_ROW = 5_000
_DEVICE_BYTES_A_ROW = 3_000
_ROWS_A_CORE = 1_000_000
_BYTES_A_PROCESS = 3 << 30
_MOST_PROCESSES = 16


class Sizes(NamedTuple):
    rows: int  # of the largest table
    trees: int | None  # a limit on the trees or rounds of every model
    processes: int  # that run at once, where nothing is timed
    cores: int
    free_bytes: int  # on the card, with one idle process

    @property
    def quarter(self) -> int:
        return self.rows // 4


def sizes(facts: Facts, rows: int | None, trees: int | None) -> Sizes:
    cores, host, device = facts["cores"], facts["host_free_bytes"], facts["device_free_bytes"]
    affordable = min(cores * _ROWS_A_CORE, host // _HOST_BYTES_A_ROW, device // _DEVICE_BYTES_A_ROW)
    # One more than the cores, because a process often waits for the GPU or another's compiler.
    processes = min(cores + 1, min(host, device) // _BYTES_A_PROCESS, _MOST_PROCESSES)
    rows = rows or min(FULL_ROWS, int(round(affordable, -4)))
    return Sizes(rows, trees, max(2, processes), cores, device)


def job() -> Job:
    return Job([NAME], _describe, _LIMIT, Role.REQUIRED)


def _describe(channel: Channel) -> None:
    installed = {found.name: found.version for found in metadata.distributions()}
    channel.note(
        source=_source_digest(),
        versions={name: v for name, v in installed.items() if re.match(_PACKAGES, name or "")},
        cores=cpu_count(),
        host_free_bytes=machine.available_bytes(),
    )
    if problem := devices.cuda_problem():
        channel.end(Status.FAILED, problem)
        return
    import cupy

    attributes = cupy.cuda.Device(0).attributes
    channel.note(
        machine=machine.describe(),
        driver=cupy.cuda.runtime.driverGetVersion(),
        multiprocessors=attributes["MultiProcessorCount"],
        shared_bytes=attributes["MaxSharedMemoryPerBlockOptin"],
        device_free_bytes=cupy.cuda.runtime.memGetInfo()[0],
    )


def _source_digest() -> str:
    """Identify the code that was checked. An archive has no commit to name."""
    folders = (Path(package.__file__ or "").parent for package in (gputree, cuda))
    files = [file for folder in folders for file in sorted(folder.rglob("*"))]
    sources = (file.read_bytes() for file in files if file.suffix in (".py", ".cu", ".cuh"))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]
