"""The emulated card: its limits, its counters, and allocations in the engine's arena."""

import sys
import weakref
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from tests.emulator.build import engine
from tests.emulator.streams import Accesses, current_stream, lock, selected

# Mirrored in native/checker.cpp.
_ARENA_BYTES = 1 << 33
_GLOBAL_START = 4 << 20
_PAGE = 4096
_WRITTEN = 2


class OutOfMemoryError(MemoryError):
    """As ``cupy.cuda.memory.OutOfMemoryError``."""


@dataclass
class Card:
    """An emulated GPU. Its counters may be read, and set back, at any time."""

    memory: int
    shared_limit: int
    multiprocessors: int
    devices: int
    checks: bool
    seed: int
    pool: bool = True
    capability: tuple = (9, 0)

    launches: int = 0  # of the project's kernels
    launches_by_name: Counter = field(default_factory=Counter)
    array_operations: int = 0  # for each of which CuPy would launch a kernel of its own
    mask_reductions: int = 0  # those of them that CuPy takes seconds to compile
    reads: int = 0  # waits for the device, also for the size of a result such as ``nonzero``'s
    allocations: int = 0
    bytes_uploaded: int = 0
    bytes_read: int = 0
    live_bytes: int = 0
    peak_bytes: int = 0
    idle_bytes: int = 0  # freed, but kept by CuPy's pool
    contexts: set = field(default_factory=set)  # the devices that a thread has gone back to
    early_frees: int = 0  # of memory that another stream may still have been using


cards = []  # those in use; the last is the current one


def current_card():
    """The current card. Arrays that outlive theirs still work, on one that nobody watches."""
    return cards[-1] if cards else Card(_ARENA_BYTES, 0, 0, 1, checks=False, seed=0)


class _Arena:
    """Hands out slots of 2^k bytes, at least half of which stay empty to catch overruns."""

    def __init__(self):
        self.start = engine().emu_arena()
        self.to_states = engine().emu_states() - self.start
        self.lock = lock
        self.unused = self.start + _GLOBAL_START + _PAGE
        self.free = defaultdict(list)
        self.live = weakref.WeakSet()

    def take(self, slot):
        if self.free[slot]:
            return self.free[slot].pop()
        if self.unused + slot > self.start + _ARENA_BYTES:
            raise OutOfMemoryError("The emulator has run out of addresses.")
        self.unused += slot
        return self.unused - slot


_arena = cache(_Arena)


class Allocation:
    """Device memory. It is the ``base`` of the NumPy arrays that view it, and dies with them."""

    address = None

    def __init__(self, size, written):
        self.card = current_card()
        with lock:  # Two threads must not each make the first.
            self.arena = _arena()
        self.size = size
        self.targets = {}  # what its addresses were taken as; see ``array.ever_pointed_at``
        self.device = selected.devices[-1]
        self.accesses = Accesses()
        self.charge = -(-size // 512) * 512  # as CuPy's pool rounds
        self.slot = max(2 * _PAGE, 2 << (size - 1).bit_length())
        with self.arena.lock:
            if self.card.live_bytes + self.charge > self.card.memory:
                raise (OutOfMemoryError if self.card.pool else MemoryError)(
                    f"Out of memory allocating {self.charge:,} bytes "
                    f"(allocated so far: {self.card.live_bytes:,} bytes)."
                )
            self.address = self.arena.take(self.slot)
            self.arena.live.add(self)
            self.card.allocations += 1
            self.card.live_bytes += self.charge
            self.card.idle_bytes = max(0, self.card.idle_bytes - self.charge)
            self.card.peak_bytes = max(self.card.peak_bytes, self.card.live_bytes)
        self.__array_interface__ = _interface(self.address, (size,))
        engine().emu_allocate(self.address, size, written)
        if written:
            self.use(writes=True)

    def use(self, writes=False):
        """Check an access by work on the current device and stream."""
        if self.device != selected.devices[-1]:
            raise ValueError(
                f"The device where the array resides ({self.device}) is different from the "
                f"current device ({selected.devices[-1]})."
            )
        self.accesses.note(current_stream(), writes)

    def __del__(self, at_exit=sys.is_finalizing):
        if self.address is not None and not at_exit():
            engine().emu_free(self.address, self.size)
            self.card.early_frees += not self.accesses.may_be_freed()
            with self.arena.lock:
                self.card.live_bytes -= self.charge
                self.card.idle_bytes += self.charge * self.card.pool
                self.arena.free[self.slot].append(self.address)


def _interface(address, shape, strides=None, typestr="|u1"):
    data = (address, False)
    return {"version": 3, "data": data, "shape": shape, "strides": strides, "typestr": typestr}


class _Foreign:
    def __init__(self, interface, base=None):
        self.__array_interface__ = interface
        self.base = base


def allocate(shape, dtype, order="C", written=False):
    """A NumPy view of new device memory."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "biufcV":
        raise ValueError(f"Unsupported dtype {dtype}")
    size = int(np.prod(shape, dtype=np.int64)) * dtype.itemsize
    if size < 0:
        raise ValueError("Negative dimensions are not allowed")
    return np.ndarray(shape, dtype, np.asarray(Allocation(size, written)), order=order)


def allocation_of(view):
    """The allocation that a NumPy array views, or None if it is on the host."""
    while view is not None and not isinstance(view, Allocation):
        view = getattr(view, "base", None)
    return view


def view_of(foreign):
    """A NumPy view of an object with ``__cuda_array_interface__``."""
    interface = foreign.__cuda_array_interface__
    if 0 in interface["shape"]:
        return allocate(interface["shape"], interface["typestr"])
    return np.asarray(_Foreign({**interface, "version": 3}, allocation_at(interface["data"][0])))


def allocation_at(address):
    for allocation in list(_arena().live):
        if 0 <= address - allocation.address < allocation.size:
            return allocation
    raise ValueError(f"__cuda_array_interface__ gives {address:#x}, which is not device memory.")


def mark_written(view, key=...):
    """Note that ``view[key]`` has been given values."""
    allocation_of(view).use(writes=True)
    address = view.ctypes.data + _arena().to_states
    kind = f"|V{view.itemsize}"
    states = np.asarray(_Foreign(_interface(address, view.shape, view.strides, kind)))
    states[key] = np.void(bytes([_WRITTEN]) * view.itemsize)
