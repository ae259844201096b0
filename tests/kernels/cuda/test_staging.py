import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gputree.kernels.cuda.runtime.staging import StagingBuffers
from gputree.kernels.layouts import NODE

ARRAYS = {
    "one buffer and a byte": np.arange(101, dtype=np.uint8),
    "whole buffers": np.arange(50.0),
    "strided": np.arange(700, dtype=np.float32).reshape(7, 100)[:, ::3].T,
    "flags": np.arange(333) % 3 == 0,
    "records": np.arange(5 * NODE.itemsize // 8, dtype=np.int64).view(NODE),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_large_uploads_share_two_buffers(gpu, tune, monkeypatch, name):
    tune(STAGING_BYTES=100)
    used = []
    upload = StagingBuffers.upload

    def record(buffers, source):
        used.append(buffers)
        return upload(buffers, source)

    monkeypatch.setattr(StagingBuffers, "upload", record)
    host = ARRAYS[name]
    first = gpu.upload(host)
    second = gpu.upload(host[::-1])
    assert_array_equal(gpu.read(first), host, strict=True)
    assert_array_equal(gpu.read(second), host[::-1], strict=True)
    assert used == [used[0], used[0]]
