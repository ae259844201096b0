"""What the machine is, and how much of its memory this process holds."""

import ctypes
import gc
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from joblib import parallel_config
from threadpoolctl import threadpool_limits

from gputree.kernels import devices

_LINUX_WITH_GLIBC = platform.system() == "Linux" and platform.libc_ver()[0] == "glibc"


def describe() -> str:
    """Name the processor, the memory, the system and the GPU."""
    processor = platform.processor() or platform.machine()
    memory = ""
    if _LINUX_WITH_GLIBC:
        names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        processor = names[0] if names else processor
        memory = f"{_proc_bytes('meminfo', 'MemTotal') / 2**30:.0f} GiB"
    parts = (
        processor,
        f"{os.cpu_count()} CPUs",
        memory,
        *devices.gpu_names()[:1],
        platform.system(),
    )
    return ", ".join(filter(None, parts)) + f", Python {platform.python_version()}"


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Limit OpenMP's threads, and keep joblib's work in this process, where it is measured."""
    with threadpool_limits(count), parallel_config(backend="threading"):
        yield


def available_bytes() -> int:
    """Return the memory that new processes could take, on Linux."""
    return _proc_bytes("meminfo", "MemAvailable")


def resident_bytes() -> int | None:
    """Give freed memory back to the system, start a new peak, and return what is still held."""
    gc.collect()
    if not _LINUX_WITH_GLIBC:
        return None
    ctypes.CDLL(None).malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:  # some sandboxes do not offer it, and the peak would be a stale one
        return None
    return _proc_bytes("self/status", "VmRSS")


def peak_bytes() -> int:
    """Return the most that was resident since `resident_bytes` last gave a number."""
    return _proc_bytes("self/status", "VmHWM")


def _proc_bytes(file: str, key: str) -> int:
    return 1024 * int(re.findall(rf"{key}:\s*(\d+)", Path("/proc", file).read_text())[0])
