"""Run the CUDA kernels on the CPU, under checks, by standing in for the ``cupy`` module."""

import platform
import shutil
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import SimpleNamespace
from unittest import mock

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
        with mock.patch.multiple(runtime, **untouched), _cache(kernel_cache):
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
            alloc_pinned_memory=bytearray,
            Stream=Stream,
            get_current_stream=current_stream,
            runtime=api,
            nvrtc=SimpleNamespace(getVersion=lambda: (13, 0)),
            memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
        ),
    )
    return cupy
