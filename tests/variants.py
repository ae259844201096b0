"""Recording which variants of the CPU kernels some code calls."""

from contextlib import contextmanager
from unittest import mock

import numba

from gputree.kernels.numba.jit import _GuardedDispatcher


@contextmanager
def variants_called():
    """Each kernel's name, with the types of its arguments. What is compiled already counts too."""
    variants = set()
    call = _GuardedDispatcher.__call__

    def record(kernel, *arguments):
        variants.add((kernel.py_func.__name__, *map(numba.typeof, arguments)))
        return call(kernel, *arguments)

    with mock.patch.object(_GuardedDispatcher, "__call__", record):
        yield variants
