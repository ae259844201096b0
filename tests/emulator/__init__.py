"""Run the CUDA kernels on the CPU, under checks, by standing in for the ``cupy`` module.

A wrong argument raises ``TypeError``, and a race between streams ``StreamRace``. Any other fault
raises ``KernelError``, which names the thread and the source line. These are the rules.

Races
    If two threads use the same byte, something must order them, unless both only read or both are
    atomic. Barriers and ``__syncwarp`` order threads, but shuffles and ballots do not. Between
    blocks, it takes ``__threadfence`` and then an atomic. Equal values or ``volatile`` do not help.
Bounds
    An access stays inside one shared variable, one local array, or the allocation behind an
    argument. It respects ``const`` and the alignment of its type.
Uninitialised memory
    Shared and global bytes are written before they are read. A struct or vector of more than 8
    bytes may be copied while only part of it is written.
Divergence
    Every thread of a block reaches the same barrier, and every lane in a mask the same warp
    operation. A shuffle reads only from a lane in its mask.
Arithmetic
    A kernel does not divide an integer by zero, shift by the width of the type or more, or cast a
    float to an integer type that cannot hold it.
Endless loops
    A thread reaches a barrier, a warp operation or its end within 2^28 memory accesses.
Launches
    The grid, the block and the shared memory are within the card's limits. A kernel that is not a
    template is also launched within its ``__launch_bounds__``.
Arguments
    Their number is right, each scalar and struct field has the exact type, and each pointer points
    at a C-contiguous array of its type. Signed and unsigned elements are interchangeable, and
    ``void*`` and ``char*`` take any array.
Arrays
    Device arrays do not convert to NumPy implicitly, do not mix with host arrays, and have only the
    functions that CuPy has. As in CuPy, their operations treat a float32 subnormal as zero.
    ``bincount`` without weights is refused, because CuPy's fails with many bins.
Streams
    If two streams use the same allocation and one writes, something orders them: an event, a wait
    of the host, or the turns that a blocking stream takes with the default one. A kernel counts as
    writing through every pointer that is not ``const``. Memory is not freed while a stream other
    than the one that allocated it may still be using it.
Uploads
    The host buffer of an asynchronous upload is not sent again until the host has waited for it.
Devices
    A kernel, even one of CuPy's own, uses only arrays on its thread's current device. Data goes to
    another device by way of the host.
"""

import platform
import shutil
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from gputree.kernels.cuda.runtime import compiling
from gputree.kernels.cuda.runtime import gpu as runtime
from tests.emulator import array
from tests.emulator.array import DeviceArray
from tests.emulator.memory import Card, OutOfMemoryError, allocation_at, cards
from tests.emulator.module import KernelError, RawModule
from tests.emulator.streams import (
    Event,
    Stream,
    StreamRace,
    current_stream,
    selected,
    synchronize_all,
)

__all__ = [
    "Card",
    "DeviceArray",
    "KernelError",
    "OutOfMemoryError",
    "Stream",
    "StreamRace",
    "emulated_gpu",
]

_CACHED_BY_CUPY = ("_trial", "_staging", "_downloads", "_module", "_launcher")


@contextmanager
def emulated_gpu(
    *,
    memory=256 << 20,
    shared_limit=64 << 10,
    multiprocessors=4,
    devices=1,
    checks=True,
    seed=0,
    pool=True,
    capability=(9, 0),
    kernel_cache=None,
):
    """Make ``device="cuda"`` an emulated card, and yield it, with its counters.

    ``memory`` and ``shared_limit`` are in bytes; the latter defaults to that of sm_75, the least
    among the supported cards. ``seed`` orders the blocks and threads. Without ``checks``, memory
    accesses go unwatched. Several ``devices`` share the memory and the counters. Without ``pool``,
    memory comes from another allocator, which raises the plain ``MemoryError`` as RMM does.
    ``kernel_cache`` stands for CuPy's folder; without one, no notice of compiling is printed.
    """
    if (sys.platform, platform.machine()) != ("linux", "x86_64") or not shutil.which("g++"):
        pytest.skip("the CUDA emulator needs g++ on x86-64 Linux")
    card = Card(memory, shared_limit, multiprocessors, devices, checks, seed, pool, capability)
    real = sys.modules.get("cupy")
    sys.modules["cupy"] = _cupy(card)
    cards.append(card)
    try:
        # The real CUDA is not touched, so a fork after this context is still sound.
        untouched = {"_owner": None, "_has_started": False, "_import_cupyx": lambda: None}
        # The runtime would keep each card's modules, buffers and streams for good.
        caches = {name: cache(getattr(runtime, name).__wrapped__) for name in _CACHED_BY_CUPY}
        with mock.patch.multiple(runtime, **untouched, **caches), _cache(kernel_cache):
            yield card
        if card.early_frees:
            raise StreamRace("An array was freed while another stream may have been using it.")
    finally:
        synchronize_all()
        cards.pop()
        if real is None:
            del sys.modules["cupy"]
        else:
            sys.modules["cupy"] = real


def _cache(folder):
    stack = ExitStack()
    if folder is None:
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        stack.enter_context(mock.patch.object(compiling, "_give_notice"))
    stack.enter_context(mock.patch.object(compiling, "_cache_folder", return_value=folder))
    return stack


def _cupy(card):
    """A module with the part of CuPy that the runtime uses, and its array functions for tests."""

    class Device:
        def __init__(self, device=0):
            if not 0 <= device < card.devices:
                raise KernelError("cudaErrorInvalidDevice: invalid device ordinal")
            self.id = device
            self.compute_capability = "{}{}".format(*card.capability)
            self.attributes = {
                "MultiProcessorCount": card.multiprocessors,
                "MaxSharedMemoryPerBlockOptin": card.shared_limit,
            }

        def __enter__(self):
            selected.devices.append(self.id)
            return self

        def __exit__(self, *exception):
            selected.devices.pop()
            card.contexts.add(selected.devices[-1])

        def use(self):
            selected.devices[-1] = self.id

    pool = SimpleNamespace(
        get_limit=int,
        used_bytes=lambda: card.live_bytes * card.pool,
        free_bytes=lambda: card.idle_bytes,
        free_all_blocks=lambda: setattr(card, "idle_bytes", 0),
    )
    api = SimpleNamespace(
        getDeviceCount=lambda: card.devices,
        getDeviceProperties=lambda index: {"name": b"Emulated GPU"},
        memGetInfo=lambda: (card.memory - card.live_bytes - card.idle_bytes, card.memory),
        pointerGetAttributes=lambda address: SimpleNamespace(device=allocation_at(address).device),
    )
    cupy = module_from_spec(ModuleSpec("cupy", None))
    vars(cupy).update(
        {name: partial(array.call, name) for name in array.FUNCTIONS},
        __version__="14.0.0",
        ndarray=DeviceArray,
        asnumpy=DeviceArray.get,
        from_dlpack=array.from_dlpack,
        RawModule=RawModule,
        get_default_memory_pool=lambda: pool,
        cuda=SimpleNamespace(
            Device=Device,
            Event=Event,
            alloc_pinned_memory=partial(np.empty, dtype=np.uint8),
            Stream=Stream,
            get_current_stream=current_stream,
            runtime=api,
            nvrtc=SimpleNamespace(getVersion=lambda: (13, 0)),
            memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
        ),
    )
    return cupy
