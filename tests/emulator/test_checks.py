"""Every check finds a planted bug, and passes the same kernel without it."""

from pathlib import Path

import numpy as np
import pytest

from gputree.kernels.cuda.runtime.gpu import Gpu
from tests.emulator import KernelError, emulated_gpu

PLANTED = str(Path(__file__).with_name("planted"))

BUGS = {
    "missing_barrier": "race in shared memory",
    "overwrite_while_read": "race in shared memory",
    "shuffle_taken_for_syncwarp": "race in shared memory",
    "syncwarp_of_the_wrong_half": "race in shared memory",
    "atomic_then_plain_read": "race in shared memory",
    "blocks_share_output": "race in global memory: write after the write .* another block",
    "threads_share_a_byte": "race in global memory",
    "byte_inside_anothers_word": "race in global memory",
    "read_past_the_end": "out-of-bounds read of 4 bytes in global",
    "write_before_the_start": "out-of-bounds write of 4 bytes in global",
    "wild_pointer": "not device memory",
    "write_through_const": "passed as const",
    "past_static_shared": "out-of-bounds write of 4 bytes in shared",
    "past_dynamic_shared": "out-of-bounds write of 4 bytes in shared",
    "past_a_local_array": "out-of-bounds index",
    "misaligned_vector": "misaligned",
    "histogram_not_cleared": "uninitialised shared",
    "output_not_cleared": "uninitialised global",
    "exit_before_barrier": "divergent barrier",
    "two_barriers": "divergent barrier",
    "ballot_in_a_branch": "divergent warp operation",
    "ballot_meets_syncwarp": "divergent warp operation",
    "lane_outside_its_mask": "lane 0 is not in its mask",
    "shuffle_from_outside_the_mask": "shuffle from lane 16",
    "shift_by_32": "shift",
    "division_by_zero": "division by zero",
    "float_overflows_int": "float too large",
    "static_shared_over_48_kb": "too much shared memory",
}


def launch(name, bug):
    gpu = Gpu()
    values = gpu.upload(np.arange(128, dtype=np.int32))
    out = gpu.empty(128, np.int32)
    gpu.kernel(PLANTED, name)(2, 64, values, out, np.int32(bug), shared=256)


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_found_in_any_order_of_threads(name):
    for seed in range(5):
        with emulated_gpu(seed=seed):
            with pytest.raises(KernelError, match=rf"{name}: .*{BUGS[name]}.*planted\.cu:\d+"):
                launch(name, bug=1)
            launch(name, bug=0)


def test_an_error_names_the_line(card):
    lines = Path(f"{PLANTED}.cu").read_text().splitlines()
    number = next(i for i, line in enumerate(lines, 1) if "read_past_the_end" in line)
    with pytest.raises(KernelError, match=rf"thread 63 of block \(1, 0, 0\).*cu:{number}$"):
        launch("read_past_the_end", bug=1)


def test_without_checks_a_race_goes_unseen():
    with emulated_gpu(checks=False) as card:
        launch("blocks_share_output", bug=1)
    assert card.launches == 1


def test_blocks_may_hand_over_results_only_behind_a_fence(gpu):
    def total(bug):
        parts = gpu.empty(5, np.int32)
        finished = gpu.zeros(1, np.uint32)
        out = gpu.zeros(1, np.int32)
        gpu.kernel(PLANTED, "last_block_sums")(5, 32, parts, finished, out, np.int32(bug))
        return out.item()

    assert total(bug=0) == 10
    with pytest.raises(KernelError, match="race in global memory"):
        total(bug=1)


def test_assignment_initialises_just_the_elements_assigned(gpu):
    values = gpu.empty(128, np.int32)
    out = gpu.empty(128, np.int32)
    copy = gpu.kernel(PLANTED, "read_past_the_end")
    values[::2] = 1
    values[np.arange(1, 127, 2)] = 2
    with pytest.raises(
        KernelError, match=r"uninitialised global memory, in thread 63 of block \(1"
    ):
        copy(2, 64, values, out, np.int32(0))
    values[-1] = 2
    copy(2, 64, values, out, np.int32(0))
    assert out.tolist() == [1, 2] * 64


@pytest.mark.parametrize("size", [128, 1 << 20])
def test_memory_that_is_used_again_is_uninitialised_again(gpu, size):
    address = gpu.zeros(size, np.int32).data.ptr
    values = gpu.empty(size, np.int32)
    assert values.data.ptr == address
    with pytest.raises(KernelError, match="read of uninitialised global"):
        gpu.kernel(PLANTED, "read_past_the_end")(2, 64, values, gpu.empty(128, "i4"), np.int32(0))


def test_reading_another_array_through_an_argument_is_out_of_bounds(gpu):
    values, other, out = (gpu.zeros(128, np.int32) for _ in range(3))
    apart = np.int32((other.data.ptr - values.data.ptr) // 4)
    with pytest.raises(KernelError, match="out-of-bounds read"):
        gpu.kernel(PLANTED, "read_past_the_end")(2, 64, values, out, apart)


def test_a_thread_that_spins_on_memory_is_stopped(card):
    launch("endless_loop", bug=0)
    with pytest.raises(KernelError, match="endless loop"):
        launch("endless_loop", bug=1)
