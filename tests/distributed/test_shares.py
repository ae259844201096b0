from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("distributed")
from gputree.distributed._shares import assign


def assigned(sizes, holders, addresses):
    client = SimpleNamespace(who_has=lambda _: {i: [at] for i, at in enumerate(holders)})
    futures = [SimpleNamespace(key=i) for i in range(len(sizes))]
    return assign(client, futures, np.array(sizes), list(addresses))


def test_no_worker_is_left_idle_wherever_the_partitions_lie():
    sizes = [150, 0, 170, 420]
    for holders in product("abc", repeat=len(sizes)):
        shares = assigned(sizes, holders, "abc").values()
        assert sorted(sum(sizes[i] for i in share) for share in shares) == [150, 170, 420]


def test_partitions_that_are_spread_evenly_stay_where_they_are():
    assert assigned([10] * 4, "abba", "ab") == {"a": [0, 3], "b": [1, 2]}
