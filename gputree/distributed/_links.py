"""Connections between the tasks of one fit, with the protocol and the security of their workers.

They belong to an event loop that runs only while the task waits, on the thread that waits. So an
array goes from the thread that computed it to the socket, and never waits for the worker's loop.

One buffer receives all messages. Dask's nanny sets ``MALLOC_TRIM_THRESHOLD_``, under which each new
array comes straight from the system, and filling one took 1 ms for each MB, against 0.06 ms.
"""

import asyncio
import struct
from collections.abc import Awaitable, Collection, Coroutine, Sequence
from contextlib import ExitStack
from typing import Any, Self, TypeVar

import numpy as np
from distributed.comm import Comm, CommClosedError, connect, listen
from distributed.comm.addressing import (
    get_address_host,
    get_address_host_port,
    parse_address,
    unparse_host_port,
)

from gputree.distributed._cluster import POLL_SECONDS, RunningTask, WorkerLostError

Result = TypeVar("Result")
MESSAGE_BYTES = 1 << 23  # at most, in the array of one message
_HEADER = struct.Struct("<q8p")  # the array's bytes and its dtype
_NARROW_TYPES = [np.iinfo(dtype) for dtype in (np.int8, np.int16, np.int32)]


class Links:
    """One task's connections, by the rank at their other end. ``name`` identifies the fit."""

    def __init__(self, name: str, rank: int, task: RunningTask) -> None:
        self.rank = rank
        self._name = name
        self._task = task
        self._comms: dict[int, Comm] = {}
        self._incoming = np.empty(_HEADER.size + MESSAGE_BYTES, np.uint8)
        self._has_accepted = asyncio.Event()
        self._runner = asyncio.Runner(loop_factory=asyncio.SelectorEventLoop)
        self._to_close = ExitStack()

    def __enter__(self) -> Self:
        self._to_close.enter_context(self._runner).get_loop().call_soon(self._stop_if_unwanted)
        return self

    def __exit__(self, *exception: object) -> None:
        self._to_close.close()

    def run(self, coroutine: Coroutine[Any, Any, Result]) -> Result:
        """Run one of the coroutines below, for as long as the task is wanted."""
        try:
            return self._runner.get_loop().run_until_complete(coroutine)
        except (OSError, asyncio.CancelledError) as error:
            self._task.check_wanted()
            raise WorkerLostError("The connection to another worker has closed.") from error

    def _stop_if_unwanted(self) -> None:
        if not self._task.is_wanted():
            for waiting in asyncio.all_tasks():
                waiting.cancel()
        asyncio.get_running_loop().call_later(POLL_SECONDS, self._stop_if_unwanted)

    def listen(self) -> str:
        """Listen on a free port of the worker's interface, and return the address to call."""
        return self._runner.run(self._listen())

    async def _listen(self) -> str:
        worker = self._task.worker
        scheme, _ = parse_address(worker.listen_address)
        has_ports = scheme != "inproc"
        place = unparse_host_port(get_address_host(worker.listen_address), 0) if has_ports else ""
        security = worker.security.get_listen_args("worker")
        listener = await listen(f"{scheme}://{place}", self._accept, **security)
        self._to_close.callback(listener.stop)
        if not has_ports:
            return listener.contact_address
        _, port = get_address_host_port(listener.listen_address)
        host = get_address_host(worker.contact_address or worker.address)
        return f"{scheme}://{unparse_host_port(host, port)}"

    async def connect(self, ranks: Collection[int], addresses: Sequence[str]) -> None:
        """Connect to the lower of these ranks, and wait for the higher ones to do so in turn."""
        await asyncio.gather(*(self._call(i, addresses[i]) for i in ranks if i < self.rank))
        while not self._comms.keys() >= set(ranks):
            await self._has_accepted.wait()
            self._has_accepted.clear()

    async def _call(self, rank: int, address: str) -> None:
        try:
            comm = await connect(address, **self._task.worker.connection_args)
        except OSError as error:
            if type(error) is CommClosedError:  # The other task answered, and has ended since.
                raise
            raise RuntimeError(
                f"The worker at {self._task.worker.address} cannot connect to {address}. A fit "
                "listens on a free port of each worker, so let the workers reach all of each "
                "other's ports."
            ) from error
        self._to_close.callback(comm.abort)
        await comm.write((self._name, self.rank))
        self._comms[rank] = comm

    async def _accept(self, comm: Comm) -> None:
        self._to_close.callback(comm.abort)
        name, rank = await comm.read()
        if name == self._name:  # The port may have been that of an earlier fit.
            self._comms[rank] = comm
            self._has_accepted.set()

    async def send(self, rank: int, values: np.ndarray) -> None:
        await self._start_sending(rank, values)

    async def exchange(self, rank: int, values: np.ndarray) -> np.ndarray:
        """Send and receive at once."""
        sending = self._start_sending(rank, values)
        received = await self.receive(rank)
        await sending
        return received

    def _start_sending(self, rank: int, values: np.ndarray) -> Awaitable[object]:
        """Await the result, or else what the socket could not take waits for the next run."""
        narrow = values.astype(_narrowest_type(values), copy=False)
        header = _HEADER.pack(narrow.nbytes, narrow.dtype.str.encode())
        comm = self._comms[rank]
        if stream := _stream_of(comm):
            stream.write(header)
            return stream.write(narrow.data)
        return asyncio.ensure_future(comm.write(header + narrow.tobytes()))

    async def receive(self, rank: int) -> np.ndarray:
        """The values that were sent, perhaps in a narrower type. The next call overwrites them."""
        comm = self._comms[rank]
        if stream := _stream_of(comm):
            message = self._incoming
            await stream.read_into(message[: _HEADER.size].data)
            n_bytes, dtype = _HEADER.unpack_from(message.data)
            await stream.read_into(message[_HEADER.size :][:n_bytes].data)
        else:
            message = np.frombuffer(await comm.read(), np.uint8)
            n_bytes, dtype = _HEADER.unpack_from(message.data)
        return message[_HEADER.size :][:n_bytes].view(dtype.decode())


def _stream_of(comm: Comm) -> Any:
    """The stream of a TCP or TLS connection, which unlike ``comm.read`` can fill a given buffer."""
    return getattr(comm, "stream", None)


def _narrowest_type(values: np.ndarray) -> np.dtype:
    if values.dtype.kind != "i":
        return values.dtype
    # Where all 64 bits are needed, a few values usually show it, which saves two passes.
    for some in (values[:: len(values) // 64 + 1], values):
        least, greatest = int(some.min(initial=0)), int(some.max(initial=0))
        wide_enough = [info for info in _NARROW_TYPES if info.min <= least and greatest <= info.max]
        if not wide_enough:
            return values.dtype
    return wide_enough[0].dtype
