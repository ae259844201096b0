"""The all-reduce by itself, between threads that stand in for the tasks."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from types import SimpleNamespace

import numpy as np
import pytest

distributed = pytest.importorskip("distributed")
from gputree.distributed import _communicator, _links  # noqa: E402
from gputree.distributed._cluster import WorkerLostError  # noqa: E402


def task_at(address):
    """Only the protocol and the host of the address are used."""
    worker = SimpleNamespace(
        address=address,
        listen_address=address,
        contact_address=address,
        security=distributed.Security(),
        connection_args={},
    )
    return SimpleNamespace(worker=worker, is_wanted=lambda: True, check_wanted=lambda: None)


def on_each_rank(n_workers, work, address="tcp://127.0.0.1:1"):
    """The result of ``work(communicator)`` on each rank."""
    addresses = [None] * n_workers
    all_listen = Barrier(n_workers, timeout=30)

    def run(rank):
        with _links.Links("fit", rank, task_at(address)) as links:
            addresses[rank] = links.listen()
            all_listen.wait()
            return work(_communicator.DaskCommunicator(links, addresses))

    with ThreadPoolExecutor(n_workers) as pool:
        return list(pool.map(run, range(n_workers)))


@pytest.mark.parametrize("n_workers", [1, 2, 3, 4, 7, 8])
@pytest.mark.parametrize("address", ["tcp://127.0.0.1:1", "inproc://here"])
def test_every_rank_gets_the_exact_result(n_workers, address, monkeypatch):
    monkeypatch.setattr(_communicator, "_BYTES_PER_EXCHANGE", 250)
    monkeypatch.setattr(_communicator, "MESSAGE_BYTES", 4000)
    random = np.random.default_rng(0)
    cases = [
        ("sum", random.integers(-(2**bits), 2**bits, (n_workers, *shape)))
        for bits in (7, 15, 31, 59)  # Each fits a narrow type, and their sum does not.
        for shape in ((), (0, 3), (33,), (7, 43))
    ]
    cases += [
        ("sum", np.tile(np.arange(999) == 1, (n_workers, 1)) * 2**40),
        ("max", random.normal(size=(n_workers, 301))),
        ("max", random.random((n_workers, 9)) < 0.2),
        ("min", random.integers(0, 256, (n_workers, 9), np.uint8)),
    ]

    def work(communicator):
        return [getattr(communicator, name)(rows[communicator.rank]) for name, rows in cases]

    for found in on_each_rank(n_workers, work, address):
        for result, (name, rows) in zip(found, cases, strict=True):
            np.testing.assert_array_equal(result, getattr(rows, name)(axis=0), strict=True)
            assert result.flags.writeable


def test_every_rank_gets_the_same_sign_of_zero():
    zeros = on_each_rank(
        4, lambda communicator: communicator.max([0.0, -0.0][communicator.rank % 2])
    )
    assert len({zero.tobytes() for zero in zeros}) == 1


def test_an_array_larger_than_the_sockets_buffers_has_left_when_the_sum_returns():
    both_have_it = Barrier(2, timeout=30)

    def work(communicator):
        total = communicator.sum(np.full(1_000_000, 2**40 if communicator.rank else 1))
        both_have_it.wait()
        return set(total[::1000])

    assert on_each_rank(2, work) == [{2**40 + 1}] * 2


def test_a_rank_that_leaves_ends_the_wait_of_the_others():
    with pytest.raises(WorkerLostError, match="has closed"):
        on_each_rank(4, lambda communicator: communicator.rank == 2 or communicator.sum(1))


def test_a_port_that_cannot_be_reached_is_named(monkeypatch):
    async def time_out(address, **options):
        raise OSError("Timed out trying to connect")

    monkeypatch.setattr(_links, "connect", time_out)
    with _links.Links("fit", 1, task_at("tcp://127.0.0.1:1")) as links:
        addresses = [links.listen()] * 2
        with pytest.raises(RuntimeError, match=f"cannot connect to {addresses[0]}.*ports"):
            _communicator.DaskCommunicator(links, addresses)
