"""``gputree compile``"""

import time

from gputree.cli._flags import Json
from gputree.cli._terminal import note, say, say_json


def compile(as_json: Json = False) -> None:
    """Compile the CPU kernels for this processor now, so that no later run waits for them.

    It takes some minutes. The kernels are kept beside the package, or in NUMBA_CACHE_DIR.

    \b
    Example:
      gputree compile
    """
    from gputree.cli._warm_up import TASKS

    seconds = {}
    for number, (name, task) in enumerate(TASKS.items(), 1):
        note(f"{number} of {len(TASKS)}: {name}")
        start = time.perf_counter()
        task()
        seconds[name] = time.perf_counter() - start
    if as_json:
        say_json({"seconds": seconds})
    else:
        say(f"The kernels are ready, after {sum(seconds.values()):.0f} s.")
