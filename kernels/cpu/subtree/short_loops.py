"""Two savings for code whose loops mostly run only a few times, as they do in small nodes."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from gputree.kernels.numba.intrinsics import Typed
from gputree.kernels.numba.jit import source_digest


@intrinsic
def keep_loops_rolled(typing: Any) -> Typed:
    """Optimise the calling routine for size, with all that is inlined into it.

    An unrolled loop has a second loop for its remainder, and so twice the branches to mispredict.
    """
    return types.void(), _optimise_for_size


def _optimise_for_size(context: Any, builder: Any, signature: Any, args: Any) -> None:
    builder.function.attributes.add("optsize")


source_digest(_optimise_for_size)


@intrinsic
def part(typing: Any, array: Any, start: Any, stop: Any) -> Typed:
    """``array[start:stop]`` for a contiguous array, without the branches that clip the range."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole, view = (
            context.make_array(array)(context, builder, held) for held in (args[0], None)
        )
        _, *shape = cgutils.unpack_tuple(builder, whole.shape)
        first = args[1]
        for length in shape:
            first = builder.mul(first, length)
        shape = [builder.sub(args[2], args[1]), *shape]
        data = builder.gep(whole.data, [first])
        populate_array(view, data, shape, whole.strides, whole.itemsize, meminfo=None)
        return view._getvalue()

    return array(array, types.int64, types.int64), emit
