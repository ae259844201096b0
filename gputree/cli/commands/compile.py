"""``gputree compile``"""

import time
import warnings
from typing import Annotated

from gputree.cli._flags import Json, flag
from gputree.cli._terminal import note, say, say_json


def compile(
    jobs: Annotated[
        int | None,
        flag("N", "How many processes compile. By default, one for each core.", min=1),
    ] = None,
    as_json: Json = False,
) -> None:
    """Compile the CPU kernels for this processor now, so that no later run waits for them.

    It takes some minutes. The kernels are kept beside the package, or in NUMBA_CACHE_DIR, and are
    preferred to those of a platform wheel.

    \b
    Example:
      gputree compile
    """
    from joblib import Parallel, delayed

    from gputree.cli._warm_up import TASKS, run_task
    from gputree.kernels.cores import usable_cores

    # joblib takes the compiler's memory for a leak, and replaces the worker. No task is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    start = time.perf_counter()
    workers = Parallel(
        min(jobs or usable_cores(), len(TASKS)),
        batch_size=1,
        return_as="generator",
    )
    seconds = {}
    for name, taken in zip(TASKS, workers(map(delayed(run_task), TASKS)), strict=True):
        seconds[name] = taken
        note(f"{len(seconds)} of {len(TASKS)} done: {name}")
    if as_json:
        say_json({"seconds": seconds})
    else:
        say(f"The kernels are ready, after {time.perf_counter() - start:.0f} s.")
