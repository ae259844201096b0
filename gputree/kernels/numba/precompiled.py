"""Where a platform wheel keeps its compiled kernels, and whether this process may run them.

``tools/build_wheel.py`` compiles them for a baseline processor. A kernel's file is named after its
source, its argument types, the platform and the version of Python, and the folder after Numba and
llvmlite. So a kernel that was compiled for anything else is never found.
"""

import platform
from pathlib import Path

import llvmlite
import numba

FOLDER = Path(__file__).with_name(f"numba-{numba.__version__}-llvmlite-{llvmlite.__version__}")

# The baseline, as NUMBA_CPU_NAME and NUMBA_CPU_FEATURES take it. x86-64-v3 means Intel's Haswell
# (2013), AMD's Excavator (2015) or later, and these are all of its features beyond x86-64.
CPU_NAME, CPU_FEATURES = "generic", ""
if platform.machine() in ("x86_64", "AMD64"):
    CPU_NAME = "x86-64-v3"
    CPU_FEATURES = (
        "+avx,+avx2,+bmi,+bmi2,+cx16,+f16c,+fma,+lzcnt,+movbe,+popcnt,+sahf,+sse3,+sse4.1,+sse4.2,"
        "+ssse3,+xsave"
    )


def suit(features: str) -> bool:
    """Whether the wheel's kernels may stand in for those that Numba would compile.

    ``features`` are those that it would use: the processor's, unless its settings take some away.
    """
    lacking = set(CPU_FEATURES.split(",")) - {"", *features.split(",")}
    return not lacking and not numba.config.BOUNDSCHECK
