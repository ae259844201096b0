"""All that one thread of the subtree kernel works with."""

from typing import NamedTuple

from gputree.kernels.cpu.search.interface import ScanScratch
from gputree.kernels.cpu.subtree.sums import SubtreeScratch
from gputree.kernels.cpu.subtree.words.packing import WordScratch
from gputree.kernels.cpu.views import BinnedView, RowBuffers
from gputree.kernels.layouts import SplitParams


class Workspace(NamedTuple):
    """Units get it by reference, since a copy would cost as much as searching a small node."""

    table: BinnedView
    params: SplitParams
    row_buffers: RowBuffers
    scratch: SubtreeScratch
    scan_scratch: ScanScratch
    word_scratch: WordScratch
