"""How many blocks to launch."""

from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.runtime.gpu import Gpu

MAX_GRID_Y = 65_535


def pieces(n: int, size: int) -> int:
    return -(-n // size)


def row_blocks(n_rows: int) -> int:
    """The blocks of ``tuning.BLOCK`` threads that give each row a thread."""
    return pieces(n_rows, tuning.BLOCK)


def scratch_bytes(gpu: Gpu) -> int:
    return int(gpu.free_bytes() * tuning.SCRATCH_SHARE)


def resident_blocks(gpu: Gpu, warps_each: int, wanted: int, bytes_each: int = 0) -> int:
    """For a kernel that loops: enough blocks to fill the card, if their scratch memory allows."""
    n_blocks = min(wanted, gpu.multiprocessors * pieces(tuning.RESIDENT_WARPS, warps_each))
    # Asking the driver what is free takes longer than a small launch.
    if n_blocks * bytes_each > gpu.multiprocessors << 18:
        n_blocks = min(n_blocks, scratch_bytes(gpu) // bytes_each)
    return max(1, n_blocks)
